"""Run one method on files in turn, and print each time: `INTERFACE METHOD FILE...`.

A file's last suffix but one gives its axes. Nothing of the product is loaded before the first.
"""

import sys
import time
from pathlib import Path

import tifffile


def python(method):
    def prepare(image, axes):
        def run():
            import napari_denoise as nd

            nd.denoise(image, method, axes=axes)

        return run

    return prepare


def kernel(method):
    """The method alone on all cores, on blocks that are cut and scaled already."""
    from threading import Event

    import numpy as np

    from napari_denoise.engine.job import Job
    from napari_denoise.engine.settings import Settings
    from napari_denoise.methods import resolve
    from napari_denoise.runtime.blas import with_serial_blas
    from napari_denoise.runtime.lanes import in_lane, lane_count
    from napari_denoise.work import finish

    def prepare(image, axes):
        job = Job(image, resolve(method), axes, Settings())
        finish(job.prepare())
        denoiser = next(iter(job.plan.denoisers.values()))
        tiles = [job.plan.layout.to_planes(image[block.read]) for block in job.plan.grid().blocks()]
        tiles = [((each - denoiser.offset) / denoiser.scale).astype(np.float32) for each in tiles]
        learn, run = denoiser.kernel.learn, denoiser.kernel.run

        def run_all():
            if learn:
                yield from learn(tiles[0][:1])
            if len(tiles) < 2 * lane_count() or denoiser.kernel.fits_each_tile:
                return [finish(run(each)) for each in tiles]
            return [lane.result() for lane in [in_lane(later(each), Event()) for each in tiles]]

        def later(tiles):
            return (yield from run(tiles))

        return lambda: finish(with_serial_blas(run_all()))

    return prepare


def widget(method):
    """From the press of Run until the panel is free again, in an open window."""
    from session import Session

    session = Session()

    def prepare(image, axes):
        session.show(image, axes)
        return lambda: session.run(method)

    return prepare


if __name__ == "__main__":
    interface, method, *paths = sys.argv[1:]
    prepare = {"python": python, "kernel": kernel, "widget": widget}[interface](method)
    for path in map(Path, paths):
        run = prepare(tifffile.imread(path), path.suffixes[-2][1:])
        began = time.perf_counter()
        run()
        print(time.perf_counter() - began, flush=True)
        del run
