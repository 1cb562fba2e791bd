"""Pixels that tower over a neighbour, as on the flanks of a very bright bead.

No neighbour can tell such a pixel's value better than it does itself, and a method's own small
errors there would swamp the dark ground around it.
"""

from itertools import product

import numpy as np

from napari_denoise.contract import Apply, Block
from napari_denoise.corrections.exclusion import excluding
from napari_denoise.noise.model import NoiseModel
from napari_denoise.work import Work

_STEEPEST = 100
"""A step from one pixel to the next, in standard deviations of the darker one's noise."""


def find_steep(planes: np.ndarray, noise: NoiseModel) -> np.ndarray | None:
    """A mask of those pixels in (planes, y, x), if there are any."""
    lowest, highest = np.fmin.reduce(planes, None), np.fmax.reduce(planes, None)
    least = _STEEPEST * min(noise.variances) ** 0.5
    if not highest - lowest > least:
        return None
    steep, flat, (_, rows, columns) = np.zeros(planes.size, bool), planes.ravel(), planes.shape
    for stride, length in ((1, columns), (columns, rows)):
        first = np.flatnonzero(np.abs(flat[stride:] - flat[:-stride]) > least)
        first = first[(first // stride + 1) % length > 0]
        one, other = flat[first], flat[first + stride]
        is_steep = np.abs(one - other) > _STEEPEST * noise.std(np.minimum(one, other))
        steep[np.where(one > other, first, first + stride)[is_steep]] = True
    return steep.reshape(planes.shape) if steep.any() else None


def hide_steep_pixels(
    apply: Apply, block: Block, noise: tuple[NoiseModel, ...]
) -> Work[np.ndarray]:
    """Mark them as missing for the stages within, and put them back afterwards."""
    hidden, given = None, block.planes
    for batch, (colour, model) in product(block.batches(), enumerate(noise)):
        index = (*batch, colour)
        steep = find_steep(block.planes[index], model)
        if steep is not None:
            if hidden is None:
                hidden, given = np.zeros(block.planes.shape, bool), given[block.wanted].copy()
            hidden[index], block.planes[index][steep] = steep, np.nan
    if hidden is None:
        return apply(block)
    return excluding(apply, block, hidden[block.wanted], given)
