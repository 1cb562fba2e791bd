"""Keeping intensities measurable."""

from itertools import product

import numpy as np

from napari_denoise.contract import Apply, Block
from napari_denoise.noise.model import NoiseModel
from napari_denoise.noise.smoothing import blur_cells, cell_means, cells_to_pixels, coarse_blur
from napari_denoise.work import Work, map_images


def _shares(result: np.ndarray, noise: NoiseModel) -> np.ndarray:
    """In proportion to the noise's variance, by the straight line that is quick to work out."""
    if noise.gain <= 0:
        return np.ones_like(result)
    floor = noise.variances[0] / noise.gain
    return np.maximum(result + np.float32(floor - noise.intensities[0]), np.float32(floor))


def keep_mean(apply: Apply, block: Block, noise: tuple[NoiseModel, ...]) -> Work[np.ndarray]:
    """What a method removes at a coarse scale is given back, where the noise leaves most doubt.

    Each pixel's share follows its variance, as in a least-squares adjustment. So what a bright
    bead lost returns to the bead, and not to the dark ground around it.
    """

    def restore(result: np.ndarray) -> np.ndarray:
        noisy, restored = block.planes[block.wanted], np.empty(result.shape, np.float32)
        for batch, (colour, model) in product(Block(result).batches(), enumerate(noise)):
            index = (*batch, colour)
            planes = result[index]
            removed = noisy[index] - planes
            if model.gain <= 0 and block.excluded is None:
                np.add(planes, coarse_blur(removed), out=restored[index])
                continue
            shares = _shares(planes, model)
            if block.excluded is not None:
                removed[block.excluded[index]] = shares[block.excluded[index]] = 0
            # Dividing before the blur keeps the sum exactly.
            nearby = np.maximum(blur_cells(cell_means(shares)), 1e-20)
            shares *= cells_to_pixels(blur_cells(cell_means(removed) / nearby), planes.shape)
            np.add(planes, shares, out=restored[index])
        return restored

    return map_images(apply(block), restore)
