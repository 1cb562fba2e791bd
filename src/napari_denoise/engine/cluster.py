"""Blocks on dask.distributed workers.

This process reads and writes, and only pixels travel. So workers need no shared disk, and when
one dies, the scheduler still holds all that its blocks need.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from napari_denoise.engine.blocks import Block
from napari_denoise.engine.pipeline import Submit
from napari_denoise.engine.plan import Plan
from napari_denoise.errors import DenoiseError, optional
from napari_denoise.runtime.threads import thread_count


class DaskCluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._threads = max(sum(client.nthreads().values()), 1)

    def capacity(self) -> int:
        return 2 * self._threads + 2

    def start(self, plan: Plan) -> Submit:
        # A task, not scattered data, so that it can be made again after a worker's death.
        remote = self._client.submit(partial(_same, plan), pure=False)
        executor = self._client.get_executor(pure=False)
        return lambda values, block: executor.submit(partial(_denoise, values, block), remote)


def _same(plan: Plan) -> Plan:
    return plan


def _denoise(values: np.ndarray, block: Block, plan: Plan) -> np.ndarray:
    return plan(values, block)


@contextmanager
def connect(scheduler: str | None, workers: int | None) -> Iterator[DaskCluster | None]:
    """To that scheduler, or to that many new local workers, or to the active client if any."""
    if not scheduler and not workers:
        client = None
        with suppress(KeyError, ValueError):
            client = sys.modules["distributed"].default_client()
        yield client and DaskCluster(client)
        return
    distributed = optional("distributed", "cluster")
    try:
        if scheduler:
            client = distributed.Client(scheduler, timeout=10)
        else:
            assert workers
            cores = {"OMP_NUM_THREADS": str(max(thread_count() // workers, 1))}
            options = {"host": "127.0.0.1", "dashboard_address": None, "env": cores}
            client = distributed.Client(n_workers=workers, threads_per_worker=1, **options)
    except (OSError, ValueError) as error:
        raise DenoiseError(f"Cannot reach the dask scheduler: {error}") from error
    with client:
        yield DaskCluster(client)
