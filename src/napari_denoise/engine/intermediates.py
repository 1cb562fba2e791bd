"""Series of images that a method makes on its way, such as samples and snapshots."""

from collections.abc import Mapping
from math import prod

import numpy as np

from napari_denoise.contract import SAMPLES, SPREAD
from napari_denoise.engine.stack import Channel, Stack
from napari_denoise.engine.tiles import Tile

MOST_BYTES = 2**29


class Intermediates:
    """Each series has the image's shape behind a leading axis, if all of them fit in 512 MiB.

    If not, they cover the first plane alone, and its T, Z and I axes have length 1.
    """

    def __init__(self, source: Stack, first_plane: int, dtype: np.dtype) -> None:
        self._source, self._first_plane, self._dtype = source, first_plane, dtype
        self.series: dict[str, np.ndarray] = {}
        self.only_plane: tuple[int, ...] | None = None
        """The index at which a single kept plane starts."""
        self.note = ""

    def reserve(self, lengths: Mapping[str, int]) -> None:
        if self.series or self.note or not lengths:
            return
        source = self._source
        shape, size = (
            source.shape,
            sum(lengths.values()) * prod(source.shape) * self._dtype.itemsize,
        )
        if size / source.plane_count > MOST_BYTES:
            self.note = f"No {' or '.join(lengths)} were kept: one plane's would take over 512 MiB."
            return
        if size > MOST_BYTES:
            self.only_plane = source.plane_origin(self._first_plane)
            shape = tuple(1 if a in "TZI" else n for n, a in zip(shape, source.axes, strict=True))
            self.note = (
                f"Kept the {' and '.join(lengths)} of the plane at {self.only_plane} only: "
                f"all planes would take {size / 2**30:.1f} GiB."
            )
        self.series = {name: np.zeros((n, *shape), self._dtype) for name, n in lengths.items()}

    def write(
        self, channel: Channel, plane: int, tile: Tile, values: dict[str, np.ndarray]
    ) -> None:
        if self.only_plane is not None:
            if plane != self._first_plane:
                return
            plane = 0
        if SPREAD in self.series and SAMPLES in values:
            values[SPREAD] = values[SAMPLES].std(0, keepdims=True)
        for name in values.keys() & self.series.keys():
            for array, image in zip(self.series[name], values[name], strict=True):
                Stack(array, self._source.axes).write(
                    channel, plane, tile.write, image[:, *tile.keep]
                )
