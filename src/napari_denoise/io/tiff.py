"""TIFF files: plain, ImageJ and OME."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from napari_denoise.errors import DenoiseError
from napari_denoise.io.image import Image, apply_palette

_RESOLUTION_UNITS = {2: "inch", 3: "cm"}
_OME_UNITS = {"um": "µm", "micron": "µm", "\\u00B5m": "µm", "inch": "in", "sec": "s"}
_ASCII_UNITS = {"µm": "um", "Å": "Angstrom", "µs": "us"}
RECORD_KEY = "napari_denoise"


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


def read_tiff(path: Path) -> list[Image]:
    """Every series in the file."""
    with _refusing_damage(), tifffile.TiffFile(path) as file:
        images = [_read_series(file, number) for number in range(len(file.series))]
    # A stack written a plane at a time reads as one series for each.
    first = images[0]
    alike = all(
        (i.data.shape, i.data.dtype) == (first.data.shape, first.data.dtype) for i in images
    )
    if len(images) > 1 and alike and not first.is_ome and first.axes in ("YX", "YXS"):
        return [Image(np.array([each.data for each in images]), "?" + first.axes, first.spacing)]
    return images


def _read_series(file: tifffile.TiffFile, number: int) -> Image:
    series = file.series[number]
    page, data = series.keyframe, series.asarray()
    axes = "".join(letter if letter in "TZCSYX" else "?" for letter in series.axes)
    # In ImageJ's files the indices are the measurement, whatever the lookup table.
    if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not file.is_imagej:
        assert page.colormap is not None
        data = apply_palette(data, page.colormap.T >> (8 if page.colormap.max() > 255 else 0))
        axes = axes.ljust(data.ndim, "S")
    elif "S" in axes and not _holds_colour(page, axes):
        axes = axes.replace("S", "?")
    if file.is_ome:
        assert file.ome_metadata
        pixels = ElementTree.fromstring(file.ome_metadata).findall("{*}Image/{*}Pixels")[number]
        names = tuple(channel.get("Name", "") for channel in pixels.findall("{*}Channel"))
        return Image(data, axes, _ome_spacing(pixels.attrib), names if all(names) else (), True)
    return Image(data, axes, _tag_spacing(page, file.imagej_metadata or {}))


def _holds_colour(page: tifffile.TiffPage, axes: str) -> bool:
    """Unless told otherwise, tifffile saves any three or four grey planes as planar RGB(A)."""
    is_plausible = axes.endswith("S") or (page.samplesperpixel == 3 and page.dtype == np.uint8)
    is_grey = page.photometric in (tifffile.PHOTOMETRIC.MINISBLACK, tifffile.PHOTOMETRIC.MINISWHITE)
    has_alpha = page.samplesperpixel == 2 and any(page.extrasamples)
    return has_alpha or (is_plausible and not is_grey and page.samplesperpixel <= 4)


def _ome_spacing(pixels: dict[str, str]) -> dict[str, tuple[float, str]]:
    keys = {axis: (f"PhysicalSize{axis}", "µm") for axis in "XYZ"} | {"T": ("TimeIncrement", "s")}
    return {
        axis: (float(pixels[key]), pixels.get(key + "Unit", unit))
        for axis, (key, unit) in keys.items()
        if key in pixels
    }


def _tag_spacing(page: tifffile.TiffPage, imagej: dict[str, Any]) -> dict[str, tuple[float, str]]:
    spacing = {}
    if unit := imagej.get("unit") or _RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit")):
        for axis, resolution in zip("XY", page.resolution, strict=True):
            if resolution:
                spacing[axis] = (1 / resolution, imagej.get(f"{axis.lower()}unit", unit))
    if "spacing" in imagej:
        spacing["Z"] = (imagej["spacing"], imagej.get("zunit", unit or "pixel"))
    if "finterval" in imagej:
        spacing["T"] = (imagej["finterval"], imagej.get("tunit", "sec"))
    return spacing


def write_tiff(path: Path, image: Image, record: dict[str, Any], as_ome: bool) -> None:
    """In the format that keeps the most: OME if asked, else ImageJ where that can hold it."""
    data, axes = image.data, image.axes
    is_colour = "S" in axes and data.shape[axes.index("S")] >= 3
    options: dict[str, Any] = {"photometric": "rgb" if is_colour else "minisblack"}
    if axes.endswith(("YXS", "SYX")) and data.shape[axes.index("S")] > 1:
        options["planarconfig"] = "contig" if axes.endswith("S") else "separate"
    text = json.dumps(record)
    is_hyperstack = axes == "".join(letter for letter in "TZCYXS" if letter in axes)
    fits_imagej = data.dtype.char in ("B" if "S" in axes else "BHf") and data.nbytes < 2**32
    fits_ome = len(set(axes)) == len(axes) and "I" not in axes and data.dtype.char not in "lLqQe"
    fits_ome &= axes.endswith(("YX", "YXS"))

    if is_hyperstack and fits_imagej and not as_ome:
        options |= _imagej_options(image, text)
    elif fits_ome and (as_ome or image.spacing):
        options |= _ome_options(image, text)
    else:
        metadata = {"axes": axes, "spacing": image.spacing, RECORD_KEY: record}
        options |= {"ome": False, "metadata": metadata}
    tifffile.imwrite(path, data, **options)


def _imagej_options(image: Image, record: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": image.axes, "Info": record}
    for axis, (step, unit) in image.spacing.items():
        metadata[f"{axis.lower()}unit".removeprefix("x")] = _ASCII_UNITS.get(unit, unit)
        if axis in "ZT":
            metadata["spacing" if axis == "Z" else "finterval"] = step
    resolution = tuple(1 / image.spacing.get(axis, (1, ""))[0] for axis in "XY")
    return {"imagej": True, "resolution": resolution, "metadata": metadata}


def _ome_options(image: Image, record: str) -> dict[str, Any]:
    metadata: dict[str, Any] = {"axes": image.axes, "Description": record}
    for axis, (step, unit) in image.spacing.items():
        key = "TimeIncrement" if axis == "T" else f"PhysicalSize{axis}"
        metadata |= {key: step, key + "Unit": _OME_UNITS.get(unit, unit)}
    if image.channel_names:
        metadata["Channel"] = {"Name": list(image.channel_names)}
    return {"ome": True, "metadata": metadata}
