"""Pixels that hold no measurement of the specimen: missing, hot, or padding.

Every function takes (..., y, x).
"""

import numpy as np
from scipy import ndimage

from napari_denoise.noise.model import NoiseModel

_CELL = 8
_AROUND = np.array([(dy, dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1) if dy or dx]).T


def fill_missing(images: np.ndarray) -> np.ndarray:
    """Replace NaN and infinity, in place, by the mirror image of the valid pixels nearby."""
    missing = ~np.isfinite(images)
    for index in map(tuple, np.argwhere(missing.any((-2, -1)))):
        plane, holes = images[index], missing[index]
        if holes.all():
            plane[:] = 0
            continue
        nearest = ndimage.distance_transform_edt(holes, None, False, True)[:, holes]
        plane[holes] = plane[tuple(nearest)]
        # Repeating the nearest pixel would draw its noise out into a line.
        rows, columns = 2 * nearest - np.nonzero(holes)
        plane[holes] = plane[rows.clip(0, len(plane) - 1), columns.clip(0, plane.shape[1] - 1)]
    return images


def mend_hot_pixels(planes: np.ndarray, noise: NoiseModel) -> tuple[np.ndarray, ...]:
    """Replace each hot pixel of (planes, y, x) by its neighbours' median, and say where.

    A hot pixel stands far above all eight neighbours, and lights none of them: even the
    sharpest image of a point does.
    """
    if min(planes.shape[1:]) < 3:
        return np.nonzero(np.zeros((0, 0, 0)))
    padded = np.pad(planes, ((0, 0), (1, 1), (1, 1)), "reflect")
    beside = np.maximum(padded[:, 1:-1, :-2], padded[:, 1:-1, 2:])
    plane, row, column = np.unravel_index(np.flatnonzero(planes - beside > 5), planes.shape)
    around = padded[plane, row + 1 + _AROUND[0, :, None], column + 1 + _AROUND[1, :, None]]
    around.sort(0)
    value, brightest, median = planes[plane, row, column], around[-1], (around[3] + around[4]) / 2
    is_hot = value - brightest > 10 * (brightest - median) + 4 * noise.std(value)
    where = plane[is_hot], row[is_hot], column[is_hot]
    planes[where] = median[is_hot]
    return where


def _has_square_of_cells(mask: np.ndarray) -> bool:
    """Whether some 2x2 cells of 8x8 are all true, as they are in any true 24x24 square."""
    height, width = (side // _CELL for side in mask.shape)
    rows = mask[: height * _CELL, : width * _CELL].reshape(height, _CELL, -1).all(1)
    cells = np.asarray(rows.reshape(height, width, _CELL).all(2))
    return bool((cells[1:, 1:] & cells[:-1, 1:] & cells[1:, :-1] & cells[:-1, :-1]).any())


def flat_areas(planes: np.ndarray) -> np.ndarray | None:
    """Mask of the padded, saturated or blank areas of (planes, y, x), if there are any.

    Such an area holds 24x24 equal pixels, which photon noise all but never gives.
    """
    is_blank = planes.min((1, 2)) == planes.max((1, 2))
    mask = None
    if is_blank.any():
        mask = np.zeros(planes.shape, bool)
        mask[is_blank] = True
    corners = planes[:, ::_CELL, ::_CELL]
    # Sparse probes rule out nearly every plane at little cost.
    probes = (corners[:, 1:, 1:] == corners[:, :-1, :-1]) & (
        corners[:, 1:, :-1] == corners[:, :-1, 1:]
    )
    probes = probes[:, 1:, 1:] & probes[:, :-1, :-1] & probes[:, 1:, :-1] & probes[:, :-1, 1:]
    for number in np.flatnonzero(probes.any((1, 2)) & ~is_blank):
        plane = planes[number]
        values, counts = np.unique(corners[number, 1:-1, 1:-1][probes[number]], return_counts=True)
        for value in values[np.argsort(-counts)[:3]]:
            equal = plane == value
            if not _has_square_of_cells(equal):
                continue
            core = ndimage.minimum_filter(equal, 3 * _CELL + 1, mode="constant")
            if core.any():
                mask = np.zeros(planes.shape, bool) if mask is None else mask
                # Opened, so that it doesn't leak into noise that happens to have this value.
                solid = ndimage.maximum_filter(ndimage.minimum_filter(equal, 5), 5)
                mask[number] |= solid & ndimage.maximum_filter(core, 8 * _CELL + 1)
    return mask
