"""Which module reads and writes which file. Each is imported only when it is needed."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from napari_denoise.errors import DenoiseError
from napari_denoise.io.dicom import dicom_files, is_dicom
from napari_denoise.io.image import Image
from napari_denoise.io.output import Output

_READERS = {
    **dict.fromkeys((".ome.tif", ".ome.tiff", ".ome.btf", ".tif", ".tiff", ".btf"), "tiff_reader"),
    **dict.fromkeys((".ome.zarr", ".zarr"), "ome_zarr"),
    **dict.fromkeys((".png", ".jpg", ".jpeg"), "pictures"),
    **dict.fromkeys((".nii.gz", ".nii"), "nifti"),
    **dict.fromkeys((".mrc", ".mrcs", ".map", ".rec"), "mrc"),
    ".dcm": "dicom",
    ".czi": "czi",
    ".nd2": "nd2",
}
FORMATS = ("tif", "ome.tif", "ome.zarr", "nii", "nii.gz", "mrc", "png")
WRITERS = {
    **dict.fromkeys((".ome.tif", ".ome.tiff", ".tif", ".tiff"), "tiff_writer"),
    **dict.fromkeys((".ome.zarr", ".zarr"), "ome_zarr"),
    **dict.fromkeys((".nii.gz", ".nii"), "nifti"),
    **dict.fromkeys((".mrc", ".map"), "mrc"),
    ".png": "pictures",
}


def _module(name: str) -> Any:
    return import_module(f"napari_denoise.io.{name}")


def image_suffix(path: Path) -> str:
    """Such as ".ome.tif", or "" if the name is no image's."""
    return next((suffix for suffix in _READERS if path.name.lower().endswith(suffix)), "")


def image_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(image_suffix(path))]


def reader_name(path: Path) -> str | None:
    """DICOM files often have no suffix, and a series is a folder of them."""
    if suffix := image_suffix(path):
        return _READERS[suffix]
    if not path.is_dir():
        return "dicom" if is_dicom(path) else None
    if any((path / name).exists() for name in (".zgroup", ".zarray", "zarr.json")):
        return "ome_zarr"
    return "dicom" if dicom_files(path) else None


def read_images(path: Path) -> list[Image]:
    """Every series, scene and position in the file. Large pixels stay on disk."""
    try:
        if path.stat().st_size == 0 and path.is_file():
            raise DenoiseError("it is empty")
        if not (name := reader_name(path)):
            raise DenoiseError(f"it is not of a supported format ({', '.join(_READERS)})")
        return [each for image in _module(name).read(path) for each in image.positions()]
    except Exception as error:  # a damaged file can make a decoder raise anything
        cause = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise DenoiseError(f"Cannot read {path}: {cause}.") from error


def writer_for(path: Path, image: Image, dtype: np.dtype) -> Output:
    if image_suffix(path) not in WRITERS:
        raise DenoiseError(
            f"{path} is not of a supported format for writing: {', '.join(WRITERS)}."
        )
    return _module(WRITERS[image_suffix(path)]).Writer(path, image, dtype)


def sidecar(path: Path) -> Path:
    """Where the recipe goes if the format has no place for it."""
    return path.with_name(path.name + ".recipe.json")


def read_recipe_text(path: Path) -> str | bytes:
    """From a JSON file, or from a result."""
    name = _READERS.get(image_suffix(path))
    try:
        if name in ("tiff_reader", "ome_zarr"):
            text = _module(name).read_recipe(path)
        else:
            text = (sidecar(path) if name else path).read_bytes()
    except (OSError, ValueError) as error:
        raise DenoiseError(f"Cannot read a recipe ({error}).") from error
    if not text:
        raise DenoiseError("It holds no recipe.")
    return text
