"""An array of any shape, seen as channels of planes. Only what is asked for is read."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from napari_denoise.engine.axes import check_axes, check_image, guess_axes
from napari_denoise.engine.blocks import Index
from napari_denoise.engine.chunk_cache import cached_if_deep
from napari_denoise.errors import DenoiseError

Window = tuple[slice, slice]


class Channel(NamedTuple):
    """Planes that share a noise model."""

    position: tuple[int, ...]
    """Along the C axes."""
    colours: range
    """Along the S axis: one entry, or red, green and blue. Alpha is in no channel."""


@dataclass(frozen=True)
class Layout:
    shape: tuple[int, ...]
    axes: str

    def where(self, letters: str) -> list[int]:
        return [axis for axis, letter in enumerate(self.axes) if letter in letters]

    def sizes(self, letters: str) -> list[int]:
        return [self.shape[axis] for axis in self.where(letters)]

    @property
    def order(self) -> list[int]:
        """The axes with the sequences first, then channels, colours and the plane."""
        return [axis for letters in ("TZI", "C", "S", "Y", "X") for axis in self.where(letters)]

    def to_planes(self, values: np.ndarray) -> np.ndarray:
        """A block of one channel as (planes, colours, y, x)."""
        moved = values.transpose(self.order)
        return moved.reshape(-1, moved.shape[-3] if "S" in self.axes else 1, *moved.shape[-2:])

    def from_planes(self, planes: np.ndarray, index: Index) -> np.ndarray:
        shape = [index[axis].stop - index[axis].start for axis in self.order]
        return planes.reshape(shape).transpose(np.argsort(self.order))


class Stack:
    def __init__(self, array: Any, axes: str | None = None) -> None:
        array = array if hasattr(array, "shape") else np.asarray(array)
        check_image(array)
        self.shape, self.dtype = tuple(map(int, array.shape)), np.dtype(array.dtype)
        self.axes = check_axes(guess_axes(array) if axes is None else axes, self.shape)
        self.array, self.layout = array, Layout(self.shape, self.axes)
        self._reader = cached_if_deep(array, self.layout.where("SYX"))
        sizes = self.layout.sizes
        self.plane_shape = (sizes("Y")[0], sizes("X")[0])
        self.plane_count = prod(sizes("TZI"))
        samples = prod(sizes("S"))
        colours = range(samples - (samples in (2, 4)))
        self.channels = [Channel(at, colours) for at in product(*map(range, sizes("C")))]

    def read(self, index: Index) -> np.ndarray:
        """It may be a view of the user's array: never write to it."""
        try:
            return np.asarray(self._reader[index])
        except Exception as error:  # a damaged file can make a decoder raise anything
            raise DenoiseError(
                f"Cannot read the pixels ({type(error).__name__}: {error})."
            ) from error

    def read_plane(self, channel: Channel, plane: int, window: Window) -> np.ndarray:
        """(colours, y, x) of the plane with that number."""
        position = iter(channel.position)
        sequence = iter(map(int, np.unravel_index(plane, self.layout.sizes("TZI") or (1,))))
        spans = {
            "Y": window[0],
            "X": window[1],
            "S": slice(channel.colours.start, channel.colours.stop),
        }
        index = []
        for letter in self.axes:
            at = 0 if letter in spans else next(position if letter == "C" else sequence)
            index.append(spans.get(letter, slice(at, at + 1)))
        return self.layout.to_planes(self.read(tuple(index)))[0]
