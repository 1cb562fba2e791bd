"""The noise's spatial spectrum, told apart from the specimen's."""

import numpy as np

from napari_denoise.noise.blocks import RADIUS, Blocks, pooled
from napari_denoise.noise.model import BLOCK, FREQUENCIES

_DOWN, _ACROSS = FREQUENCIES[np.indices((BLOCK, BLOCK)).reshape(2, -1)]
_ON_AXIS = (_DOWN == 0) | (_ACROSS == 0)
_HIGH = RADIUS > 4.3
_LOWEST = (RADIUS > 0) & (RADIUS < 1.5)
_STEEPEST = 1.3
"""Noise is taken to be blurred by no more than the root of this, in pixels."""


def _log_fit(
    power: np.ndarray,
    band: np.ndarray,
    down: np.ndarray,
    across: np.ndarray,
    limits: tuple[float, float],
) -> np.ndarray:
    """Fit `exp(a - b down - c across)` in a band, and give it at every frequency."""
    # Straight edges leak along the axes.
    weight = band * np.where(_ON_AXIS, 0.4, 1)
    design = np.stack([np.ones_like(down), -down, -across], 1)
    logs = np.log(power)
    slopes = np.linalg.lstsq(design * weight[:, None], logs * weight)[0][1:].clip(*limits)
    shape = design[:, 1:] @ slopes
    return np.exp(shape + np.average(logs - shape, weights=weight**2))


def estimate_spectrum(blocks: Blocks, level: np.ndarray) -> np.ndarray:
    """Relative variance of the 64 coefficients. `level` is each block's rough noise variance.

    Two things separate noise from structure. Noise is as strong in the calmest blocks as in the
    next calmest, while structure is not. And its spectrum levels off at low frequencies, where
    that of structure keeps rising.
    """
    order = np.argsort(blocks.busyness(level))
    total = order.shape[1]
    count = min(max(total // 5, round(100 * blocks.overlap)), (total + 1) // 2)
    energy = blocks.energy / level[:, None]
    calmest = pooled(energy, order[:, :count])
    calmest = np.maximum(calmest, 1e-6 * calmest.mean() + 1e-30)
    uncertainty = np.sqrt(2 * blocks.overlap / count)

    # The cautious estimate: structure hardly reaches the high frequencies.
    cautious = _log_fit(calmest, _HIGH, -np.cos(_DOWN), -np.cos(_ACROSS), (-1, 1.5))
    if np.log(cautious.max() / cautious.min()) < 0.12 + 3 * uncertainty:
        cautious = np.full_like(cautious, calmest[_HIGH].mean())
    else:
        cautious = np.where(RADIUS > 0, np.minimum(cautious, 1.5 * calmest), cautious)

    next_calmest = pooled(energy, order[:, count : 3 * count])
    if _is_crowded_specimen(calmest, next_calmest):
        return np.ones_like(calmest)
    start = _first_clear_ring(next_calmest / calmest, uncertainty)
    clear = (start < RADIUS) & (start + 2.2 > RADIUS)
    if start > 4.5 or calmest[clear].mean() < (2 + 2 * uncertainty) * calmest[RADIUS > 7].mean():
        return cautious / cautious.mean()
    band = (start < RADIUS) & (start + 3.1 > RADIUS)
    ceiling = 1.2 * _log_fit(calmest, band, _DOWN**2, _ACROSS**2, (0, _STEEPEST))
    power = np.where(start + 1.4 > RADIUS, np.minimum(calmest, ceiling), calmest)
    power[0] = (power[1] + power[BLOCK]) / 2
    if calmest[_LOWEST].mean() > 10 * power[_LOWEST].mean() and start < 3:
        # Even the calmest blocks are full of structure, and as evenly as noise would be.
        return cautious / cautious.mean()
    return power / power.mean()


def _ring(values: np.ndarray, start: float) -> float:
    return float(values[(start < RADIUS) & (start + 1 > RADIUS)].mean())


def _is_crowded_specimen(calm: np.ndarray, busier: np.ndarray) -> bool:
    """Blurred more than detectors blur noise, and uneven too."""
    return bool(
        _ring(calm, 1.9) > 40 * _ring(calm, 4.9) and np.mean(busier / (calm + 1e-30)) > 1.15
    )


def _first_clear_ring(growth: np.ndarray, uncertainty: float) -> float:
    """The frequency from which busier blocks hold no more energy than calm ones."""
    starts = np.arange(2.1, 7)
    rings = np.array([_ring(growth, start) for start in starts])
    # Noise that varies across the image, as in CT, raises every ring alike.
    limit = (1.3 + uncertainty) * np.clip(rings.min(), 1, 1.3)
    return float(starts[rings < limit].min(initial=BLOCK))


def noise_share(blocks: Blocks, level: np.ndarray) -> float:
    """How much of the calm blocks' finest detail is noise, from 0 to 1.

    In a clean image that is textured all over, it is texture. That shows when the spectrum rises
    all the way to the lowest frequencies, and the very calmest blocks are calmer still.
    """
    order = np.argsort(blocks.busyness(level))
    total = order.shape[1]
    few = max(total // 14, 1)
    energy = blocks.energy / level[:, None]
    calmest, calm, average = (
        pooled(energy, order[:, start:stop])
        for start, stop in ((0, few), (0, total // 5), (total // 5, 3 * total // 5))
    )
    if _is_crowded_specimen(calm, average):
        return float(min(calm[RADIUS > 8].mean() / calm[RADIUS > 5.5].mean(), 1))
    if _ring(calm, 0.9) < max(1.7 * _ring(calm, 2.4), 8 * _ring(calm, 7)):
        return 1
    unevenness = average[RADIUS > 5.5].mean() / (calmest[RADIUS > 5.5].mean() + 1e-30)
    explained = 1.2 + 0.8 * np.sqrt(blocks.overlap / few)
    return float(np.clip(explained / (unevenness + 1e-30), 0.2, 1) ** 2.5)
