"""A noise model from the image alone."""

import numpy as np

from napari_denoise.noise.blocks import RADIUS, Blocks
from napari_denoise.noise.curve import fit_curve, intensity_bins, measure
from napari_denoise.noise.model import BLOCK, NoiseModel
from napari_denoise.noise.spectrum import estimate_spectrum, noise_share
from napari_denoise.noise.stripes import stripe_pattern, stripe_std

_NO_NOISE = NoiseModel(intensities=(0,), variances=(0,))
_NO_POINTS = np.zeros((2, 0))
_FEWEST_BLOCKS = 8


def estimate(crops: np.ndarray) -> NoiseModel:
    """The model of (crops, y, x) from one channel, with NaN where values are missing."""
    return estimate_with_points(crops)[0]


def estimate_with_points(crops: np.ndarray) -> tuple[NoiseModel, np.ndarray]:
    """The model, and the intensities and variances that its curve was fitted to: (2, points)."""
    values = crops[np.isfinite(crops)]
    if values.size == 0 or values.min() == values.max():
        return _NO_NOISE, _NO_POINTS
    offset, scale = float(values.min()), float(np.ptp(values))
    model, points = _estimate_normalised((crops - offset) / scale)
    return model.rescaled(-offset / scale, 1 / scale), points * [[scale], [scale**2]] + [
        [offset],
        [0],
    ]


def _estimate_normalised(crops: np.ndarray) -> tuple[NoiseModel, np.ndarray]:
    if min(crops.shape[1:]) < BLOCK:
        return _from_differences(crops), _NO_POINTS
    blocks = Blocks.of(crops)
    if len(blocks.mean) < _FEWEST_BLOCKS:
        return _from_differences(crops), _NO_POINTS
    row_std, column_std = stripe_std(crops), stripe_std(crops.swapaxes(1, 2))
    if row_std or column_std:
        patterns = np.array([stripe_pattern(crop, row_std, column_std) for crop in crops])
        blocks = Blocks.of(crops, patterns)

    bins = intensity_bins(blocks)
    roughness = blocks.energy[:, RADIUS > 3].mean(1)
    level = np.interp(
        blocks.mean,
        [blocks.mean[members].mean() for members in bins],
        [np.median(roughness[members]) + 1e-24 for members in bins],
    )
    power = estimate_spectrum(blocks, level)
    measured = measure(blocks, bins, level, power)
    measured = measured._replace(variance=measured.variance * noise_share(blocks, level))
    darkest, brightest = blocks.mean.min(), blocks.mean.max()
    knots = darkest + (brightest - darkest + 1e-6) * np.linspace(0, 1, 20) ** 2
    variances, gain, intercept = fit_curve(measured, knots)
    model = NoiseModel(
        intensities=knots.tolist(),
        variances=variances.tolist(),
        gain=gain,
        intercept=intercept,
        spectrum=power.reshape(BLOCK, BLOCK).tolist() if np.ptp(power) > 1e-6 else None,
        row_std=row_std,
        column_std=column_std,
    )
    return model, np.array([measured.intensity, measured.variance])


def _from_differences(crops: np.ndarray) -> NoiseModel:
    """White noise of one level, for images with too few blocks to tell more."""
    ripple = np.diff(crops, 2, axis=1 if crops.shape[1] > crops.shape[2] else 2)
    ripple = ripple[np.isfinite(ripple)]
    if ripple.size == 0:
        return _NO_NOISE
    variance = float(1.4826 * np.median(np.abs(ripple))) ** 2 / 6
    return NoiseModel(intensities=(0,), variances=(variance,), intercept=variance)
