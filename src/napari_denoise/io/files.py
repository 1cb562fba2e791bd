"""Reading and writing images by file name."""

from pathlib import Path
from typing import Any

from napari_denoise.errors import DenoiseError
from napari_denoise.io.image import Image
from napari_denoise.io.png import check_png, read_png, write_png
from napari_denoise.io.tiff import read_tiff, write_tiff

READERS = {".tif": read_tiff, ".tiff": read_tiff, ".png": read_png}


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in READERS:
        raise DenoiseError(f"{path} is not of a supported format: {', '.join(READERS)}.")
    return path.suffix.lower()


def is_png(path: Path) -> bool:
    return _suffix(path) == ".png"


def read_images(path: Path) -> list[Image]:
    """Every image in the file."""
    reader = READERS[_suffix(path)]
    try:
        return reader(path)
    except Exception as error:  # a damaged file can make a decoder raise anything
        raise DenoiseError(f"Cannot read {path}: {error}.") from error


def check_writable(path: Path, image: Image) -> None:
    """Refuse, before any work, a format that cannot hold the image."""
    if is_png(path):
        check_png(image)


def write_image(path: Path, image: Image, record: dict[str, Any]) -> None:
    """The file appears whole or not at all."""
    partial = path.with_name(path.name + ".partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_png(path):
            write_png(partial, image)
        else:
            write_tiff(partial, image, record, image.is_ome or ".ome." in path.name.lower())
        partial.replace(path)
    except OSError as error:
        raise DenoiseError(f"Cannot write {path}: {error}.") from error
    finally:
        if partial.exists():
            partial.unlink()
