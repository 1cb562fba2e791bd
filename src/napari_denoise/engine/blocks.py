"""Blocks of work as pure geometry."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from math import prod
from typing import NamedTuple

Index = tuple[slice, ...]


class Span(NamedTuple):
    read: slice
    write: slice


class Block(NamedTuple):
    read: Index
    """With margins."""
    write: Index
    """The blocks of a grid cover the array exactly once with these."""

    @classmethod
    def of(cls, spans: Sequence[Span]) -> "Block":
        return cls(tuple(span.read for span in spans), tuple(span.write for span in spans))

    @property
    def keep(self) -> Index:
        """The written part, within what was read."""
        pairs = zip(self.read, self.write, strict=True)
        return tuple(slice(w.start - r.start, w.stop - r.start) for r, w in pairs)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def split(length: int, core: int, margin: int = 0) -> list[Span]:
    """Spans of `core`. A last one narrower than the margin joins the one before, as dask needs."""
    edges = [*range(0, max(length - max(margin - 1, 0), 1), max(core, margin)), length]
    return [
        Span(slice(max(start - margin, 0), min(stop + margin, length)), slice(start, stop))
        for start, stop in pairwise(edges)
    ]


def tile_spans(length: int, largest: int, margin: int, alignment: int) -> list[Span]:
    """Tiles of nearly equal size, each starting at a multiple of `alignment`."""
    if length <= largest:
        return split(length, length)
    margin = round_up(margin, alignment)
    widest = max((largest - 2 * margin) // alignment, 1) * alignment
    count = -(-length // widest)
    return split(length, round_up(-(-length // count), alignment), margin)


class Grid:
    """Every combination of one span for each axis."""

    def __init__(self, spans: list[list[Span]], order: Sequence[int]) -> None:
        """`order` lists the axes from the slowest changing to the fastest."""
        self.spans, self._order = spans, list(order)

    def __len__(self) -> int:
        return prod(map(len, self.spans))

    def blocks(self, first: tuple[int, ...] = ()) -> Iterator[Block]:
        """Starting with the block that holds the pixel `first`."""
        turned = list(self.spans)
        for axis, at in enumerate(first):
            start = next(n for n, span in enumerate(turned[axis]) if at < span.write.stop)
            turned[axis] = turned[axis][start:] + turned[axis][:start]
        places = [self._order.index(axis) for axis in range(len(turned))]
        for spans in product(*(turned[axis] for axis in self._order)):
            yield Block.of([spans[place] for place in places])
