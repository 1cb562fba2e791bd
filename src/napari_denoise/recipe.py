"""How a result was made, as versioned JSON that makes it again."""

import json
import warnings
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import Field

from napari_denoise.contract import Denoiser, Parameters
from napari_denoise.engine.mask import Mask
from napari_denoise.engine.request import Record, Request, Settings, weight_hashes
from napari_denoise.errors import DenoiseError
from napari_denoise.methods import METHODS, resolve, stored_name
from napari_denoise.models import find_weights, search_too, user_weights, weights_hash, with_weights
from napari_denoise.noise.model import NoiseModel

FORMAT_VERSION = 2


class Recipe(Parameters):
    """A request and the record of its run, as they are stored. It names no input file.

    Give one to `denoise` in place of a method, to repeat the run.

    Attributes
    ----------
    method, parameters, settings
        What was asked.
    axes, shape
        The axis letters, and the shape of the image that they were given for.
    mask
        A hash of the mask, if there was one. The mask itself is not stored.
    format, version
        Of the JSON, and of napari-denoise.
    noise
        As used on that image. Another image has its own estimated, unless `settings` fixes it.
    learned
        For each channel: the hash of the weights, and what the method inferred.
    stopped_early
        Whether the user ended a fit by hand.
    source
        A hash of the input's files, by which a batch knows finished work.
    details
        The names of the other images that a batch has written beside the result, if it was asked.
    models
        The SHA-256 of each of a user's weights, by its place in `parameters`, which names the file.
    """

    method: str = "auto"
    parameters: dict[str, Any] = Field(default_factory=dict)
    settings: Settings = Settings()
    axes: str | None = None
    shape: tuple[int, ...] | None = None
    mask: str | None = None

    format: int = FORMAT_VERSION
    version: str = Field(default_factory=lambda: version("napari-denoise"))
    noise: tuple[NoiseModel, ...] = ()
    learned: tuple[dict[str, Any], ...] = ()
    stopped_early: bool = False
    source: str | None = None
    details: tuple[str, ...] | None = None
    models: dict[str, str] = Field(default_factory=dict)

    @classmethod
    def from_request(
        cls, request: Request, record: Record | None = None, source: str | None = None
    ) -> "Recipe":
        """The stored form of a request and, if it has run, of its record."""
        method, weights = request.method, user_weights(request.method)
        for place, path in weights.items():
            method = with_weights(method, place, Path(path.name))
        asked = {
            "models": {place: weights_hash(path) for place, path in weights.items()},
            "method": stored_name(request.method),
            "parameters": method.model_dump(mode="json"),
            "settings": request.settings,
            "axes": request.axes,
            "shape": request.shape,
            "mask": request.mask.digest if request.mask else None,
        }
        happened = record._asdict() if record else {}
        return cls(**asked | happened, source=source)

    @property
    def named_denoiser(self) -> Denoiser:
        """The method with its parameters as they are stored, which is enough to describe it."""
        return type(resolve(self.method))(**self.parameters)

    @property
    def denoiser(self) -> Denoiser:
        """The method with its parameters, and with any weights of the user's found again."""
        method = self.named_denoiser
        for place, path in user_weights(method).items():
            if place in self.models:
                method = with_weights(method, place, find_weights(path.name, self.models[place]))
        return method

    @classmethod
    def parse(cls, text: str | bytes) -> "Recipe":
        """From JSON text."""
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
        recipe = cls(**(_from_format_1(values) if values["format"] == 1 else values))
        if recipe.method in METHODS:  # a user's own method can be read of, though not made again
            recipe.named_denoiser  # noqa: B018 - an unknown parameter should fail now, not in a run
        return recipe

    @classmethod
    def load(cls, path: str | Path) -> "Recipe":
        """From a .json file, or from a result that napari-denoise wrote."""
        from napari_denoise.io.files import read_recipe_text

        try:
            recipe = cls.parse(read_recipe_text(Path(path)))
        except DenoiseError as error:
            raise DenoiseError(f"{path}: {error}") from error
        if recipe.models:
            search_too(Path(path).absolute().parent)
        return recipe

    def to_json(self, indent: int | None = None) -> str:
        """As JSON in ASCII, which a TIFF tag needs."""
        return json.dumps(self.model_dump(mode="json"), indent=indent)

    def save(self, path: str | Path) -> None:
        """Write a .json file."""
        Path(path).write_text(self.to_json(indent=1), "utf-8")


def _from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 went slice by slice unless told otherwise, and did not record what it used."""
    settings = values.get("settings", {})
    if not isinstance(settings, dict):
        raise DenoiseError("The recipe's settings are not a table of names and values.")
    settings = {"neighbours": 0} | settings
    lengths = dict(zip(values.get("axes") or "", values.get("shape") or (), strict=False))
    along = [letter for letter in "TZI" if lengths.get(letter, 1) > 1]
    learned = values.get("learned", ())
    if settings["neighbours"] and along:
        reach = {along[0]: min(settings["neighbours"], lengths[along[0]] - 1)}
        learned = [each | {"neighbours": reach} for each in learned]
    if values.get("method") in ("bpfa", "ksvd"):
        values = values | {"parameters": {"multiscale": False, **values.get("parameters", {})}}
    return values | {"format": FORMAT_VERSION, "settings": settings, "learned": learned}


def request_for(
    method: str | Denoiser | Recipe | Request,
    axes: str | None = None,
    mask: Any = None,
    **settings: Any,
) -> Request:
    """From a method, or from a recipe or a request with some of its settings replaced."""
    if isinstance(method, Recipe):
        hashes = weight_hashes(method.learned)
        request = Request(method.denoiser, method.settings, method.axes, method.shape, hashes)
        if method.mask and mask is None:
            message = "The recipe was made with a mask. Without one, all the image is denoised."
            warnings.warn(message, stacklevel=3)
    elif isinstance(method, Request):
        request = method
    else:
        request = Request(resolve(method))
    if mask is not None:
        request = replace(request, mask=Mask.of(mask))
    if settings.keys() & {"sigma", "noise"}:
        settings = {"sigma": None, "noise": None} | settings
    request = replace(request, settings=Settings(**dict(request.settings) | settings))
    return replace(request, axes=axes, shape=None) if axes else request
