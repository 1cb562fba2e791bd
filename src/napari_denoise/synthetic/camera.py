"""Random noise for colour images: camera pipelines, and merged fluorescence channels."""

from io import BytesIO

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from napari_denoise.synthetic.corruption import (
    Example,
    add_gaussian,
    corrupt,
    supposed_correlation,
    supposed_std,
)
from napari_denoise.synthetic.scenes import log_uniform

_BILINEAR = np.outer([1, 2, 1], [1, 2, 1]) / 4
_CROSS = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4


def _demosaic(rng: Generator, mosaic: np.ndarray) -> np.ndarray:
    rows, columns = np.indices(mosaic.shape) + rng.integers(2, size=(2, 1, 1))
    is_green = (rows + columns) % 2 == 1
    green = ndimage.correlate(mosaic * is_green, _CROSS, mode="mirror")
    # Better interpolators borrow detail from the other colours, and their noise with it.
    borrowing = rng.choice([0, rng.uniform(0.3, 1)])
    ring = [0.25, 0, 0, 0, 0.25]
    detail = mosaic - sum(ndimage.correlate1d(mosaic, ring, axis, mode="mirror") for axis in (0, 1))
    green += 0.5 * borrowing * detail * ~is_green
    red, blue = (
        borrowing * green
        + ndimage.correlate((mosaic - borrowing * green) * sites, _BILINEAR, mode="mirror")
        for sites in (~is_green & (rows % 2 == parity) for parity in (0, 1))
    )
    return np.array([red, green, blue])


def _jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    file = BytesIO()
    pixels = np.rint(255 * np.moveaxis(image, 0, -1).clip(0, 1)).astype(np.uint8)
    Image.fromarray(pixels).save(file, "JPEG", quality=quality, subsampling=quality % 3)
    return np.moveaxis(np.asarray(Image.open(file)), -1, 0) / 255


def _through_camera(rng: Generator, clean: np.ndarray, least_shot: float = 1e-4) -> Example:
    gamma = rng.choice([1, 2.2, 2.2, 2.2])
    toe = 0.06
    linear = (clean + toe) ** gamma
    shot = log_uniform(rng, least_shot, 3e-2)
    std = np.sqrt(shot * linear + (shot * log_uniform(rng, 0.2, 3)) ** 2)
    balance = np.array([rng.uniform(1, 1.7), 1, rng.uniform(1, 1.7)])[:, None, None]
    noise = _demosaic(rng, rng.standard_normal(clean.shape[1:])) * std * balance
    grey = noise.mean(0)
    chroma = (noise - grey) * rng.uniform(0.8, 1.8)
    is_processed = rng.random() < 0.5
    if is_processed:  # in-camera noise reduction leaves coarse blotches
        chroma = ndimage.gaussian_filter(chroma, log_uniform(rng, 0.6, 3), axes=(1, 2))
        grey += rng.uniform(0.3, 1) * (ndimage.gaussian_filter(grey, rng.uniform(0.5, 1.3)) - grey)
    noisy = (np.maximum(linear + grey + chroma, 0) ** (1 / gamma) - toe).clip(0, 1)
    if is_processed and (noisy - clean).std() > 0.008 and rng.random() < 0.7:
        noisy = _jpeg(noisy, int(rng.integers(85, 99)))
    noisy = np.rint(255 * noisy) / 255

    target = np.empty_like(noisy)
    for colour, (plane, truth) in enumerate(zip(noisy, clean, strict=True)):
        # Clipping and gamma shift the mean, and the target follows.
        basis = np.vander((truth - truth.mean()).ravel(), 3)
        shift = np.linalg.lstsq(basis, (plane - truth).ravel(), rcond=1e-3)[0]
        target[colour] = truth + (basis @ shift).reshape(truth.shape)
    maps = [supposed_std(rng, *pair, 0.15) for pair in zip(noisy, target, strict=True)]
    std = np.array(maps) * rng.lognormal(-0.1, 0.25) + 1e-4
    return Example(noisy, std, supposed_correlation(rng, noisy - target), target)


def one_camera_channel(rng: Generator, clean: np.ndarray) -> Example:
    """A grey specimen as one colour of a colour camera sees it."""
    clean = ndimage.gaussian_filter(clean, rng.uniform(0.6, 1.2)).clip(0, 1)
    clean = log_uniform(rng, 0.01, 0.2) + log_uniform(rng, 0.15, 0.8) * clean
    colour = _through_camera(rng, np.array([clean] * 3), least_shot=1e-3)
    chosen = rng.integers(3)
    noisy, std, target = colour.noisy[chosen], colour.std[chosen], colour.target[chosen]
    return Example(noisy, std, supposed_correlation(rng, noisy - target), target)


def corrupt_colour(rng: Generator, clean: np.ndarray) -> Example:
    """Give a (3, size, size) patch, with values of 0..1, a random kind and amount of noise."""
    kind = rng.choice(["camera", "gaussian", "separate"], p=[0.6, 0.25, 0.15])
    if kind == "gaussian":
        return add_gaussian(rng, clean)
    if kind == "camera":
        if rng.random() < 0.7:
            clean = ndimage.gaussian_filter(clean, rng.uniform(0.4, 1.4), axes=(1, 2))
        return _through_camera(rng, clean * log_uniform(rng, 0.3, 1))
    examples = [corrupt(rng, plane) for plane in clean]
    levels = [np.mean(example.std) * rng.lognormal(0, 0.4) for example in examples]
    planes = np.array([(example.noisy, example.std, example.target) for example in examples])
    noisy, std, target = (planes / np.reshape(levels, (3, 1, 1, 1))).swapaxes(0, 1)
    return Example(noisy, std, np.mean([example.correlation for example in examples], 0), target)
