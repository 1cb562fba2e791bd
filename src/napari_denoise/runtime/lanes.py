"""Whole pieces of work side by side, each on a few cores of its own.

That scales better than giving each in turn all the cores, since no step of it stays serial.
"""

import os
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np

from napari_denoise.runtime.threads import confine_thread, thread_count
from napari_denoise.work import Step, Work, finish

T = TypeVar("T")

_MOST_LANES = 8
"""Each holds a block's working memory."""


def _cores_each() -> int:
    return -(-thread_count() // _MOST_LANES)


def lane_count() -> int:
    return thread_count() // _cores_each()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # Once it has freed this much at once, glibc reuses such memory instead of faulting it in anew.
    np.empty(32_000_000, np.uint8)
    return ThreadPoolExecutor(lane_count(), "napari-denoise-lane", confine_thread, (_cores_each(),))


def in_lane(work: Work[T], cancelled: threading.Event) -> Future[T]:
    """Once `cancelled` is set, the work ends at its next step."""

    def check(step: Step) -> None:
        if cancelled.is_set():
            work.close()
            raise CancelledError

    return _pool(os.getpid()).submit(finish, work, check)
