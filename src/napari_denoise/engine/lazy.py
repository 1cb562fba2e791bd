"""A plan as a dask graph."""

from typing import Any

import dask.array as da
import numpy as np
from dask import delayed

from napari_denoise.engine.blocks import Block, Grid
from napari_denoise.engine.plan import Plan


def _denoise_block(values: np.ndarray, work: tuple[Plan, Grid], block_id: Any = None) -> np.ndarray:
    plan, grid = work
    return plan(values, Block.of([spans[n] for spans, n in zip(grid.spans, block_id, strict=True)]))


def denoise_lazily(array: da.Array, plan: Plan, grid: Grid) -> da.Array:
    chunks = tuple(
        tuple(span.write.stop - span.write.start for span in each) for each in grid.spans
    )
    margins = {
        axis: spans[1].write.start - spans[1].read.start if len(spans) > 1 else 0
        for axis, spans in enumerate(grid.spans)
    }
    blocks = da.overlap.overlap(array.rechunk(chunks), margins, "none", allow_rechunk=False)
    # As one task of its own, the plan travels to each worker once.
    work = delayed((plan, grid), traverse=False, pure=False)
    return blocks.map_blocks(
        _denoise_block, work, chunks=chunks, meta=np.empty((0,) * array.ndim, plan.result_dtype)
    )
