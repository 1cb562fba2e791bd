"""Zeiss CZI, through Zeiss's own library. Each scene is an image."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_denoise.errors import optional
from napari_denoise.io.arrays import Framewise, Index
from napari_denoise.io.image import Image


def _listed(entry: Any) -> list[Any]:
    """The library's metadata holds one entry, several, or none, each in its own way."""
    return entry if isinstance(entry, list) else [entry] if entry else []


def _find(tree: Any, path: str) -> Any:
    for name in path.split("/"):
        tree = (tree or {}).get(name)
    return tree


def read(path: Path) -> list[Image]:
    file = optional("pylibCZIrw.czi", "microscopy").CziReader(str(path))
    metadata = _find(file.metadata, "ImageDocument/Metadata")
    spacing = {
        each["@Id"]: (float(each["Value"]) * 1e6, "µm")
        for each in _listed(_find(metadata, "Scaling/Items/Distance"))
        if each["@Id"] in "XYZ" and float(each.get("Value") or 0) > 0
    }
    dimensions = _find(metadata, "Information/Image/Dimensions")
    if interval := float(_find(dimensions, "T/Positions/Interval/Increment") or 0):
        spacing["T"] = (interval, "s")
    names = tuple(each.get("@Name", "") for each in _listed(_find(dimensions, "Channels/Channel")))
    scenes = file.scenes_bounding_rectangle or {None: file.total_bounding_rectangle}
    return [
        Image(*_scene(file, scene, area), spacing, names if all(names) else (), suffix=".ome.tif")
        for scene, area in scenes.items()
    ]


def _scene(file: Any, scene: int | None, area: Any) -> tuple[Framewise, str]:
    ranges = {
        name: range(*limits)
        for name, limits in file.total_bounding_box.items()
        if name not in "XY" and limits[1] - limits[0] > 1
    }

    def read_frame(at: tuple[int, ...], window: Index) -> np.ndarray:
        rows, columns = window[:2]
        plane = {name: span[n] for (name, span), n in zip(ranges.items(), at, strict=True)}
        corner = area.x + columns.start, area.y + rows.start
        size = columns.stop - columns.start, rows.stop - rows.start
        blue_first = file.read(roi=(*corner, *size), plane=plane, scene=scene)
        return blue_first[..., ::-1][..., window[2] if len(window) > 2 else 0]

    first = {name: span[0] for name, span in ranges.items()}
    probes = [
        file.read(roi=(area.x, area.y, 1, 1), plane=first | {"C": channel}, scene=scene)
        for channel in file.pixel_types
    ]
    plane = (area.h, area.w, *[3] * (prod(probes[0].shape) == 3))
    axes = "".join(name if name in "TZC" else "?" for name in ranges) + "YXS"[: len(plane)]
    shape = (*map(len, ranges.values()), *plane)
    return Framewise(shape, np.result_type(*probes), len(plane), read_frame), axes
