"""What happens to a batch of tiles around any kernel."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from napari_denoise.contract import TileWork
from napari_denoise.engine.defects import fill_missing, flat_areas, mend_hot_pixels
from napari_denoise.noise.model import NoiseModel
from napari_denoise.noise.stripes import stripe_pattern
from napari_denoise.work import Work, converted

_CELL = 8
_BIAS_SCALE = 24
"""In pixels. Noise is negligible at this scale, so what a kernel changes there is bias."""


@dataclass(frozen=True)
class BatchDenoiser:
    run: TileWork
    noise: tuple[NoiseModel, ...]
    """In the kernel's units."""
    offset: float
    scale: float
    remove_hot_pixels: bool

    def __call__(self, tiles: np.ndarray) -> Work[np.ndarray]:
        """Denoise float (tiles, colours, y, x) in the image's units."""
        given = fill_missing(((tiles - self.offset) / self.scale).astype(np.float32, copy=False))
        noisy = given.copy()
        untouched = np.zeros(tiles.shape, bool)
        for colour, model in enumerate(self.noise):
            planes = noisy[:, colour]
            if (flat := flat_areas(planes)) is not None:
                untouched[:, colour] = flat
            untouched[:, colour][mend_hot_pixels(planes, model)] = not self.remove_hot_pixels
            if model.row_std or model.column_std:
                for plane in planes:
                    plane -= stripe_pattern(plane, model.row_std, model.column_std)

        def restore(result: np.ndarray) -> np.ndarray:
            removed = noisy - result
            removed[untouched] = 0
            # Only the change goes back into the image's units, so none of its precision is lost.
            change = result - given + _wide_mean(removed)
            change[untouched] = 0
            return tiles + change.astype(tiles.dtype, copy=False) * self.scale

        return converted(self.run(noisy), restore)


def _wide_mean(images: np.ndarray) -> np.ndarray:
    height, width = images.shape[-2:]
    padded = np.pad(
        images, ((0, 0), (0, 0), (0, -height % _CELL), (0, -width % _CELL)), "symmetric"
    )
    rows = padded.reshape(*images.shape[:2], -1, _CELL, padded.shape[-1]).sum(3)
    cells = sum(rows[..., column::_CELL] for column in range(_CELL)) / _CELL**2
    smooth = ndimage.gaussian_filter(cells, _BIAS_SCALE / _CELL, axes=(-2, -1))
    return smooth.repeat(_CELL, -1).repeat(_CELL, -2)[..., :height, :width]


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round, clip, then cast, so that nothing wraps around."""
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up to a float that is out of range.
    top = limits.max if float(limits.max) == limits.max else np.nextafter(float(limits.max), 0)
    return np.rint(values).clip(limits.min, top).astype(dtype)
