"""Random noise of the kinds that detectors make, for training a network that is told little.

The target is always the mean of endless exposures, so clipping and Rician bias are part of it:
a network trained on these pairs keeps intensities instead of guessing at lost ones.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage, special

from napari_denoise.synthetic.scenes import log_uniform, texture


class Example(NamedTuple):
    """An input, what an estimate would say of its noise, and the right answer."""

    noisy: np.ndarray
    std: np.ndarray
    correlation: np.ndarray
    """(2, 1, 1): down and across."""
    target: np.ndarray


WHITE = np.zeros((2, 1, 1))


def random_response(rng: Generator, size: int) -> tuple[np.ndarray, bool]:
    """A filter that correlates noise, and whether it is a blur that the signal passes too."""
    down, across = 2 * np.pi * fft.fftfreq(size)[:, None], 2 * np.pi * fft.rfftfreq(size)[None]
    if rng.random() < 0.4:
        down, across = across, down
    kind = rng.choice(
        ["blur", "tail", "resampled", "tomography", "sharp"], p=[0.27, 0.22, 0.24, 0.24, 0.03]
    )
    stretch = rng.lognormal(0, 0.15)
    radius = np.hypot(down * stretch, across / stretch)
    if kind == "blur":
        power = np.exp(-((radius * log_uniform(rng, 0.3, 1.2)) ** 2))
        blotches = np.exp(-((radius * rng.uniform(1.2, 2.5)) ** 2))
        return np.sqrt(power + (rng.random() < 0.4) * rng.uniform(0, 2.5) * blotches), True
    if kind == "sharp":
        return 1 + rng.uniform(0.1, 1) * (2 - np.cos(down) - np.cos(across)), True
    if kind == "tail":  # a detector too slow for its scanner
        smear = 1 + rng.uniform(0.02, 0.4) * np.cos(across), 1 + rng.uniform(0, 0.1) * np.cos(down)
        response = smear[0] * smear[1]
        return response / response[0, 0], True
    cutoff, order = rng.uniform(1.2, 2.6), rng.uniform(2, 8)
    if kind == "resampled":  # interpolation, demosaicing and sharpening
        box = (1 + np.abs(down / cutoff) ** order) * (1 + np.abs(across / cutoff) ** order)
        bump = 1 + rng.uniform(-0.3, 0.6) * np.sin(np.minimum(radius / cutoff, 1) * np.pi / 2) ** 2
        return bump * box ** -rng.uniform(0.5, 1), True
    angle = np.arctan2(down, across) - rng.uniform(0, np.pi)
    streaks = np.exp(rng.uniform(0, 1) * np.cos(2 * angle))
    streaks += rng.exponential(0.5) * np.cos(angle) ** 60
    ramp = np.sqrt((radius + rng.uniform(0.02, 0.5)) * streaks)
    return ramp * np.exp(-0.5 * (radius / cutoff) ** rng.uniform(2, 5)), False


def filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
    return fft.irfft2(fft.rfft2(image) * response, image.shape[-2:])


def _photons(rng: Generator, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    peak = log_uniform(rng, 4, 250) if rng.random() < 0.8 else log_uniform(rng, 0.5, 5000)
    mean = peak * (clean + log_uniform(rng, 0.001, 0.5))
    counts = rng.poisson(mean).astype(np.float32)
    excess = log_uniform(rng, 0.05, 1) if rng.random() < 0.5 else 0
    if excess:  # photomultipliers and EMCCDs amplify each photon by a different amount
        counts = rng.gamma(counts / excess, excess)
    read = log_uniform(rng, 0.02, 1) * (1 if rng.random() < 0.6 else np.sqrt(peak))
    counts += read * rng.standard_normal(clean.shape)
    return mean, counts - mean, mean * (1 + excess) + read**2


def _additive(rng: Generator, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sigma = log_uniform(rng, 0.015, 0.3) if rng.random() < 0.8 else log_uniform(rng, 5e-4, 0.03)
    if rng.random() < 0.3:  # speckle on a logarithmic display, as in OCT and ultrasound
        looks = log_uniform(rng, 1, 8)
        noise = np.log(rng.gamma(looks, size=clean.shape) + 1e-6) - special.digamma(looks)
        noise /= np.sqrt(special.polygamma(1, looks))
    else:
        noise = rng.standard_normal(clean.shape)
    return clean, sigma * noise, np.full(clean.shape, sigma**2)


def _speckle(rng: Generator, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    looks, mean = log_uniform(rng, 1, 100), clean + log_uniform(rng, 0.01, 0.3)
    return mean, mean * (rng.gamma(looks, 1 / looks, clean.shape) - 1), mean**2 / looks


def _rician(rng: Generator, clean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    sigma = log_uniform(rng, 0.015, 0.35)
    real, imaginary = sigma * rng.standard_normal((2, *clean.shape))
    ratio = (clean / (2 * sigma)) ** 2
    bessel = (1 + 2 * ratio) * special.i0e(ratio) + 2 * ratio * special.i1e(ratio)
    mean = sigma * np.sqrt(np.pi / 2) * bessel
    return mean, np.hypot(clean + real, imaginary) - mean, 2 * sigma**2 + clean**2 - mean**2


def mean_excess(mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    """E[max(y, 0)] for Gaussian y."""
    score = mean / std
    return mean * special.ndtr(score) + std * np.exp(-0.5 * score**2) / np.sqrt(2 * np.pi)


def supposed_std(rng: Generator, noisy: np.ndarray, target: np.ndarray, doubt: float) -> np.ndarray:
    """The noise map that an imperfect estimate of the variance curve would give."""
    squares = ((noisy - target) ** 2).ravel()
    overall = squares.mean() + 1e-12
    bins = (7.99 * (target - target.min()) / (np.ptp(target) + 1e-9)).astype(int).ravel()
    count = np.bincount(bins)
    used = count >= 16
    levels = np.bincount(bins, target.ravel())[used] / count[used]
    variance = np.bincount(bins, squares)[used] / count[used] / overall
    slope = rng.normal(0.97, 0.15) if rng.random() < 0.93 else 0
    curve = np.maximum(variance, 0.003) ** (slope / 2) * np.sqrt(overall)
    smooth = ndimage.gaussian_filter(noisy, 1.0, mode="nearest", radius=2)
    error = rng.lognormal(0, doubt if rng.random() < 0.85 else 0.4)
    return np.interp(smooth, levels, curve * error)


def supposed_correlation(rng: Generator, noise: np.ndarray) -> np.ndarray:
    """The correlation that an imperfect estimate would give. It takes weak ones for none."""
    power = np.mean(noise**2) + 1e-20
    down = np.mean(noise[..., 1:, :] * noise[..., :-1, :]) / power
    across = np.mean(noise[..., 1:] * noise[..., :-1]) / power
    found = np.reshape([down, across], (2, 1, 1)) * 0.95
    if np.abs(found).max() < rng.uniform(0.04, 0.1) or rng.random() < 0.03:
        return WHITE if rng.random() < 0.9 else WHITE + rng.uniform(0, 0.2)
    return found * min(rng.normal(0.95, 0.12), 1.1) + rng.normal(0, 0.02, found.shape)


def corrupt(rng: Generator, clean: np.ndarray) -> Example:
    """Give a square grey patch, with values around 0..1, a random kind and amount of noise."""
    size = len(clean)
    clean = np.maximum(clean, 0).astype(np.float64)
    if rng.random() < 0.025:  # fine texture that an estimate took for noise
        grain = np.abs(ndimage.laplace(clean)).mean() * log_uniform(rng, 0.05, 0.5) + 1e-4
        noise = grain * rng.uniform(0, 0.3) * rng.standard_normal(clean.shape)
        claimed = WHITE + rng.choice([0, rng.uniform(0, 0.7)])
        return Example(clean + noise, np.full(clean.shape, grain), claimed, clean)

    response, is_blur = random_response(rng, size) if rng.random() < 0.42 else (None, False)
    if is_blur and rng.random() < 0.6:
        clean = ndimage.gaussian_filter(clean, rng.uniform(0.5, 1.1))
    if response is not None and not is_blur:  # in CT, air and bone stand far above the noise
        clean = clean * log_uniform(rng, 1, 6)
    sources = (_photons, _additive, _speckle, _rician)
    odds = [0.62, 0.26, 0.06, 0.06] if response is None or is_blur else [0.1, 0.9, 0, 0]
    source = sources[rng.choice(4, p=odds)]
    target, noise, variance = source(rng, clean)
    std = np.sqrt(np.maximum(variance, 1e-12))

    if response is not None:
        response = response / np.sqrt(np.mean(response**2))
        if rng.random() < 0.3:
            white = log_uniform(rng, 0.01, 0.5)
            response = np.sqrt((1 - white) * response**2 + white)
        noise = filtered(noise, response)
    if source is _additive and rng.random() < 0.35:
        uneven = np.exp(rng.uniform(0.05, 0.3) * texture(rng, size, 25, 3))
        noise, std = noise * uneven, std * uneven
    if rng.random() < 0.06:
        stripes = rng.standard_normal((size, 1)) * np.median(std) * log_uniform(rng, 0.04, 0.35)
        noise = noise + (stripes if rng.random() < 0.6 else stripes.T)
    noisy = target + noise

    if rng.random() < 0.2:
        top = np.quantile(target, rng.uniform(0.9, 1)) + rng.uniform(0, 2) * std.max()
        noisy, target = np.minimum(noisy, top), target - mean_excess(target - top, std)
    is_symmetric = source is _additive or (source is _photons and std.min() > 1.5)
    if is_symmetric and rng.random() < 0.35:
        floor = np.quantile(target, 0.05) - rng.uniform(0, 2) * np.quantile(std, 0.05)
        noisy, target = np.maximum(noisy, floor), floor + mean_excess(target - floor, std)
    if rng.random() < 0.3:
        step = np.quantile(std, 0.1) * log_uniform(rng, 0.2, 2)
        noisy = np.round(noisy / step) * step
    hint = supposed_correlation(rng, noisy - target)
    return Example(
        noisy, supposed_std(rng, noisy, target, 0.05 + 0.3 * abs(hint.max())), hint, target
    )


def add_gaussian(rng: Generator, clean: np.ndarray) -> Example:
    """White Gaussian noise of a known level, up to 75/255. A tenth of the maps are uneven."""
    sigma = (log_uniform(rng, 10, 60) if rng.random() < 0.8 else rng.uniform(0.5, 75)) / 255
    std = np.full(clean.shape, sigma)
    if rng.random() < 0.1:
        brightness = ndimage.gaussian_filter(clean, 1.0, axes=(-2, -1))
        std *= np.sqrt(np.maximum(brightness, 0) + log_uniform(rng, 0.02, 1))
    return Example(clean + std * rng.standard_normal(clean.shape, np.float32), std, WHITE, clean)
