"""The choices that apply to every method."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self, TypedDict

from pydantic import Field, model_validator

from napari_denoise.contract import Parameters
from napari_denoise.noise.model import NoiseModel

Device = Annotated[
    str,
    Field(
        pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$",
        description="Where networks run: auto, cpu, cuda, cuda:1 or mps.",
    ),
]
Seed = Annotated[int, Field(ge=0, le=2**31 - 1, description="Seed of every random choice.")]


class Settings(Parameters):
    sigma: float | None = Field(
        None,
        ge=0,
        description="Standard deviation of white Gaussian noise, in the image's units. "
        "Without it, the noise is estimated.",
    )
    noise: NoiseModel | tuple[NoiseModel, ...] | None = Field(
        None, description="A noise model for all channels, or one for each channel and colour."
    )
    strength: float = Field(
        1,
        ge=0.1,
        le=5,
        description="1 suits the noise as estimated. Less leaves some; more smooths.",
    )
    neighbours: int = Field(
        0, ge=0, le=20, description="Also use this many planes on either side, along T or else Z."
    )
    remove_hot_pixels: bool = Field(
        False, description="Replace single pixels far brighter than all their neighbours."
    )
    dtype: Literal["float", "same"] = Field(
        "float", description="'same' rounds and clips the result to the input's type."
    )
    tile: int | None = Field(
        None, ge=32, description="Use tiles no larger than this, to save memory."
    )
    device: Device = "auto"
    seed: Seed = 0

    @model_validator(mode="after")
    def _one_noise_only(self) -> Self:
        if self.sigma is not None and self.noise is not None:
            raise ValueError("give sigma or noise, not both")
        return self


class SettingsKeywords(TypedDict, total=False):
    """The fields of `Settings`, as keyword arguments."""

    sigma: float | None
    noise: NoiseModel | Sequence[NoiseModel] | None
    strength: float
    neighbours: int
    remove_hot_pixels: bool
    dtype: Literal["float", "same"]
    tile: int | None
    device: str
    seed: int
