"""What a denoiser took away, held against the noise model."""

import numpy as np
from scipy import ndimage


def within_noise(estimates: np.ndarray, noisy: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Give back what a fit has missed wherever it is further from the data than noise can be."""
    residual = noisy - estimates
    found = ndimage.uniform_filter(residual**2, 7, axes=(-2, -1))
    allowed = (1.5 * power.mean((1, 2), keepdims=True)).astype(np.float32)
    return noisy - residual * allowed / np.maximum(found, allowed)


def wide_mean(images: np.ndarray) -> np.ndarray:
    """A Gaussian blur of 24 pixels over the last two axes, computed on cells of 8x8."""
    cell, (*leading, height, width) = 8, images.shape
    missing = [(0, 0)] * len(leading) + [(0, -height % cell), (0, -width % cell)]
    padded = np.pad(images, missing, "symmetric")
    rows = padded.reshape(*leading, -1, cell, padded.shape[-1]).sum(-2)
    cells = sum(rows[..., column::cell] for column in range(cell)) / cell**2
    smooth = ndimage.gaussian_filter(cells, 3, axes=(-2, -1))
    return smooth.repeat(cell, -1).repeat(cell, -2)[..., :height, :width]
