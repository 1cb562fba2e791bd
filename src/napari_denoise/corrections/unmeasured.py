"""Finding the pixels that hold no measurement: masked, padded, blank, saturated or no-data.

A value that fills an area could also be the commonest outcome of the noise, as zero is in a dim
or clipped image. Noise scatters other values among it, and lone pixels along its outline.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from napari_denoise.contract import Position
from napari_denoise.noise.counts import counting_model

_RUN = 8
"""Equal pixels in a line, by which a value is first noticed."""
_NEAREST = 16
"""A value stands apart if the gap to the next is wider than this many further values span."""
_SMALLEST_AREA = 32
_MOST_LONE = 0.15
"""The share of an area's outline that may be lone pixels. Noise that fills areas gives over 0.3."""
_WIDE = 25
"""A square of equal pixels with this side holds no noise, whatever its outline."""
_FAR_BELOW = 20
"""In ranges of the sample. Nothing is that much darker than it, but a mark such as -9999."""
_FLOAT32_RANGE = 2.0**24
"""Beside a value that many times their spread away, float32 cannot tell the others apart."""


@dataclass(frozen=True)
class Unmeasured:
    """What marks such pixels in one channel, in the image's units.

    Attributes
    ----------
    mask
        True where pixels are to be denoised. It has the image's axes, each whole or of length 1.
    padding
        The lowest and highest value that the file declares as padding.
    limits
        Values beyond these are no-data marks, such as -3.4e38.
    fills
        Values that stand apart from the measured ones, so that every pixel with one is a filler.
    ordinary
        Common values that were found to be noise, and need no further look.
    """

    mask: np.ndarray | None = None
    padding: tuple[float, float] | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)
    fills: tuple[float, ...] = ()
    ordinary: tuple[float, ...] = ()

    def fitted(self, crops: np.ndarray) -> Self:
        """With what a sample shows: (crops, colours, y, x), NaN where it is `declared`."""
        planes = crops.reshape(-1, *crops.shape[2:])
        values = planes[np.isfinite(planes)]
        if not values.size:
            return self
        # Every distinct value counts once, so that neither a mark nor the ground sets the spread.
        distinct = np.unique(values[:: 1 + values.size // 2**14])
        low, high = np.quantile(distinct, [0.25, 0.75], method="nearest")
        reach = _FLOAT32_RANGE * (high - low) if len(distinct) > 4 else np.inf
        limits = (float(low - reach), float(high + reach))
        if values.min() < limits[0] or values.max() > limits[1]:
            planes = np.where((planes < limits[0]) | (planes > limits[1]), np.nan, planes)
            values = planes[np.isfinite(planes)]
        lowest, fills, ordinary = float(values.min()), [], []
        candidates = {value for plane in planes for value in _common_values(plane)}
        if lowest in candidates and any(map(counting_model, crops.swapaxes(0, 1))):
            return replace(self, limits=limits, ordinary=(lowest,))
        for value in sorted(candidates | {lowest}):
            if _stands_apart(value, planes, values):
                fills.append(value)
            elif value in candidates and not any(_areas(each == value).any() for each in planes):
                ordinary.append(value)
        if spread := np.ptp(values):
            limits = (max(limits[0], lowest - _FAR_BELOW * spread), limits[1])
        return replace(self, limits=limits, fills=tuple(fills), ordinary=tuple(ordinary))

    def declared(self, planes: np.ndarray, position: Position) -> np.ndarray | None:
        """The pixels of a block that the mask or the file rules out, if either can."""
        found = None
        if self.mask is not None:
            spans = zip(position.index, self.mask.shape, strict=True)
            own = self.mask[tuple(span if length > 1 else slice(1) for span, length in spans)]
            found = np.broadcast_to(~position.arrange(own), planes.shape)
        if self.padding is not None:
            is_padding = (planes >= self.padding[0]) & (planes <= self.padding[1])
            found = is_padding if found is None else found | is_padding
        return found

    def in_plane(self, plane: np.ndarray) -> np.ndarray | bool:
        """The pixels of a plane that their values rule out."""
        lowest, highest = (float(each.reduce(plane, None)) for each in (np.fmin, np.fmax))
        if lowest == highest:
            return True
        found: np.ndarray | bool = False
        if lowest < self.limits[0] or highest > self.limits[1]:
            found = (plane < np.float64(self.limits[0])) | (plane > np.float64(self.limits[1]))
        for value in self.fills:
            found = found | (plane == np.float64(value))
        for value in _common_values(plane):
            if value not in self.fills + self.ordinary:
                found = found | _areas(plane == np.float64(value))
        return found

    def mark(self, marked: np.ndarray, planes: np.ndarray, position: Position) -> None:
        """Put NaN in `marked` wherever a block's `planes`, of the same shape, are unmeasured."""
        if (declared := self.declared(planes, position)) is not None:
            np.copyto(marked, np.nan, where=declared)
        # One look at all the planes clears most of them, which small ones need for speed.
        lowest, highest = (
            each.reduce(planes, (-2, -1)).astype(float) for each in (np.fmin, np.fmax)
        )
        is_suspect = (lowest == highest) | (lowest < self.limits[0]) | (highest > self.limits[1])
        starts, is_run = _runs(planes)
        is_suspect |= (is_run & ~np.isin(starts, self.ordinary)).any(-1) | bool(self.fills)
        for index in map(tuple, np.argwhere(is_suspect)):
            np.copyto(marked[index], np.nan, where=self.in_plane(planes[index]))


def _runs(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pieces of some lines and the edges of (..., y, x): their first values, and which are flat."""
    pieces = [
        lines[..., : lines.shape[-1] // _RUN * _RUN].reshape(*planes.shape[:-2], -1, _RUN)
        for lines in (planes[..., ::_RUN, :], planes[..., -1, :], planes[..., 0], planes[..., -1])
    ]
    first, *others = np.moveaxis(np.concatenate(pieces, -2), -1, 0)
    return first, np.all([first == other for other in others], 0)


def _common_values(plane: np.ndarray) -> list[float]:
    """The values that may fill areas."""
    starts, is_run = _runs(plane)
    found = starts[is_run]
    if not found.size:
        return []
    values, counts = np.unique(found, return_counts=True)
    # Compression and enlargement make runs of very many values, none of which is a filler.
    is_extreme = np.isin(values, [np.fmin.reduce(plane, None), np.fmax.reduce(plane, None)])
    return values[is_extreme | (4 * counts > found.size)].astype(float).tolist()


def _neighbours_in(mask: np.ndarray) -> np.ndarray:
    """How many of the four pixels beside each are true, in (..., y, x)."""
    padded = np.pad(mask.view(np.uint8), [(0, 0)] * (mask.ndim - 2) + [(1, 1), (1, 1)], "edge")
    beside = padded[..., 1:-1, :-2] + padded[..., 1:-1, 2:]
    return beside + padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1]


def _stands_apart(value: float, planes: np.ndarray, values: np.ndarray) -> bool:
    """Whether the value is no outcome of the noise: there is a gap between it and all the rest.

    The empty pixels of a photomultiplier have such a gap too, but they lie at random.
    """
    others = values[values != value]
    share = 1 - others.size / values.size
    if others.size <= _NEAREST:
        return False
    distances = np.abs(others - value)
    gap = distances.min()
    if share < 0.5 and gap > 2 * np.ptp(others) > 0:
        return True
    near = np.unique(distances[distances < 2 * gap])
    if len(near) <= _NEAREST:
        return False
    is_value = planes == value
    at_outline = 1 - _neighbours_in(is_value)[is_value].mean() / 4
    return bool(at_outline < (1 - share) / 2)


def _areas(is_value: np.ndarray) -> np.ndarray:
    """The connected areas of one value that have a clean outline, and the wide parts of others."""
    from scipy import ndimage

    labels, count = ndimage.label(is_value)
    is_lone = ~is_value & (_neighbours_in(is_value) >= 3)
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    outline = np.bincount(labels.ravel(), _neighbours_in(~is_value).ravel(), count + 1)
    lone = np.bincount(labels.ravel(), _neighbours_in(is_lone).ravel(), count + 1)
    # Correlated noise that is clipped has clean outlines too, but makes patches of every size.
    nearly = np.count_nonzero((2 * sizes[1:] >= _SMALLEST_AREA) & (sizes[1:] < _SMALLEST_AREA))
    is_area = (sizes >= _SMALLEST_AREA * (1 + 2 * nearly)) & (lone <= _MOST_LONE * outline)
    is_area[0] = False
    found = is_area[labels]
    if (sizes[1:][~is_area[1:]] >= _WIDE**2).any():
        core = ndimage.minimum_filter(is_value, _WIDE, mode="constant")
        found |= ndimage.maximum_filter(core, _WIDE)
    return found
