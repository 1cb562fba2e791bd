"""What the engine asks of a method, and what it gives it."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from napari_denoise.errors import DenoiseError
from napari_denoise.noise.model import NoiseModel
from napari_denoise.work import Stop, Work

SAMPLES, SPREAD = "samples", "spread"
"""A kernel that lists SPREAD gets it from the engine: the standard deviation of its SAMPLES."""

TileWork = Callable[[np.ndarray], Work[np.ndarray]]


@dataclass(frozen=True)
class Calibration:
    """One channel of a stack, in the units that kernels get: its typical noise is about 1."""

    sample: np.ndarray
    """Crops from all over the stack: (crops, colours, y, x), with 1 or 3 colours."""
    noise: tuple[NoiseModel, ...]
    """One model for each colour."""
    scale: float
    """One of these units, in the image's."""
    seed: int
    device: str
    stop: Stop
    """Set when the user wants a fit to end early, with its best so far."""


@dataclass(frozen=True)
class Kernel:
    """A method made ready for one channel."""

    run: TileWork
    """Denoises finite float32 (tiles, colours, y, x). MemoryError asks for smaller tiles."""
    margin: int
    """Pixels of context that a tile needs on each side."""
    alignment: int = 1
    """Tiles start at multiples of this, so that a method's own grid lies as in the whole plane."""
    tile: int = 1024
    """The largest side of a tile, margins included."""
    batch_pixels: int = 2**19
    record: dict[str, Any] = field(default_factory=dict)
    """What else it takes to repeat the result, such as the hash of the weights."""
    fits_each_tile: bool = False
    """Whether a tile's result depends on where the tile was cut."""
    learn: TileWork | None = None
    """A long fit to the calibration's sample, run once first. Its tiles serve only for previews."""
    learning_pixels: int = 0
    """How many pixels `run` would denoise in the time that `learn` takes."""
    intermediates: dict[str, int] = field(default_factory=dict)
    """The name and length of each series that the steps of `run` will bring."""
    figures: dict[str, np.ndarray] = field(default_factory=dict)
    """Pictures of what was learned."""


class Parameters(BaseModel):
    """Frozen and validated. A field's default, bounds and description stand on it alone."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            raise DenoiseError(f"{type(self).__name__}: {'; '.join(causes)}.") from None


class Denoiser(Parameters):
    name: ClassVar[str]
    title: ClassVar[str]
    citation: ClassVar[str]
    can_use_neighbours: ClassVar[bool] = False

    @abstractmethod
    def prepare(self, calibration: Calibration) -> Work[Kernel]:
        """Learn whatever can be learned from the whole channel, once."""

    def prepare_at(self, calibration: Calibration, strength: float) -> Work[Kernel]:
        """As if the noise were that many times as strong."""
        noise = tuple(model.scaled(strength) for model in calibration.noise)
        return self.prepare(replace(calibration, noise=noise))
