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
    note: str = ""
    """What is being worked on."""
    losses: Mapping[str, float] = field(default_factory=dict)
    """The latest point of each curve that shows how a fit is going."""
    preview: np.ndarray | None = None
    """The estimate so far. It is the receiver's to keep."""
    intermediates: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Named series of images, each with one more leading axis than the result."""
    where: tuple[slice, ...] = ()
    """The pixels that were written."""


class Stop:
    """Asks a fit to end early, with its best so far. Unlike an Event, it can go to a cluster."""

    _is_set = False

    def set(self) -> None:
        self._is_set = True

    def is_set(self) -> bool:
        return self._is_set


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


def relayed(work: Work[T], change: Callable[[Step], Step]) -> Work[T]:
    """The work, with each step changed on its way out."""
    try:
        while True:
            try:
                step = next(work)
            except StopIteration as end:
                return end.value
            yield change(step)
    finally:
        work.close()


def part(work: Work[T], start: float, stop: float) -> Work[T]:
    """The work, reporting as the stretch from `start` to `stop` of something larger."""
    return relayed(
        work, lambda step: replace(step, fraction=start + (stop - start) * step.fraction)
    )


def quietly(work: Work[T], fraction: float = 0) -> Work[T]:
    """The work, as a means to something else: its steps are only chances to cancel."""
    return relayed(work, lambda step: Step(fraction))


def converted(
    work: Work[np.ndarray], convert: Callable[[np.ndarray], np.ndarray]
) -> Work[np.ndarray]:
    """The work, with its result, previews and intermediates all passed through `convert`."""

    def change(step: Step) -> Step:
        return replace(
            step,
            preview=None if step.preview is None else convert(step.preview),
            intermediates={
                name: np.array([convert(image) for image in series])
                for name, series in step.intermediates.items()
            },
        )

    return convert((yield from relayed(work, change)))


def at_once(result: T) -> Work[T]:
    """Work that is already done."""
    yield from ()
    return result
