"""Memory and time from file to file. It needs 13 GB of temporary disk, and a Unix."""

import tempfile
from pathlib import Path

import numpy as np
import tifffile
import zarr
from datasets import real_cases, run_parts, timed
from interfaces import as_command

import napari_denoise as nd


def memory(data):
    """With the cheapest method there is: two iterations of total variation."""
    plane = np.random.default_rng(0).poisson(100, (2048, 2048)).astype(np.uint16)
    for planes in (48, 480):
        with tempfile.TemporaryDirectory() as name:
            source = Path(name) / "in.zarr"
            array = zarr.create_array(
                source,
                shape=(planes, 2048, 2048),
                chunks=(1, 1024, 1024),
                dtype="u2",
                compressors=None,
            )
            for number in range(planes):
                array[number] = plane
            seconds, peak = as_command("tv", source, "--iterations", "2", suffix=".ome.zarr")
            print(f"{array.nbytes / 1e9:.1f} GB | peak {peak:.0f} MB | {seconds:.0f} s")


def overhead(data):
    stack = np.array([case.noisy for case in real_cases(data, "fmd")][:4] * 12)
    nd.denoise(stack[:4], axes="TYX")
    in_memory = timed(nd.denoise, stack, axes="TYX")[1]
    with tempfile.TemporaryDirectory() as name:
        tifffile.imwrite(Path(name) / "in.tif", stack, imagej=True, metadata={"axes": "TYX"})
        for output in ("out.tif", "out.ome.zarr"):
            seconds = timed(nd.denoise_files, Path(name) / "in.tif", Path(name) / output)[1]
            print(f"auto to {output} | {seconds / in_memory:.2f} times in memory")


if __name__ == "__main__":
    run_parts(__doc__, memory, overhead)
