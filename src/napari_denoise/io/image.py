"""An image as a file describes it. Nothing here is free text, but the names of channels."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from napari_denoise.errors import DenoiseError
from napari_denoise.io.arrays import View

POSITION = "P"
"""A reader's letter for stage positions, each of which becomes an image of its own."""


@dataclass(frozen=True)
class Image:
    data: Any
    axes: str
    """One letter for each dimension, or '?' where the file doesn't say."""
    spacing: dict[str, tuple[float, str]] = field(default_factory=dict)
    """Step and unit, by axis letter."""
    channel_names: tuple[str, ...] = ()
    origin: dict[str, float] = field(default_factory=dict)
    """The first pixel's place, in the spacing's units."""
    geometry: dict[str, Any] = field(default_factory=dict)
    """Numeric header fields that only one format holds, under that format's name."""
    suffix: str = ".tif"
    """The format that keeps the most of this image."""
    files: tuple[Path, ...] = ()
    """Other files that are a part of it."""

    def positions(self) -> list["Image"]:
        if POSITION not in self.axes:
            return [self]
        axis = self.axes.index(POSITION)
        others = [n for n in range(len(self.axes)) if n != axis]
        axes = self.axes[:axis] + self.axes[axis + 1 :]
        return [
            each
            for at in range(self.data.shape[axis])
            for each in replace(
                self, data=View(self.data, others, {axis: at}), axes=axes
            ).positions()
        ]


@dataclass(frozen=True)
class Arrangement:
    """How an image's axes lie in a format that has only certain ones, in a certain order."""

    axes: str
    shape: tuple[int, ...]
    sources: tuple[int | None, ...]
    """For each of the image's axes, the format's."""

    @classmethod
    def of(cls, image: Image, order: str, name: str, required: str = "") -> "Arrangement":
        """An axis that the format lacks takes a free letter; with one entry, it is dropped."""
        letters: dict[int, str] = {}
        for axis, letter in enumerate(image.axes):
            if letter in order and letter not in letters.values():
                letters[axis] = letter
        for axis, letter in enumerate(image.axes):
            if axis not in letters and image.data.shape[axis] > 1:
                wishes = "CZT" if letter in "SC" else "ZTC"
                free = [each for each in wishes if each in order and each not in letters.values()]
                if not free:
                    raise DenoiseError(
                        f"{name} cannot hold the axes {image.axes}. Write a .tif instead."
                    )
                letters[axis] = free[0]
        sizes = {letter: image.data.shape[axis] for axis, letter in letters.items()}
        axes = "".join(letter for letter in order if letter in sizes or letter in required)
        sources = [axes.index(letters[n]) if n in letters else None for n in range(len(image.axes))]
        return cls(axes, tuple(sizes.get(letter, 1) for letter in axes), tuple(sources))

    def view(self, array: Any) -> View:
        """The format's array, with the image's axes."""
        return View(array, self.sources)
