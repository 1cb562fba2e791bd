"""Images at half size, where a patch sees structure that is too wide and faint for it otherwise."""

import numpy as np
from scipy import ndimage

from napari_denoise.noise.model import BLOCK
from napari_denoise.noise.simulate import spread_power
from napari_denoise.padding import pad_to

_CROSSOVER = 1.6
"""In pixels: finer detail than this is better at full size."""


def halved(images: np.ndarray) -> np.ndarray:
    """The mean of each 2x2 pixels of (..., y, x)."""
    even = pad_to(images, multiple=2, mode="symmetric")
    rows = even[..., ::2, :] + even[..., 1::2, :]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def halved_power(power: np.ndarray) -> np.ndarray:
    """The 8x8 DCT variances of noise that is `halved`. Four frequencies fold onto each."""
    low = np.arange(BLOCK) / (4 * BLOCK)
    folded = np.concatenate([low, 0.5 - low])
    response = np.cos(np.pi * folded) ** 2
    passed = spread_power(power, folded, folded) * np.outer(response, response)
    return passed.reshape(2, BLOCK, 2, BLOCK).mean((0, 2))


def with_coarse(planes: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """(planes, y, x), with their low frequencies from `coarse` (Burger and Harmeling 2011)."""
    change = (coarse - halved(planes)).repeat(2, 1).repeat(2, 2)
    change = ndimage.gaussian_filter(change, _CROSSOVER, axes=(1, 2))
    return planes + change[:, : planes.shape[1], : planes.shape[2]]
