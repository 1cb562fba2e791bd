"""Learning from a noisy image alone: recorrupted-to-recorrupted (Pang et al. 2021).

With `e` a new draw of the image's noise, the noise in `y + a e` is uncorrelated with that in
`y - e / a`. Mapping one to the other then has the gradient of mapping it to the clean image.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from napari_denoise.networks.inference import network_inputs
from napari_denoise.noise.model import NoiseModel
from napari_denoise.noise.simulate import noise_like

_AMOUNT = 0.4


def recorrupted(rng: Generator, noisy: np.ndarray, noise: tuple[NoiseModel, ...]) -> list[Tensor]:
    """A network's inputs and then its targets, two for each of (count, colours, y, x).

    Each draw is used with both signs, which cancels most of the targets' large variance.
    """
    images, std, correlation = (t.repeat_interleave(2, 0) for t in network_inputs(noisy, noise))
    draw = torch.from_numpy(noise_like(rng, noise, noisy)).repeat_interleave(2, 0)
    draw[1::2] *= -1
    return [
        images + _AMOUNT * draw,
        std * np.hypot(1, _AMOUNT),
        correlation,
        images - draw / _AMOUNT,
    ]
