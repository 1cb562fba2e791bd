"""What happens to a channel's planes around any kernel."""

from dataclasses import dataclass

import numpy as np

from napari_denoise.contract import Kernel
from napari_denoise.engine.defects import fill_missing, flat_areas, mend_hot_pixels
from napari_denoise.engine.neighbours import Neighbours
from napari_denoise.noise.model import NoiseModel
from napari_denoise.noise.residual import wide_mean
from napari_denoise.noise.stripes import stripe_pattern
from napari_denoise.work import Work, converted


@dataclass(frozen=True)
class PlaneDenoiser:
    kernel: Kernel
    noise: tuple[NoiseModel, ...]
    """In the kernel's units."""
    offset: float
    scale: float
    remove_hot_pixels: bool
    neighbours: Neighbours | None

    def __call__(self, planes: np.ndarray, wanted: slice) -> Work[np.ndarray]:
        """Denoise the `wanted` of float (planes, colours, y, x). The rest are neighbours."""
        given = fill_missing(((planes - self.offset) / self.scale).astype(np.float32, copy=False))
        noisy = given.copy()
        untouched = np.zeros(planes.shape, bool)
        for colour, model in enumerate(self.noise):
            own = noisy[:, colour]
            if (flat := flat_areas(own)) is not None:
                untouched[:, colour] = flat
            untouched[:, colour][mend_hot_pixels(own, model)] = not self.remove_hot_pixels
            if model.row_std or model.column_std:
                for plane in own:
                    plane -= stripe_pattern(plane, model.row_std, model.column_std)

        def restore(result: np.ndarray) -> np.ndarray:
            removed = noisy[wanted] - result
            removed[untouched[wanted]] = 0
            # Noise is negligible at a wide scale, so what a kernel removes there is bias.
            change = result - given[wanted] + wide_mean(removed)
            change[untouched[wanted]] = 0
            # Only the change goes back into the image's units, so none of its precision is lost.
            return planes[wanted] + change.astype(planes.dtype, copy=False) * self.scale

        if self.neighbours:
            return converted(self.neighbours.denoise(self.kernel, noisy, wanted), restore)
        return converted(self.kernel.run(noisy[wanted]), restore)
