"""Offsets shared by a whole row, as sCMOS cameras and line scanners make. Transpose for columns."""

import numpy as np
from scipy import ndimage

_SEGMENTS = 4
_MAD_TO_STD = 1.4826
SHORTEST = 32


def _segment_means(rows: np.ndarray, segments: int) -> np.ndarray:
    width = rows.shape[-1] // segments
    return rows[..., : width * segments].reshape(*rows.shape[:-1], segments, width).mean(-1)


def stripe_std(crops: np.ndarray) -> float:
    """Standard deviation of the row offsets in (crops, y, x), or 0 if there are no clear ones.

    An offset is the same at both ends of its row, and every row has one. Medians over rows
    therefore see it, and do not see the specimen's few straight edges.
    """
    if min(crops.shape[1:]) < SHORTEST:
        return 0.0
    # A fourth difference, which smooth layers do not pass.
    ripple = np.diff(_segment_means(crops, _SEGMENTS), 4, axis=1).reshape(-1, _SEGMENTS)
    ripple = ripple[np.isfinite(ripple).all(1) & ripple.all(1)] / np.sqrt(70)
    if len(ripple) < SHORTEST // 2:
        return 0.0
    left, right = ripple[:, :2], ripple[:, 2:]
    together, apart = (
        (_MAD_TO_STD * np.median(np.abs(left + sign * right))) ** 2 for sign in (1, -1)
    )
    if together < apart * (1.8 + 16 / np.sqrt(len(ripple))):
        return 0.0
    return float(np.sqrt((together - apart) / 4))


def row_offsets(plane: np.ndarray, std: float) -> np.ndarray:
    """The part of each row's level that offsets of that size explain, as a column."""
    if not std or min(plane.shape) < SHORTEST:
        return np.zeros((len(plane), 1), plane.dtype)
    steps = np.diff(_segment_means(plane, min(16, plane.shape[1] // 8)), axis=0)
    profile = np.append(0, np.nan_to_num(np.median(steps, 1)).cumsum())
    # Wiener-filter the profile one octave at a time. An impulse shows each octave's noise share.
    impulse = np.zeros(257)
    impulse[128] = 1
    offsets = np.zeros_like(profile)
    for width in (1, 2, 4, 8):
        smooth, response = (ndimage.gaussian_filter1d(line, width) for line in (profile, impulse))
        band, expected = profile - smooth, 2 * std**2 * np.sum((impulse - response) ** 2)
        found = ndimage.gaussian_filter1d(band**2, 4 * width)
        offsets += band * expected / np.maximum(found, expected)
        profile, impulse = smooth, response
    return (offsets - offsets.mean())[:, None].astype(plane.dtype)


def stripe_pattern(plane: np.ndarray, row_std: float, column_std: float) -> np.ndarray:
    return row_offsets(plane, row_std) + row_offsets(plane.T, column_std).T
