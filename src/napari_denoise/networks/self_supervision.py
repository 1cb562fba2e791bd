"""Learning from a noisy image alone, where each pixel's noise is its own."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from napari_denoise.networks.inference import network_inputs
from napari_denoise.noise.model import NoiseModel
from napari_denoise.noise.simulate import noise_like

_AMOUNT = 0.4


def hides_pixels(noise: tuple[NoiseModel, ...]) -> bool:
    """Whether `self_supervised` scores hidden pixels alone under that noise."""
    return not all(model.is_uniform for model in noise)


def with_hidden(
    rng: Generator,
    noisy: np.ndarray,
    pilot: np.ndarray,
    noise: tuple[NoiseModel, ...],
    hidden: np.ndarray,
) -> np.ndarray:
    """The `hidden` pixels become the pilot's with new noise, so that the real ones can be targets.

    That is Noise2Void (Krull et al. 2019). But its substitutes say nothing of the pixel, which
    teaches a network to ignore that pixel. These say as much as a real one.
    """
    return np.where(hidden, pilot + noise_like(rng, noise, pilot), noisy)


def self_supervised(
    rng: Generator,
    noisy: np.ndarray,
    pilot: np.ndarray,
    noise: tuple[NoiseModel, ...],
    usable: np.ndarray | bool = True,
    hidden_share: float = 0.12,
) -> list[Tensor]:
    """The squared error's weights, the targets and a network's inputs: two for each image.

    Noise of one level is recorrupted (Pang et al. 2021). With `e` a new draw of it, the noise in
    `y + a e` is uncorrelated with that in `y - e / a`. Both signs of a draw cancel most of the
    targets' large variance. A network would tell such a draw from counts of photons, and read
    the target off it. So under any other noise, pixels are hidden.

    Parameters
    ----------
    noisy, pilot
        (count, colours, y, x), and any good estimate of it.
    usable
        The pixels that may be targets, as (y, x).
    hidden_share
        With many hidden, the pilot passes much of their noise to the hidden ones around them.
    """
    targets = noisy.repeat(2, 0)
    if hides_pixels(noise):
        hidden = rng.random(targets[:, :1].shape) < hidden_share * usable / np.mean(usable)
        given = with_hidden(rng, targets, pilot.repeat(2, 0), noise, hidden)
        inputs = network_inputs(given, noise)
        weights = np.ones_like(targets) * hidden / hidden_share
    else:
        draw = noise_like(rng, noise, noisy).repeat(2, 0)
        draw[1::2] *= -1
        inputs = network_inputs(targets + _AMOUNT * draw, noise)
        inputs[1] *= np.hypot(1, _AMOUNT)
        weights, targets = np.ones_like(targets) * usable, targets - draw / _AMOUNT
    return [torch.from_numpy(weights), torch.from_numpy(targets), *inputs]
