"""An array of any shape, seen as channels of planes. Only the windows asked for are read."""

from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from napari_denoise.engine.axes import check_axes, check_image, guess_axes
from napari_denoise.engine.tiles import Window


class Channel(NamedTuple):
    """Planes that share a noise model."""

    position: tuple[int, ...]
    """Along the C axes."""
    colours: range
    """Along the S axis: one entry, or red, green and blue. Alpha is in no channel."""


class Stack:
    def __init__(self, array: Any, axes: str | None = None) -> None:
        self.array = array if hasattr(array, "shape") else np.asarray(array)
        check_image(self.array)
        self.shape = tuple(self.array.shape)
        self.dtype = np.dtype(self.array.dtype)
        self.axes = check_axes(guess_axes(self.array) if axes is None else axes, self.shape)
        self.plane_shape = (self._sizes("Y")[0], self._sizes("X")[0])
        self.plane_count = prod(self._sizes("TZI"))
        self.samples = prod(self._sizes("S"))
        self.has_alpha = self.samples in (2, 4)
        colours = range(self.samples - self.has_alpha)
        self.channels = [Channel(at, colours) for at in product(*map(range, self._sizes("C")))]
        # Along S, Y and X: where each lies in a window of the array.
        kept = [letter for letter in self.axes if letter in "SYX"]
        self._order = [kept.index(letter) for letter in "SYX" if letter in kept]

    def _sizes(self, letters: str) -> list[int]:
        return [size for size, axis in zip(self.shape, self.axes, strict=True) if axis in letters]

    def locate(self, index: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
        """The channel position and the plane number of a pixel."""
        pairs = list(zip(index, self.axes, strict=False))
        sequence = [at for at, axis in pairs if axis in "TZI"]
        plane = int(np.ravel_multi_index(sequence, self._sizes("TZI"))) if sequence else 0
        return tuple(at for at, axis in pairs if axis == "C"), plane

    def plane_origin(self, plane: int) -> tuple[int, ...]:
        """The index of a plane's first pixel."""
        corner = self._index(self.channels[0], plane, (slice(0, 1), slice(0, 1)))
        return tuple(at if isinstance(at, int) else 0 for at in corner)

    def _index(self, channel: Channel, plane: int, window: Window) -> tuple[int | slice, ...]:
        position, sequence = iter(channel.position), []
        for size in reversed(self._sizes("TZI")):
            plane, at = divmod(plane, size)
            sequence.append(at)
        colours = slice(channel.colours.start, channel.colours.stop)
        spans = {"Y": window[0], "X": window[1], "S": colours}
        return tuple(
            spans[axis] if axis in spans else next(position) if axis == "C" else sequence.pop()
            for axis in self.axes
        )

    def read(self, channel: Channel, plane: int, window: Window) -> np.ndarray:
        """(colours, y, x). It may be a view of the user's array: never write to it."""
        values = np.asarray(self.array[self._index(channel, plane, window)]).transpose(self._order)
        return values.reshape(-1, *values.shape[-2:])

    def write(self, channel: Channel, plane: int, window: Window, values: np.ndarray) -> None:
        values = values if "S" in self.axes else values[0]
        self.array[self._index(channel, plane, window)] = values.transpose(np.argsort(self._order))
