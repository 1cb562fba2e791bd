"""PNG files. imagecodecs does the pixels, because Pillow cuts 16-bit colour to 8 bits."""

from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image as Pillow

from napari_denoise.errors import DenoiseError
from napari_denoise.io.image import Image, apply_palette


def read_png(path: Path) -> list[Image]:
    with Pillow.open(path, formats=["PNG"]) as file:
        if getattr(file, "n_frames", 1) > 1:
            raise DenoiseError("it is an animation; save it as a TIFF stack")
        if file.mode == "P":
            data = apply_palette(np.asarray(file), np.reshape(file.getpalette() or [], (-1, 3)))
            if file.has_transparency_data:
                data = np.dstack([data, np.asarray(file.convert("RGBA"))[..., 3]])
        else:
            data = imagecodecs.png_decode(path.read_bytes())
    return [Image(data, "YXS"[: data.ndim])]


def check_png(image: Image) -> None:
    if image.axes not in ("YX", "YXS") or image.data.dtype.str[1:] not in ("u1", "u2"):
        raise DenoiseError(
            f"A PNG holds one plane of 8 or 16 bits, not {image.axes} of {image.data.dtype}. "
            "Write a .tif instead."
        )


def write_png(path: Path, image: Image) -> None:
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image.data)))
