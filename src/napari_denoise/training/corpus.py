"""Clean patches for the shipped networks: photographs, micrographs and generated specimens."""

from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from napari_denoise.errors import DenoiseError
from napari_denoise.synthetic.scenes import log_uniform, random_scene

HELD_OUT_EVERY = 25


def random_crop(rng: Generator, image: np.ndarray, size: int) -> np.ndarray:
    """A square from the last two axes, in one of its eight orientations."""
    top, left = (rng.integers(side - size + 1) for side in image.shape[-2:])
    crop = np.rot90(
        image[..., top : top + size, left : left + size], int(rng.integers(4)), (-2, -1)
    )
    return crop[..., ::-1] if rng.random() < 0.5 else crop


class Corpus:
    """The training part, or the held-out part, of a data folder laid out as in docs/models.md."""

    def __init__(self, folder: Path, held_out: bool = False, scenes: int = 1500) -> None:
        self.folder = folder
        self.held_out = held_out
        self.scene_count = max(1, scenes // HELD_OUT_EVERY) if held_out else scenes

    def _read(self, name: str, mode: str, scales: tuple[float, ...]) -> list[np.ndarray]:
        paths = sorted((self.folder / name).glob("*.*"))
        if len(paths) < 2:
            raise DenoiseError(f"Training needs at least two images in {self.folder / name}.")
        images = []
        for number, path in enumerate(paths):
            if (number % HELD_OUT_EVERY == 0) != self.held_out:
                continue
            with Image.open(path) as file:
                # Resized as floats, so that small intensity steps survive.
                bands = [band.convert("F") for band in file.convert(mode).split()]
            for scale in scales:
                shape = (round(bands[0].width * scale), round(bands[0].height * scale))
                resized = [band.resize(shape, Image.Resampling.BICUBIC) for band in bands]
                images.append(np.array(resized, np.float32).clip(0, 255) / 255)
        return images

    @cached_property
    def _colour_photos(self) -> list[np.ndarray]:
        return self._read("bsd200_colour", "RGB", (1, 0.7))

    @cached_property
    def _photos(self) -> list[np.ndarray]:
        grey = self._read("bsd400_grey", "L", (1,))
        return grey + self._read("bsd200_colour", "L", (1, 0.8, 0.55))

    @cached_property
    def _micrographs(self) -> list[np.ndarray]:
        # The nuclei carry noise of their own, which shrinking them mostly removes.
        nuclei = self._read("nuclei_cc0", "L", (0.5,))
        return self._read("w2s_clean", "L", (1, 1, 0.7, 0.5, 0.35)) + nuclei

    @cached_property
    def _scenes(self) -> list[np.ndarray]:
        return [
            random_scene(np.random.default_rng([self.held_out, number]), 192)[None]
            for number in range(self.scene_count)
        ]

    @staticmethod
    def _pick(rng: Generator, images: list[np.ndarray], size: int) -> np.ndarray:
        return random_crop(rng, images[rng.integers(len(images))], size)

    def photo(self, rng: Generator, size: int, channels: int = 1) -> np.ndarray:
        """A (channels, size, size) patch of a photograph."""
        return self._pick(rng, self._photos if channels == 1 else self._colour_photos, size)

    def micrograph(self, rng: Generator, size: int) -> np.ndarray:
        patch = self._pick(rng, self._micrographs, size)[0]
        patch = (patch - rng.random() * patch.min()) ** log_uniform(rng, 0.8, 1.8)
        patch = patch / (patch.max() + 0.1)
        return patch if rng.random() < 0.93 else 1 - patch

    def specimen(self, rng: Generator, size: int) -> np.ndarray:
        """A (size, size) patch of anything a scientist might image."""
        kind = rng.choice(["micrograph", "scene", "photo", "blank"], p=[0.37, 0.34, 0.28, 0.01])
        if kind == "blank":
            return np.full((size, size), rng.random(), np.float32)
        if kind == "scene":
            return self._pick(rng, self._scenes, size)[0]
        if kind == "micrograph":
            return self.micrograph(rng, size)
        patch = self.photo(rng, size)[0]
        if rng.random() < 0.4:
            patch = ndimage.gaussian_filter(patch, rng.uniform(0.4, 1.5))
        return patch ** log_uniform(rng, 0.8, 2.5)

    def colour_specimen(self, rng: Generator, size: int) -> np.ndarray:
        """A (3, size, size) patch: a photograph, a fluorescence merge, or a stained section."""
        kind = rng.choice(["photo", "merge", "stain"], p=[0.72, 0.16, 0.12])
        if kind == "photo":
            return self.photo(rng, size, 3)
        layers = np.array([self.specimen(rng, size) for _ in range(3)]).clip(0, 1)
        if kind == "merge":
            return layers
        absorbance = np.einsum("cl,lyx->cyx", rng.uniform(0.05, 1.2, (3, 2)), layers[:2])
        return 0.95 * np.exp(-absorbance)
