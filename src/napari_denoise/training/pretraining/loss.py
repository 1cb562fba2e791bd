"""The loss that the shipped networks minimise."""

from torch import Tensor

from napari_denoise.networks.filters import blur
from napari_denoise.synthetic.draws import clip_mean
from napari_denoise.training.pretraining.tasks import Examples


def log_error(result: Tensor, examples: Examples) -> Tensor:
    """Mean log of each patch's squared error, in units of its noise variance.

    Like PSNR, this weighs faint and strong noise alike. A floor stops flat patches, whose error
    can approach zero, from taking over; it is lower in a stack, where errors are.

    Least squares shrinks faint events. So at events the squared bias counts too: its estimate is
    the product of the errors under two draws of the noise.
    """
    variance = examples.variance
    # The geometric mean is the ground's, so that bright objects don't hide the errors around them.
    error = (result - examples.target) * (clip_mean(variance.log()).exp() + 0.1 * variance).rsqrt()
    if examples.events is None:
        return (clip_mean(error**2) + 0.03).log().mean()
    # Errors at events count a quarter as much as the bias there.
    squared = clip_mean((1 + examples.events / 4) * error**2) + 0.015
    first, second = blur(error).unflatten(0, (-1, 2)).unbind(1)
    bias = clip_mean(examples.events[::2] * first * second)
    scale = (squared[::2] + squared[1::2]) / 2 + bias.abs()
    return squared.log().mean() + (bias / scale.detach()).mean()
