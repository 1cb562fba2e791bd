"""MRC. The header's geometry is kept, and its text labels are not."""

from pathlib import Path

import numpy as np

from napari_denoise.errors import DenoiseError, optional
from napari_denoise.io import units
from napari_denoise.io.arrays import Mapped, View, reserve
from napari_denoise.io.image import Arrangement, Image
from napari_denoise.io.output import Output

_FIELDS = (
    *("nxstart", "nystart", "nzstart", "mx", "my", "mz", "cella", "cellb"),
    *("mapc", "mapr", "maps", "ispg", "origin"),
)


def _mapped(path: Path) -> Mapped:
    with optional("mrcfile", "microscopy").mmap(path, permissive=True) as file:
        if file.data is None:
            raise DenoiseError("it is cut short, or no MRC file")
        return Mapped(path, file.data.offset, file.data.shape, file.data.dtype)


def read(path: Path) -> list[Image]:
    data = _mapped(path)
    with optional("mrcfile", "microscopy").open(path, header_only=True, permissive=True) as file:
        geometry = {name: file.header[name].tolist() for name in _FIELDS}
        sizes = file.voxel_size.tolist()
    # The header says which direction of space each of the array's axes runs along.
    directions = [geometry[name] for name in ("mapc", "mapr", "maps")]
    steps = [sizes[n - 1] for n in directions] if sorted(directions) == [1, 2, 3] else sizes
    spacing = {
        axis: (step, "Å") for axis, step in zip("XYZ", steps, strict=True) if 0 < step < np.inf
    }
    return [Image(data, "TZYX"[-data.ndim :], spacing, geometry={"mrc": geometry}, suffix=".mrc")]


class Writer(Output):
    def __init__(self, path: Path, image: Image, dtype: np.dtype) -> None:
        super().__init__(path, image, dtype)
        self._mrcfile = optional("mrcfile", "microscopy")
        self._arrangement = Arrangement.of(image, "TZYX", "MRC")
        try:
            self._mode = self._mrcfile.utils.mode_from_dtype(self.dtype)
        except ValueError as error:
            raise DenoiseError(f"MRC cannot hold {dtype}. Write a .tif instead.") from error

    def create(self) -> None:
        image = self.image
        with self._mrcfile.new_mmap(self.partial, self._arrangement.shape, self._mode) as file:
            file.voxel_size = tuple(
                units.convert(*image.spacing.get(a, (0, "Å")), "Å") for a in "XYZ"
            )
            for name, value in image.geometry.get("mrc", {}).items():
                file.header[name] = tuple(value) if isinstance(value, list) else value
        reserve(self.partial, 0)

    def open(self) -> View:
        stored = _mapped(self.partial)
        # mrcfile drops a leading axis of length 1.
        extra = len(self._arrangement.shape) - stored.ndim
        return self._arrangement.view(View(stored, [None] * extra + list(range(stored.ndim))))

    def complete(self, recipe: str | None) -> Path:
        """Viewers set their contrast from the header's statistics."""
        data = _mapped(self.partial)
        planes = (data[at] for at in np.ndindex(data.shape[:-2]))
        low, high, mean, variance = np.transpose(
            [
                (plane.min(), plane.max(), plane.mean(dtype=float), plane.var(dtype=float))
                for plane in planes
            ]
        )
        with self._mrcfile.mmap(self.partial, "r+") as file:
            header = file.header
            header.dmin, header.dmax, header.dmean = low.min(), high.max(), mean.mean()
            header.rms = np.sqrt(variance.mean() + mean.var())
        return self.partial
