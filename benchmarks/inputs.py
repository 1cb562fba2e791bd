"""Generated inputs of every shape, for timing."""

import numpy as np
import tifffile

from napari_denoise.synthetic.scenes import random_scene

SMALL, MANY, STACK, HUGE = "one 64x64", "small planes", "512x512 planes", "one huge plane"


def shapes(share=1.0):
    """The shape and axes of each input, with about that share of the full inputs' pixels."""

    def count(full):
        return max(round(full * share), 2)

    def side(full):
        return max(round(full * share**0.5), 64)

    return {
        SMALL: ((64, 64), "YX"),
        MANY: ((count(5000), 64, 64), "TYX"),
        STACK: ((count(100), 512, 512), "TYX"),
        HUGE: ((side(8192), side(8192)), "YX"),
        "hyperstack": ((10, 8, 2, side(300), side(400)), "TZCYX"),
        "RGB": ((side(3000), side(4000), 3), "YXS"),
    }


def specimen(shape, axes):
    rng = np.random.default_rng(11)
    scene = 2 + 20 * random_scene(rng, 512)
    rows, columns = (np.arange(shape[axes.index(letter)]) % 512 for letter in "YX")
    plane = scene[np.ix_(rows, columns)][(..., *[None] * axes.endswith("S"))]
    return rng.poisson(np.broadcast_to(plane, shape)).astype(np.uint8)


def saved(folder, shape, axes):
    path = folder / f"{'x'.join(map(str, shape))}.{axes}.tif"
    if not path.exists():
        tifffile.imwrite(path, specimen(shape, axes), imagej=True, metadata={"axes": axes})
    return path
