"""Reading TIFF: plain, ImageJ, OME, Micro-Manager and BigTIFF."""

import logging
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_denoise.errors import DenoiseError
from napari_denoise.io import units
from napari_denoise.io.arrays import Framewise, Mapped
from napari_denoise.io.image import POSITION, Image
from napari_denoise.io.palette import apply_palette

RECIPE_TAG = 65000
_RESOLUTION_UNITS = {2: "in", 3: "cm"}
_SMALL = 2**24
_HIGHEST_COMPRESSION = 10_000


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """tifffile logs an error for a cut-off file, and goes on with the planes it can find."""
    handler = BufferingHandler(1000)
    handler.setLevel(logging.ERROR)
    tifffile.logger().addHandler(handler)
    try:
        yield
    finally:
        tifffile.logger().removeHandler(handler)
    if handler.buffer:
        raise DenoiseError(f"it is damaged or cut short ({handler.buffer[0].getMessage()})")


def read(path: Path) -> list[Image]:
    with _refusing_damage(), tifffile.TiffFile(path) as file:
        images = [_read_series(path, file, number) for number in range(len(file.series))]
        is_plain = not file.is_ome
    # A stack written a plane at a time reads as one series for each.
    first = images[0]
    is_alike = all(
        (i.data.shape, i.data.dtype) == (first.data.shape, first.data.dtype) for i in images
    )
    if len(images) > 1 and is_alike and is_plain and first.axes in ("YX", "YXS"):
        shape = (len(images), *first.data.shape)
        data = Framewise(
            shape, first.data.dtype, len(first.axes), lambda at, window: images[at[0]].data[window]
        )
        return [replace(first, data=data, axes="?" + first.axes)]
    return images


def read_recipe(path: Path) -> str | None:
    with tifffile.TiffFile(path) as file:
        return file.pages.first.tags.valueof(RECIPE_TAG)


def _pixels(path: Path, series: tifffile.TiffPageSeries) -> Any:
    if series.dataoffset is not None and not series.is_multifile:
        dtype = series.dtype.newbyteorder(series.keyframe.parent.byteorder)
        return Mapped(path, series.dataoffset, series.shape, dtype)
    if series.keyframe.nbytes > max(_SMALL, _HIGHEST_COMPRESSION * path.stat().st_size):
        raise DenoiseError(
            f"its header claims planes of {series.keyframe.shape}, more than it can hold"
        )
    if series.nbytes < _SMALL:
        return series.asarray()
    import zarr

    store = series.aszarr(level=0)
    array = zarr.open_array(store, mode="r")
    weakref.finalize(array, store.close)
    return array


def _read_series(path: Path, file: tifffile.TiffFile, number: int) -> Image:
    series = file.series[number]
    page, data = series.keyframe, _pixels(path, series)
    letters = {letter: letter for letter in "TZCSYX"} | dict.fromkeys("RM", POSITION)
    axes = "".join(letters.get(letter, "?") for letter in series.axes)
    # In ImageJ's files the indices are the measurement, whatever the lookup table.
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not file.is_imagej:
        assert page.colormap is not None
        data = apply_palette(
            np.asarray(data), page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        )
        axes = axes.ljust(data.ndim, "S")
    elif "S" in axes and not _holds_colour(page, axes):
        axes = axes.replace("S", "?")
    parents = {each.parent for each in series if each} if series.is_multifile else set()
    files = tuple(Path(parent.filehandle.path) for parent in parents if parent)
    if not file.is_ome:
        return Image(data, axes, _tag_spacing(page, file.imagej_metadata or {}), files=files)
    described = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")
    pixels = described[number] if number < len(described) else ElementTree.Element("Pixels")
    names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
    spacing = _ome_spacing(pixels.attrib)
    return Image(data, axes, spacing, names if all(names) else (), suffix=".ome.tif", files=files)


def _holds_colour(page: tifffile.TiffPage, axes: str) -> bool:
    """Unless told otherwise, tifffile saves any three or four grey planes as planar RGB(A)."""
    is_plausible = axes.endswith("S") or (page.samplesperpixel == 3 and page.dtype == np.uint8)
    is_grey = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE)
    has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
    return has_alpha or (is_plausible and not is_grey and page.samplesperpixel <= 4)


def _ome_spacing(pixels: dict[str, str]) -> dict[str, tuple[float, str]]:
    keys = {axis: (f"PhysicalSize{axis}", "µm") for axis in "XYZ"} | {"T": ("TimeIncrement", "s")}
    return {
        axis: (float(pixels[key]), units.symbol(pixels.get(key + "Unit", unit)))
        for axis, (key, unit) in keys.items()
        if float(pixels.get(key, 0)) > 0
    }


def _tag_spacing(page: tifffile.TiffPage, imagej: dict[str, Any]) -> dict[str, tuple[float, str]]:
    spacing = {}
    unit = imagej.get("unit") or _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit"))
    for axis, resolution in zip("XY", page.resolution, strict=True):
        if resolution and (unit or resolution != 1):
            spacing[axis] = (1 / resolution, imagej.get(f"{axis.lower()}unit", unit))
    if "spacing" in imagej:
        spacing["Z"] = (imagej["spacing"], imagej.get("zunit", unit))
    if "finterval" in imagej:
        spacing["T"] = (imagej["finterval"], imagej.get("tunit", "s"))
    return {axis: (step, units.symbol(unit)) for axis, (step, unit) in spacing.items() if step}
