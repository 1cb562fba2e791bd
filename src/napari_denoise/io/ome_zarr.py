"""OME-Zarr: versions 0.4 and 0.5 are read, and 0.4, which more programs open, is written."""

import json
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from napari_denoise.errors import DenoiseError
from napari_denoise.io import units
from napari_denoise.io.arrays import View
from napari_denoise.io.image import Arrangement, Image
from napari_denoise.io.output import Output

_RECIPE_KEY = "napari_denoise"
_COMPRESSOR: Any = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1}
_CHUNK = 1024
_COARSEST = 256
_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}


def _metadata(group: zarr.Group) -> Any:
    return group.attrs.get("ome", group.attrs)


def _image_groups(group: zarr.Group) -> Iterator[zarr.Group]:
    """The image itself, or each field of a plate, or each series of a converted file."""
    if "multiscales" in _metadata(group):
        yield group
        return
    for _, child in sorted(group.groups(), key=lambda item: (len(item[0]), item[0])):
        yield from _image_groups(child)


def read(path: Path) -> list[Image]:
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return [Image(root, "?" * root.ndim, suffix=".ome.zarr")]
    if images := [_read_image(group) for group in _image_groups(root)]:
        return images
    raise DenoiseError("it has no OME multiscales; give the path of one array inside it")


def read_levels(path: Path) -> list[Any]:
    group = zarr.open_group(path, mode="r")
    return [group[each["path"]] for each in _metadata(group)["multiscales"][0]["datasets"]]


def read_recipe(path: Path) -> str | None:
    recipe = zarr.open(path, mode="r").attrs.get(_RECIPE_KEY)
    return json.dumps(recipe) if recipe else None


def _read_image(group: zarr.Group) -> Image:
    metadata = _metadata(group)
    multiscale = metadata["multiscales"][0]
    finest, described = multiscale["datasets"][0], multiscale["axes"]
    by_type = {"time": "T", "channel": "C"}
    names = [axis["name"].upper() for axis in described]
    axes = [
        by_type.get(axis.get("type"), name if name in _TYPES else "?")
        for axis, name in zip(described, names, strict=True)
    ]
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for owner in (finest, multiscale):
        for transform in owner.get("coordinateTransformations", []):
            factor = transform.get("scale", 1)
            scale, shift = scale * factor, shift * factor + transform.get("translation", 0)
    located = [(n, letter) for n, letter in enumerate(axes) if letter in "TZYX"]
    labels = tuple(each.get("label", "") for each in metadata.get("omero", {}).get("channels", []))
    return Image(
        group[finest["path"]],
        "".join(axes),
        {
            letter: (float(scale[n]), units.symbol(described[n].get("unit")))
            for n, letter in located
        },
        labels if all(labels) else (),
        origin={letter: float(shift[n]) for n, letter in located},
        suffix=".ome.zarr",
    )


def _halved(values: np.ndarray) -> np.ndarray:
    even = values[..., : values.shape[-2] // 2 * 2, : values.shape[-1] // 2 * 2]
    rows = even[..., ::2, :].astype(np.result_type(values.dtype, np.float32)) + even[..., 1::2, :]
    mean = (rows[..., ::2] + rows[..., 1::2]) / 4
    return mean if values.dtype.kind == "f" else np.rint(mean)


class Writer(Output):
    holds_recipe = True

    def __init__(self, path: Path, image: Image, dtype: np.dtype) -> None:
        super().__init__(path, image, dtype)
        self._arrangement = Arrangement.of(image, "TCZYX", "OME-Zarr")
        self._shapes = [self._arrangement.shape]
        while max(self._shapes[-1][-2:]) >= _COARSEST and min(self._shapes[-1][-2:]) > 1:
            *leading, height, width = self._shapes[-1]
            self._shapes.append((*leading, height // 2, width // 2))

    def create(self) -> None:
        group = zarr.create_group(self.partial, zarr_format=2)
        for level, shape in enumerate(self._shapes):
            group.create_array(
                str(level),
                shape=shape,
                dtype=self.dtype,
                chunks=(1,) * (len(shape) - 2) + tuple(min(side, _CHUNK) for side in shape[-2:]),
                chunk_key_encoding={"name": "v2", "separator": "/"},
                compressors=_COMPRESSOR,
            )

    def _level(self, level: int) -> zarr.Array:
        return zarr.open_array(self.partial / str(level), mode="r+")

    def open(self) -> View:
        return self._arrangement.view(self._level(0))

    def complete(self, recipe: str | None) -> Path:
        for level in range(1, len(self._shapes)):
            finer, coarser = self._level(level - 1), self._level(level)
            # Several planes at once, which zarr reads and writes in parallel.
            steps = [1] * (coarser.ndim - 2) + [_CHUNK, _CHUNK]
            if coarser.ndim > 2:
                longest = int(np.argmax(coarser.shape[:-2]))
                steps[longest] = max(1, 2**20 // int(np.prod(coarser.chunks)))
            for corner in product(
                *(range(0, n, step) for n, step in zip(coarser.shape, steps, strict=True))
            ):
                index = [slice(at, at + step) for at, step in zip(corner, steps, strict=True)]
                doubled = [slice(2 * span.start, 2 * span.stop) for span in index[-2:]]
                coarser[tuple(index)] = _halved(np.asarray(finer[(*index[:-2], *doubled)]))
        # Last, so that until now no program takes the folder for an image.
        attributes = self._attributes() | ({_RECIPE_KEY: json.loads(recipe)} if recipe else {})
        zarr.open_group(self.partial, mode="r+").attrs.update(attributes)
        return self.partial

    def _attributes(self) -> dict[str, Any]:
        image, letters = self.image, self._arrangement.axes
        spacing = [image.spacing.get(letter, (1, units.UNKNOWN)) for letter in letters]
        axes = [
            {"name": letter.lower(), "type": _TYPES[letter]}
            | ({} if unit == units.UNKNOWN else {"unit": units.long_name(unit)})
            for letter, (_, unit) in zip(letters, spacing, strict=True)
        ]
        steps = np.array([step for step, _ in spacing], float)
        origin = np.array([image.origin.get(letter, 0) for letter in letters])
        datasets = []
        for level in range(len(self._shapes)):
            scale = steps * [2**level if letter in "YX" else 1 for letter in letters]
            transforms = [
                {"type": "scale", "scale": scale.tolist()},
                {"type": "translation", "translation": (origin + (scale - steps) / 2).tolist()},
            ]
            datasets.append({"path": str(level), "coordinateTransformations": transforms})
        attributes: dict[str, Any] = {
            "multiscales": [{"version": "0.4", "axes": axes, "datasets": datasets}]
        }
        if image.channel_names:
            coarsest = self._level(len(self._shapes) - 1)
            first = [slice(None) if letter in "CYX" else 0 for letter in letters]
            planes = np.nan_to_num(coarsest[tuple(first)]).reshape(-1, *coarsest.shape[-2:])
            channels = []
            for name, plane in zip(image.channel_names, planes, strict=False):
                low, high = float(plane.min()), float(plane.max())
                window = {"min": low, "max": high, "start": low, "end": high}
                channels.append({"label": name, "color": "FFFFFF", "window": window})
            attributes["omero"] = {"channels": channels}
        return attributes
