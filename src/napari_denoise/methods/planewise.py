"""Kernels from functions that denoise one plane of white noise."""

from collections.abc import Callable
from functools import partial

import numpy as np

from napari_denoise.contract import Kernel, slice_by_slice
from napari_denoise.methods.gaussian import Stabilised
from napari_denoise.noise.model import equivalent_white_std
from napari_denoise.runtime.threads import in_parallel
from napari_denoise.work import Work


def planewise_kernel(
    denoise: Callable[[np.ndarray, float], np.ndarray],
    channel: Stabilised,
    margin: int,
    alignment: int = 1,
) -> Kernel:
    """`denoise(plane, sigma)` on all cores, in tiles small enough to cancel between.

    Parameters
    ----------
    denoise
        From a float32 plane and the standard deviation of its white noise, to the result.
    channel
        As given to `stable_kernel`.
    margin, alignment
        As for `Kernel`.
    """
    levels = equivalent_white_std(channel.power)

    def run(tiles: np.ndarray) -> Work[np.ndarray]:
        tasks = [
            partial(denoise, plane, float(sigma))
            for tile in tiles
            for plane, sigma in zip(tile, levels, strict=True)
        ]
        planes = yield from in_parallel(tasks)
        return np.reshape(planes, tiles.shape)

    return Kernel(slice_by_slice(run), margin, alignment, tile=max(512, 6 * margin))
