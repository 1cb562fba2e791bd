"""NIfTI. Of a header, only the numbers that place the voxels are kept."""

import gzip
import shutil
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_denoise.errors import DenoiseError, optional
from napari_denoise.io import units
from napari_denoise.io.arrays import Mapped, View, reserve
from napari_denoise.io.image import Arrangement, Image
from napari_denoise.io.output import Output

_FIELDS = (
    *("pixdim", "xyzt_units", "toffset", "dim_info", "qform_code", "sform_code"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("srow_x", "srow_y", "srow_z", "slice_start", "slice_end", "slice_code", "slice_duration"),
)
_AXES = "CTZYX"
"""The file's order, slowest first. nibabel gives them the other way round."""
_HIGHEST_COMPRESSION = 1100


def read(path: Path) -> list[Image]:
    file = optional("nibabel", "medical").load(path)
    header, shape = file.header, file.shape
    is_zipped = path.name.lower().endswith(".gz")
    claimed = prod(map(int, shape)) * file.get_data_dtype().itemsize
    if claimed > path.stat().st_size * (_HIGHEST_COMPRESSION if is_zipped else 1):
        raise DenoiseError(f"it is cut short: its header claims {claimed:,} bytes of voxels")
    data = View(file.dataobj, range(len(shape))[::-1])
    data.dtype = data[(0,) * len(shape)].dtype  # as scaled by the header's slope
    space, time = map(units.symbol, header.get_xyzt_units())
    steps = zip("XYZT", header.get_zooms(), strict=False)
    return [
        Image(
            data,
            _AXES[-len(shape) :].rjust(len(shape), "?"),
            {axis: (float(step), time if axis == "T" else space) for axis, step in steps if step},
            geometry={"nifti": {name: header[name].tolist() for name in _FIELDS}},
            suffix=".nii.gz" if is_zipped else ".nii",
        )
    ]


class Writer(Output):
    def __init__(self, path: Path, image: Image, dtype: np.dtype) -> None:
        super().__init__(path, image, dtype)
        nibabel = optional("nibabel", "medical")
        present = Arrangement.of(image, _AXES, "NIfTI").axes
        # The format tells its axes by their place alone.
        self._arrangement = Arrangement.of(image, _AXES, "NIfTI", _AXES[_AXES.index(present[0]) :])
        shape = self._arrangement.shape[::-1]
        self._header = nibabel.Nifti1Header() if max(shape) < 2**15 else nibabel.Nifti2Header()
        self._header.set_data_shape(shape)
        if dtype.char == "e":
            raise DenoiseError("NIfTI cannot hold float16. Leave dtype at 'float'.")
        self._header.set_data_dtype(self.dtype)
        self._header.set_data_offset(self._header.single_vox_offset)
        if "nifti" in image.geometry:
            for name, value in image.geometry["nifti"].items():
                self._header[name] = value
        else:
            self._place(self._header)

    def _place(self, header: Any) -> None:
        image = self.image
        unit = image.spacing.get("X", (1, units.UNKNOWN))[1]
        space = {"Å": "µm", "nm": "µm", "µm": "µm", units.UNKNOWN: unit}.get(unit, "mm")
        spacing = [image.spacing.get(axis, (1, space)) for axis in "XYZ"]
        affine = np.diag([*(units.convert(*step, space) for step in spacing), 1])
        for row, (axis, (_, own)) in enumerate(zip("XYZ", spacing, strict=True)):
            affine[row, 3] = units.convert(image.origin.get(axis, 0), own, space)
        affine = np.array(image.geometry.get("affine", affine))
        header.set_sform(affine, "scanner")
        header.set_qform(affine, "scanner")
        interval, time = image.spacing.get("T", (1, units.UNKNOWN))
        header["pixdim"][4] = units.convert(interval, time, "s")
        names = {"µm": "micron", "mm": "mm"}
        header.set_xyzt_units(names.get(space), None if time == units.UNKNOWN else "sec")

    def create(self) -> None:
        with self.partial.open("wb") as file:
            self._header.write_to(file)
        size = prod(self._arrangement.shape) * self.dtype.itemsize
        reserve(self.partial, self._header.get_data_offset() + size)

    def open(self) -> View:
        offset = self._header.get_data_offset()
        return self._arrangement.view(
            Mapped(self.partial, offset, self._arrangement.shape, self.dtype)
        )

    def complete(self, recipe: str | None) -> Path:
        if self.path.suffix.lower() != ".gz":
            return self.partial
        encoded = self.partial.with_suffix(".encoded.partial")
        # gzip would store the file's name.
        with (
            self.partial.open("rb") as raw,
            encoded.open("wb") as file,
            gzip.GzipFile("", "wb", 1, file, 0) as zipped,
        ):
            shutil.copyfileobj(raw, zipped, 2**20)
        return encoded
