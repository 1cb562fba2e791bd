"""The inner loops of total variation and wavelet shrinkage. They are serial and release the GIL."""

import numpy as np

from napari_denoise.runtime.compiled import cached_njit

kernel = cached_njit(nogil=True, error_model="numpy")

_STEP = np.float32(1 / 4)
"""Chambolle's tau: the largest that converges in practice."""
_RUN = 1024
_ROOT_3 = 3**0.5
_LOW = np.array([1 - _ROOT_3, 3 - _ROOT_3, 3 + _ROOT_3, 1 + _ROOT_3], np.float32) / 8
"""Daubechies' four taps, scaled for a transform that is not decimated."""
_HIGH = _LOW[::-1] * np.array([-1, 1, -1, 1], np.float32)


@kernel
def total_variation(plane: np.ndarray, weight: float, iterations: int) -> np.ndarray:
    """Minimise `|u - plane|^2 / 2 + weight |grad u|`, by Chambolle's (2004) dual iteration.

    Parameters
    ----------
    plane
        Contiguous float32 (y, x).
    weight
        In the plane's units.
    iterations
        The first gives the plane itself, as in scikit-image.
    """
    size, width = plane.size, plane.shape[1]
    given, pull = plane.reshape(-1), _STEP / np.float32(weight)
    # All are flat. The dual field has zeros before it, and the result repeats its last row.
    down, across = np.zeros(width + size, np.float32), np.zeros(1 + size, np.float32)
    result = np.concatenate((given, given[-width:]))
    # Short rows are taken several at a time, so that small planes are no slower.
    run = width * max(1, _RUN // width)
    has_next = np.ones(run, np.float32)
    has_next[width - 1 :: width] = 0
    for _ in range(iterations - 1):
        for start in range(0, size, run):
            count = min(run, size - start)
            own, right, below = result[start:], result[start + 1 :], result[start + width :]
            own_down, own_across = down[start + width :], across[start + 1 :]
            for x in range(count):
                fall, step = below[x] - own[x], (right[x] - own[x]) * has_next[x]
                shrink = np.float32(1) / (np.float32(1) + pull * np.sqrt(fall * fall + step * step))
                own_down[x] = (own_down[x] - _STEP * fall) * shrink
                own_across[x] = (own_across[x] - _STEP * step) * shrink
            # No later row looks at these, so they can take their new values at once.
            values, above, left = given[start:], down[start:], across[start:]
            for x in range(count):
                own[x] = values[x] + (above[x] - own_down[x]) + (left[x] - own_across[x])
        for x in range(width):
            result[size + x] = result[size - width + x]
    return result[:size].reshape(plane.shape)


@kernel
def _add_down(plane: np.ndarray, taps: np.ndarray, gap: int, total: np.ndarray) -> None:
    """Add the plane, filtered down its columns with taps `gap` apart. Edges are repeated."""
    last, (a, b, c, d) = len(plane) - 1, taps
    for y in range(len(plane)):
        first, second = min(max(y - 2 * gap, 0), last), min(max(y - gap, 0), last)
        fourth = min(max(y + gap, 0), last)
        # All taps in one pass: on short rows, starting a loop costs as much as running it.
        for x in range(plane.shape[1]):
            total[y, x] += (
                a * plane[first, x] + b * plane[second, x] + c * plane[y, x] + d * plane[fourth, x]
            )


@kernel
def _add_across(plane: np.ndarray, taps: np.ndarray, gap: int, total: np.ndarray) -> None:
    """The same along its rows."""
    width, border = plane.shape[1], 2 * abs(gap)
    line, (a, b, c, d) = np.empty(width + 2 * border, np.float32), taps
    first, second = line[border - 2 * gap :], line[border - gap :]
    third, fourth = line[border:], line[border + gap :]
    for y in range(len(plane)):
        for x in range(border):
            line[x], line[border + width + x] = plane[y, 0], plane[y, width - 1]
        for x in range(width):
            third[x] = plane[y, x]
        for x in range(width):
            total[y, x] += a * first[x] + b * second[x] + c * third[x] + d * fourth[x]


@kernel
def small_wavelet_part(plane: np.ndarray, threshold: float, levels: int) -> np.ndarray:
    """The part of a plane that its wavelet coefficients below a threshold make up.

    The transform is not decimated, which is the same as averaging over every shift of the plane
    (Coifman and Donoho 1995). A filter's adjoint is the filter with its gap negated.

    Parameters
    ----------
    plane
        Contiguous float32 (y, x).
    threshold
        For coefficients of the orthonormal transform, in the plane's units.
    levels
        The coarsest has taps `2 ** (levels - 1)` apart.
    """
    height, width = plane.shape
    bands = np.zeros((levels, 2, 2, height, width), np.float32)
    half, smooth, filters = np.empty_like(plane), plane, (_LOW, _HIGH)
    for level in range(levels):
        for down in range(2):
            half[:] = 0
            _add_down(smooth, filters[down], 2**level, half)
            for across in range(2):
                _add_across(half, filters[across], 2**level, bands[level, down, across])
        smooth = bands[level, 0, 0]
        details, limit = (
            bands[level].reshape(-1)[plane.size :],
            np.float32(threshold / 2 ** (level + 1)),
        )
        for at in range(len(details)):
            details[at] = details[at] if abs(details[at]) < limit else np.float32(0)

    part = np.zeros_like(plane)
    for level in range(levels - 1, -1, -1):
        coarser, part = part, np.zeros_like(plane)
        for down in range(2):
            half[:] = 0
            for across in range(2):
                band = bands[level, down, across] if down or across else coarser
                _add_across(band, filters[across], -(2**level), half)
            _add_down(half, filters[down], -(2**level), part)
    return part
