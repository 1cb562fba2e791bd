"""The mixes of images and noise that the shipped networks learn from."""

from collections.abc import Callable

from numpy.random import Generator
from scipy import ndimage

from napari_denoise.synthetic.camera import corrupt_colour, one_camera_channel
from napari_denoise.synthetic.coherent import log_speckle
from napari_denoise.synthetic.corruption import WHITE, Example, add_gaussian, corrupt, supposed_std
from napari_denoise.synthetic.scenes import grating, log_uniform
from napari_denoise.training.corpus import Corpus


def _gaussian(corpus: Corpus, rng: Generator, size: int, channels: int) -> Example:
    if channels == 1 and rng.random() < 0.12:
        return add_gaussian(rng, corpus.specimen(rng, size).clip(0, 1)[None])
    return add_gaussian(rng, corpus.photo(rng, size, channels))


def _textured(corpus: Corpus, rng: Generator, size: int, channels: int) -> Example:
    """As `_gaussian`, with the regular patterns and smooth areas that the photographs lack."""
    kind = rng.choice(["plain", "grating", "soft"], p=[0.8, 0.08, 0.12])
    if kind == "plain":
        return _gaussian(corpus, rng, size, channels)
    clean = ndimage.gaussian_filter(
        corpus.photo(rng, size, channels), rng.uniform(0.5, 1), axes=(1, 2)
    )
    if kind == "grating":
        clean = clean * (1 + rng.uniform(0.08, 0.5) * grating(rng, size))
    return add_gaussian(rng, clean)


def _blind(corpus: Corpus, rng: Generator, size: int, channels: int) -> Example:
    if channels == 3:
        return corrupt_colour(rng, corpus.colour_specimen(rng, size))
    add_noise = one_camera_channel if rng.random() < 0.08 else corrupt
    return add_noise(rng, corpus.specimen(rng, size))


def _extended(corpus: Corpus, rng: Generator, size: int, channels: int) -> Example:
    """As `_blind`, with speckle, nearly clean images, and more micrographs under plain noise."""
    kind = rng.choice(["blind", "speckle", "faint", "micrograph"], p=[0.6, 0.1, 0.06, 0.24])
    if kind == "blind" or channels == 3:
        return _blind(corpus, rng, size, channels)
    if kind == "speckle":
        return log_speckle(rng, corpus.specimen(rng, size))
    if kind == "faint":
        clean = corpus.specimen(rng, size)
        noisy = clean + log_uniform(rng, 1e-3, 1e-2) * rng.standard_normal(clean.shape)
    else:
        clean = log_uniform(rng, 4, 100) * (
            corpus.micrograph(rng, size) + log_uniform(rng, 0.02, 1)
        )
        noisy = rng.poisson(clean) + 0.5 * rng.standard_normal(clean.shape)
    return Example(noisy, supposed_std(rng, noisy, clean, 0.05), WHITE, clean)


TASKS: dict[str, Callable[[Corpus, Generator, int, int], Example]] = {
    "gaussian": _gaussian,
    "gaussian-textured": _textured,
    "blind": _blind,
    "blind-extended": _extended,
}
