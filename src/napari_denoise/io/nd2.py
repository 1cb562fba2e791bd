"""Nikon ND2."""

from pathlib import Path

import numpy as np

from napari_denoise.errors import optional
from napari_denoise.io.arrays import Framewise, whole_frames
from napari_denoise.io.image import POSITION, Image


def read(path: Path) -> list[Image]:
    file = optional("nd2", "microscopy").ND2File(path)
    sizes = dict(file.sizes)
    frame = [size for name, size in sizes.items() if name in "CYXS"]
    loops = file.shape[: -len(frame)]

    def read_frame(at: tuple[int, ...]) -> np.ndarray:
        return np.array(
            file.read_frame(int(np.ravel_multi_index(at, loops)) if loops else 0)
        ).reshape(frame)

    data = Framewise(file.shape, file.dtype, len(frame), whole_frames(read_frame), file.close)
    channels = file.metadata.channels or []
    is_calibrated = channels[0].volume.axesCalibrated if channels else (False,) * 3
    steps = zip("XYZ", file.voxel_size(), is_calibrated, strict=True)
    spacing = {axis: (float(step), "µm") for axis, step, is_known in steps if is_known}
    for loop in file.experiment:
        if loop.type == "TimeLoop" and (
            period := loop.parameters.periodMs or loop.parameters.periodDiff.avg
        ):
            spacing["T"] = (float(period), "ms")
    axes = "".join(name if name in "TZCYXS" + POSITION else "?" for name in sizes)
    return [
        Image(data, axes, spacing, tuple(each.channel.name for each in channels), suffix=".ome.tif")
    ]
