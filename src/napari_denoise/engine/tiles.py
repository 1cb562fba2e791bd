"""Tiles as pure geometry."""

from itertools import product
from typing import NamedTuple

Window = tuple[slice, slice]


class Tile(NamedTuple):
    read: Window
    """In the plane, with margins."""
    write: Window
    """In the plane. These windows cover it exactly once."""

    @property
    def keep(self) -> Window:
        """The written part, within what was read."""
        rows, columns = (
            slice(write.start - read.start, write.stop - read.start)
            for read, write in zip(self.read, self.write, strict=True)
        )
        return rows, columns

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side.stop - side.start for side in self.read)


def _round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def _spans(length: int, largest: int, margin: int, alignment: int) -> list[tuple[slice, slice]]:
    if length <= largest:
        return [(slice(0, length), slice(0, length))]
    margin = _round_up(margin, alignment)
    widest = max((largest - 2 * margin) // alignment, 1) * alignment
    count = -(-length // widest)
    core = _round_up(-(-length // count), alignment)
    return [
        (
            slice(max(start - margin, 0), min(start + core + margin, length)),
            slice(start, min(start + core, length)),
        )
        for start in range(0, length, core)
    ]


def plan_tiles(shape: tuple[int, int], largest: int, margin: int, alignment: int) -> list[Tile]:
    """Tiles of nearly equal size, each starting at a multiple of `alignment`."""
    rows, columns = (_spans(side, largest, margin, alignment) for side in shape)
    return [
        Tile((row[0], column[0]), (row[1], column[1])) for row, column in product(rows, columns)
    ]
