"""Speckle as OCT and ultrasound show it."""

import numpy as np
from numpy.random import Generator
from scipy import ndimage, special

from napari_denoise.synthetic.corruption import Example, supposed_correlation, supposed_std


def log_speckle(rng: Generator, clean: np.ndarray) -> Example:
    """The log intensity of a specimen's speckle, as wide as the optics, plus white detector noise.

    So the noise is correlated in tissue and white in the background, where an estimate looks.
    """
    clean = ndimage.gaussian_filter(clean.astype(float), rng.uniform(0.6, 1.5, 2))
    echo = np.expm1(rng.uniform(1.5, 6) * (clean - rng.uniform(0.3, 1) * clean.min()).clip(0, 1.2))
    detector, speckle = rng.standard_normal((2, 2, *clean.shape))
    speckle = ndimage.gaussian_filter(speckle, (0, *rng.uniform(0.35, 1.1, 2)), mode="wrap")
    intensity = np.sum((detector + np.sqrt(echo) * speckle / speckle.std()) ** 2, 0) / 2
    floor = rng.uniform(0.01, 0.08)
    noisy = np.log(np.maximum(intensity, floor))
    # The mean of that, for an exponentially distributed intensity.
    target = np.log(floor) + special.exp1(floor / (1 + echo))
    hint = rng.choice([0, rng.uniform(0, 1)]) * supposed_correlation(rng, noisy - target)
    return Example(noisy, supposed_std(rng, noisy, target, 0.05), hint, target)
