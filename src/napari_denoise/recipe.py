"""How a result was made, as versioned JSON that makes it again."""

import json
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from napari_denoise.contract import Denoiser, Parameters
from napari_denoise.engine.settings import Settings
from napari_denoise.errors import DenoiseError
from napari_denoise.methods import resolve
from napari_denoise.noise.model import NoiseModel

if TYPE_CHECKING:
    from napari_denoise.engine.job import Job

FORMAT_VERSION = 1


class Recipe(Parameters):
    """The first five fields decide the result. The rest record one run, and name no file of it."""

    method: str = "auto"
    parameters: dict[str, Any] = Field(default_factory=dict)
    settings: Settings = Settings()
    axes: str | None = None
    shape: tuple[int, ...] | None = None
    """Of the image that the axes were given for."""

    format: int = FORMAT_VERSION
    version: str = Field(default_factory=lambda: version("napari-denoise"))
    noise: tuple[NoiseModel, ...] = ()
    """As used on that image. Another image has its own estimated, unless `settings` fixes it."""
    learned: tuple[dict[str, Any], ...] = ()
    """For each channel: the hash of the weights, and what a method inferred."""
    stopped_early: bool = False
    source: str | None = None
    """A hash of the input file's name, size and time, by which a batch knows finished work."""

    @classmethod
    def of(
        cls, method: "str | Denoiser | Recipe", axes: str | None = None, **settings: Any
    ) -> "Recipe":
        """From a method, or from a recipe with some of its settings replaced."""
        if isinstance(method, Recipe):
            base = method
            if settings.keys() & {"sigma", "noise"}:
                settings = {"sigma": None, "noise": None} | settings
        else:
            denoiser = resolve(method)
            base = cls(method=denoiser.name, parameters=denoiser.model_dump(mode="json"))
        changes: dict[str, Any] = {"settings": Settings(**dict(base.settings) | settings)}
        return base.model_copy(update=changes | ({"axes": axes, "shape": None} if axes else {}))

    @property
    def denoiser(self) -> Denoiser:
        return type(resolve(self.method))(**self.parameters)

    def axes_for(self, shape: tuple[int, ...], is_named: bool = False) -> str | None:
        """Axes that were set for another image give way to a file's own, and must fit."""
        if self.shape in (None, tuple(shape)):
            return self.axes
        return None if is_named or len(self.axes or "") != len(shape) else self.axes

    def after(self, job: "Job") -> "Recipe":
        """This recipe with the record of a run."""
        before, now = (
            {_hashes(each) for each in records} for records in (self.learned, job.learned)
        )
        if before and now and len(before & now) == 0 and self.shape == job.source.shape:
            warnings.warn(
                "The weights differ from the recipe's, so the pixels will too.", stacklevel=2
            )
        return Recipe(
            method=job.method.name,
            parameters=job.method.model_dump(mode="json"),
            settings=job.settings,
            axes=job.source.axes,
            shape=job.source.shape,
            noise=job.noise,
            learned=job.learned,
            stopped_early=job.stop.is_set(),
        )

    @classmethod
    def parse(cls, text: str | bytes) -> "Recipe":
        try:
            values = json.loads(text)
        except ValueError as error:
            raise DenoiseError(f"The recipe is not JSON ({error}).") from error
        if not isinstance(values, dict) or not isinstance(values.get("format"), int):
            raise DenoiseError("This is not a recipe: it has no 'format' number.")
        if values["format"] > FORMAT_VERSION:
            raise DenoiseError(
                "The recipe was saved by a newer napari-denoise. Upgrade to open it."
            )
        recipe = cls(**values)
        recipe.denoiser  # noqa: B018 - an unknown parameter should fail now, not during a run
        return recipe

    @classmethod
    def load(cls, path: str | Path) -> "Recipe":
        """From a .json file, or from a result that napari-denoise wrote."""
        from napari_denoise.io.files import read_recipe_text

        try:
            return cls.parse(read_recipe_text(Path(path)))
        except DenoiseError as error:
            raise DenoiseError(f"{path}: {error}") from error

    def to_json(self, indent: int | None = None) -> str:
        """In ASCII, which a TIFF tag needs."""
        return json.dumps(self.model_dump(mode="json"), indent=indent)

    def save(self, path: str | Path) -> None:
        Path(path).write_text(self.to_json(indent=1), "utf-8")


def _hashes(record: dict[str, Any]) -> str:
    return str(record.get("weights_sha256"))
