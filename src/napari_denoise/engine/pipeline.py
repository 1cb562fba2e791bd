"""The one loop from source to sink. Reading, computing and writing overlap."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from threading import Event
from typing import Protocol

import numpy as np

from napari_denoise.engine.blocks import Block, Index
from napari_denoise.engine.plan import Plan
from napari_denoise.runtime.lanes import in_lane, lane_count
from napari_denoise.runtime.threads import result_of
from napari_denoise.work import Step, Work, part

Denoise = Callable[[np.ndarray, Block], Work[np.ndarray]]
Submit = Callable[[np.ndarray, Block], Future]


class Cluster(Protocol):
    def start(self, plan: Plan) -> Submit:
        """A function that has a block denoised elsewhere."""

    def capacity(self) -> int:
        """How many blocks to keep under way."""


@dataclass
class Pipeline:
    read: Callable[[Index], np.ndarray]
    write: Callable[[Index, np.ndarray], None]
    """Called in order, and never again once it has failed, so that a count can resume a run."""
    is_shown: bool
    """Whether the result is on screen, where it must be when a step says so."""

    def one_by_one(self, blocks: Iterable[Block], count: int, denoise: Denoise) -> Work[None]:
        """Each block gets all the cores, and its steps are passed on."""
        with closing(_Writer(self, count)) as writer:
            for number, (block, reading) in enumerate(self._read_ahead(blocks)):
                values = yield from result_of(reading, number / count)
                work = part(denoise(values, block), number / count, (number + 1) / count)
                yield from writer.put(block, (yield from work))

    def in_lanes(self, blocks: Iterable[Block], count: int, denoise: Denoise) -> Work[None]:
        cancelled = Event()
        try:
            yield from self.elsewhere(
                blocks, count, lambda *given: in_lane(denoise(*given), cancelled), 2 * lane_count()
            )
        finally:
            cancelled.set()

    def elsewhere(
        self, blocks: Iterable[Block], count: int, submit: Submit, capacity: int
    ) -> Work[None]:
        under_way: deque[tuple[Block, Future]] = deque()
        try:
            with closing(_Writer(self, count)) as writer:
                for number, (block, reading) in enumerate(self._read_ahead(blocks), 1):
                    values = yield from result_of(reading, writer.fraction)
                    under_way.append((block, submit(values, block)))
                    while len(under_way) > (capacity - 1 if number < count else 0):
                        result = yield from result_of(under_way[0][1], writer.fraction)
                        yield from writer.put(under_way.popleft()[0], result)
        finally:
            for _, future in under_way:
                future.cancel()

    def _read_ahead(self, blocks: Iterable[Block]) -> Iterator[tuple[Block, Future]]:
        reader = ThreadPoolExecutor(1)
        ahead: deque[tuple[Block, Future]] = deque()
        try:
            for block in blocks:
                ahead.append((block, reader.submit(self.read, block.read)))
                if len(ahead) > 1:
                    yield ahead.popleft()
            yield from ahead
        finally:
            reader.shutdown(wait=False)


class _Writer:
    def __init__(self, pipeline: Pipeline, count: int) -> None:
        self._pipeline, self._count, self._given = pipeline, count, 0
        self._thread = ThreadPoolExecutor(1)
        self._latest: Future | None = None

    @property
    def fraction(self) -> float:
        return self._given / self._count

    def put(self, block: Block, result: np.ndarray) -> Work[None]:
        if self._latest:
            yield from result_of(self._latest, self.fraction)
        self._latest = self._thread.submit(self._pipeline.write, block.write, result)
        self._given += 1
        if self._pipeline.is_shown or self._given == self._count:
            yield from result_of(self._latest, self.fraction)
        yield Step(self.fraction, self._pipeline.is_shown, where=block.write)

    def close(self) -> None:
        self._thread.shutdown()
