"""One thread pool for every kernel that releases the GIL.

numba's own `parallel=True` aborts the process when two threads use it at once, as napari and
a worker would.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from napari_denoise.work import Step, Work, finish

T = TypeVar("T")


@cache
def thread_count() -> int:
    """OMP_NUM_THREADS, which torch obeys too, or else the cores this process may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or cores or 1)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(thread_count(), "napari-denoise")


def in_parallel(tasks: Sequence[Callable[[], T]]) -> Work[list[T]]:
    """Run the tasks on all cores. Steps come ten times a second, even while one compiles."""
    futures = [_pool(os.getpid()).submit(task) for task in tasks]
    try:
        while pending := wait(futures, 0.1).not_done:
            yield Step(1 - len(pending) / len(futures))
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


def map_in_parallel(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """For tasks too brief to need progress."""
    return [tasks[0]()] if len(tasks) == 1 else finish(in_parallel(tasks))


def result_of(future: Future[T], fraction: float) -> Work[T]:
    while wait([future], 0.1).not_done:
        yield Step(fraction)
    return future.result()
