"""What a denoiser took away, held against the noise model."""

import numpy as np
from scipy import ndimage


def within_noise(estimates: np.ndarray, noisy: np.ndarray, power: np.ndarray) -> np.ndarray:
    """Give back what a fit has missed wherever it is further from the data than noise can be."""
    residual = noisy - estimates
    found = ndimage.uniform_filter(residual**2, 7, axes=(-2, -1))
    allowed = (1.5 * power.mean((1, 2), keepdims=True)).astype(np.float32)
    return noisy - residual * allowed / np.maximum(found, allowed)
