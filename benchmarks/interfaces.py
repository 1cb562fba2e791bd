"""Every method through Python, the command line and the widget, on inputs nobody tuned to.

Each figure comes from a process of its own, which runs the job twice: cold, with its imports and
with numba's cache on disk, and warm. It needs a display and a Unix.

    python benchmarks/interfaces.py [METHOD ...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np
import tifffile

FULL = {
    "one 64x64": ((64, 64), "YX"),
    "5000 of 64x64": ((5000, 64, 64), "TYX"),
    "100 of 512x512": ((100, 512, 512), "TYX"),
    "8192x8192": ((8192, 8192), "YX"),
    "hyperstack": ((4, 6, 2, 200, 300), "TZCYX"),
    "RGB": ((1000, 1500, 3), "YXS"),
}
REDUCED = {"one 64x64": ((64, 64), "YX"), "4 of 256x256": ((4, 256, 256), "TYX")}
TINY = {"one 64x64": ((64, 64), "YX")}
CASES = {"auto": FULL, "bm3d": FULL, "dip": TINY, "bm3d-reference": TINY}


def specimen(shape, axes):
    from napari_denoise.synthetic.scenes import random_scene

    rng = np.random.default_rng(11)
    scene = 2 + 20 * random_scene(rng, 512)
    rows, columns = (np.arange(shape[axes.index(letter)]) % 512 for letter in "YX")
    plane = scene[np.ix_(rows, columns)][(..., *[None] * axes.endswith("S"))]
    return rng.poisson(np.broadcast_to(plane, shape)).astype(np.uint8)


def through_python(path, axes, method):
    import napari_denoise as nd

    image = tifffile.imread(path)
    return lambda: nd.denoise(image, method, axes=axes)


def through_command(path, axes, method):
    def run():
        from napari_denoise.cli import main

        with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            assert not main(["run", path, "-o", path + ".tif", "--overwrite", "--method", method])

    return run


def through_widget(path, axes, method):
    from viewer import Session

    session = Session(tifffile.imread(path))
    session.open()
    session.panel.axes.value = axes
    return lambda: session.run(method)


INTERFACES = {"python": through_python, "command": through_command, "widget": through_widget}


def measure(interface, *job):
    run, times = INTERFACES[interface](*job), []
    for _ in range(2):
        began = time.perf_counter()
        run()
        times.append(time.perf_counter() - began)
    print(json.dumps(times))


def main(methods):
    from napari_denoise import METHODS

    print("method | input | " + " | ".join(f"{name}: cold, warm, peak" for name in INTERFACES))
    for method in methods or METHODS:
        for name, (shape, axes) in CASES.get(method, REDUCED).items():
            with tempfile.TemporaryDirectory() as folder:
                path, cells = Path(folder) / "in.tif", []
                tifffile.imwrite(path, specimen(shape, axes), imagej=True, metadata={"axes": axes})
                for interface in INTERFACES:
                    command = [sys.executable, __file__, "--measure", interface, path, axes, method]
                    child = subprocess.Popen(command, stdout=subprocess.PIPE)
                    cold, warm = json.loads(child.stdout.read())
                    peak = os.wait4(child.pid, 0)[2].ru_maxrss / 1e6
                    cells.append(f"{cold:.2f} s, {warm:.2f} s, {peak:.2f} GB")
            print(method, name, *cells, sep=" | ", flush=True)


if __name__ == "__main__":
    measure(*sys.argv[2:]) if sys.argv[1:2] == ["--measure"] else main(sys.argv[1:])
