"""Long work is a generator of steps. Progress, cancelling and live results all come from that."""

from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

T = TypeVar("T")


@dataclass(frozen=True)
class Step:
    fraction: float
    """How much of the work is done, from 0 to 1."""
    has_written: bool = False
    """Whether the result has just gained pixels."""
    losses: Mapping[str, float] = field(default_factory=dict)
    """The latest point of each curve that shows how a fit is going."""
    preview: np.ndarray | None = None
    """The estimate so far. It is the receiver's to keep."""


Work = Generator[Step, None, T]


def finish(work: Work[T], watch: Callable[[Step], object] | None = None) -> T:
    """Run the work to its end."""
    while True:
        try:
            step = next(work)
        except StopIteration as end:
            return end.value
        if watch:
            watch(step)


def part(work: Work[T], start: float, stop: float) -> Work[T]:
    """The work, reporting as the stretch from `start` to `stop` of something larger."""
    try:
        while True:
            try:
                step = next(work)
            except StopIteration as end:
                return end.value
            yield replace(step, fraction=start + (stop - start) * step.fraction)
    finally:
        work.close()


def at_once(result: T) -> Work[T]:
    """Work that is already done."""
    yield from ()
    return result
