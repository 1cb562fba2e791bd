"""numpy's BLAS threads spin for a tenth of a second after a product, on cores that we need."""

import threading
from contextlib import ExitStack
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from napari_denoise.work import Work

T = TypeVar("T")

_lock = threading.RLock()
_limit = ExitStack()
_holders: set[object] = set()


@cache
def _libraries() -> ThreadpoolController:
    # An OpenMP build would pass the limit on to torch, and shares its threads anyway.
    return ThreadpoolController().select(threading_layer="pthreads")


def with_serial_blas(work: Work[T]) -> Work[T]:
    """The limit is the whole process's, so it ends with the last work that holds it."""
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1))
        _holders.add(work)
    try:
        return (yield from work)
    finally:
        with _lock:
            _holders.remove(work)
            if not _holders:
                _limit.close()
