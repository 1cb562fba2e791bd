"""What a method is given and what it gives back: it is fitted once, then applied to each block.

Methods work in units in which the channel's typical noise is about 1.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from napari_denoise.errors import DenoiseError
from napari_denoise.noise.model import NoiseModel
from napari_denoise.work import Stop, Work, map_images

SAMPLES, SPREAD = "samples", "spread"
"""A kernel that lists SPREAD gets it from the engine: the standard deviation of its SAMPLES."""
_BATCH_PIXELS = 2**19
"""So many pixels and their temporary copies stay in the processor's cache."""


class SequenceAxis(NamedTuple):
    """A T, Z or I axis: its number among the image's axes, its letter and its length."""

    axis: int
    letter: str
    length: int


@dataclass(frozen=True)
class ChannelSample:
    """What a method is fitted to.

    Attributes
    ----------
    crops
        From all over the channel: finite float32 (crops, colours, y, x), with 1 or 3 colours.
    noise
        One model for each colour.
    scale
        One of these units, in the image's.
    strength, neighbours, seed, device
        The user's settings.
    stop
        Set when the user wants a fit to end early, with its best so far.
    sequences
        The T, Z and I axes that are longer than 1, in the image's order.
    read_runs
        `read_runs(axis, length)` iterates over crops of that many adjacent planes, or as many as
        the axis has: (planes, colours, y, x), spread over the channel from the first on. Each is
        read only when it is asked for.
    read_shown
        If the result is watched, this reads (1, colours, y, x) of the plane on screen. A long fit
        can yield its estimate of that as a `Preview`.
    details
        Whether the kernel's intermediate images will be kept. Its result must not depend on this.
    """

    crops: np.ndarray
    noise: tuple[NoiseModel, ...]
    scale: float = 1
    strength: float = 1
    neighbours: Literal["auto"] | int = 0
    seed: int = 0
    device: str = "auto"
    stop: Stop = field(default_factory=Stop)
    sequences: tuple[SequenceAxis, ...] = ()
    read_runs: Callable[[int, int], Iterator[np.ndarray]] = lambda axis, length: iter(())
    read_shown: Callable[[], np.ndarray] | None = None
    details: bool = False

    def amplified(self, factor: float) -> Self:
        """The sample, as if its noise were that many times as strong."""
        return replace(self, noise=tuple(model.amplified(factor) for model in self.noise))

    def at_strength(self) -> Self:
        """The sample with `strength` taken into its noise, for a method that trusts the model."""
        return replace(self.amplified(self.strength), strength=1)

    def __getstate__(self) -> dict[str, Any]:
        """A kernel may keep its sample, but must not take the whole image to a cluster."""
        return vars(self) | {"read_runs": None, "read_shown": None}


@dataclass(frozen=True)
class Position:
    """Where a block lies in the whole image.

    Attributes
    ----------
    index
        `image[index]` is the block with its context, in the image's own order of axes.
    axes
        The image's axis behind each of the block's five, or None where there is none.
    """

    index: tuple[slice, ...] = ()
    axes: tuple[int | None, ...] = (None,) * 5

    @property
    def origin(self) -> tuple[int, ...]:
        """The block's first pixel, along its own five axes."""
        return tuple(0 if axis is None else self.index[axis].start for axis in self.axes)

    def part(self, second: slice, main: slice) -> "Position":
        """Of `planes[second, main]`."""
        index = list(self.index)
        for axis, span in zip(self.axes, (second, main), strict=False):
            if axis is not None:
                own = range(index[axis].start, index[axis].stop)[span]
                index[axis] = slice(own.start, own.stop)
        return replace(self, index=tuple(index))

    def arrange(self, values: np.ndarray) -> np.ndarray:
        """A view of pixels in the image's order, such as `mask[index]`, with a block's axes."""
        present = [axis for axis in self.axes if axis is not None]
        shape = [1 if axis is None else values.shape[axis] for axis in self.axes]
        return np.moveaxis(values, present, range(len(present))).reshape(shape)


@dataclass(frozen=True)
class Block:
    """What a kernel is applied to.

    Attributes
    ----------
    planes
        Finite float32 (second axis, main axis, colours, y, x), with the context that the kernel
        asked for, as far as the image goes. A kernel must not change it.
    wanted
        The planes to denoise, along the second and the main axis. The result has the shape of
        `planes[wanted]`; the engine cuts off its margins.
    position
        Where `planes` lies in the whole image.
    excluded
        If any of `planes[wanted]` hold no measurement, a mask of those. They come back unchanged.
    """

    planes: np.ndarray
    wanted: tuple[slice, slice] = (slice(None), slice(None))
    position: Position = Position()
    excluded: np.ndarray | None = None

    def batches(self) -> Iterator[tuple[int, slice]]:
        """Indices that cut `planes` into small (planes, colours, y, x), for a pass over it all."""
        rows, length = self.planes.shape[:2]
        size = max(1, _BATCH_PIXELS // self.planes[0, 0].size)
        for row in range(rows):
            for first in range(0, length, size):
                yield row, slice(first, first + size)


Apply = Callable[[Block], Work[np.ndarray]]
TileWork = Callable[[np.ndarray], Work[np.ndarray]]


class Reach(NamedTuple):
    """Context across planes.

    Attributes
    ----------
    axis
        One of the sample's `sequences`, by its number among the image's axes.
    planes
        How many planes are needed on either side.
    written
        How many a block should write at least, so that reading the context pays. It is raised
        to `planes` if it is less.
    """

    axis: int
    planes: int
    written: int = 1


@dataclass(frozen=True)
class Kernel:
    """A method fitted to one channel. Applying it never changes it, and cloudpickle can send it.

    Attributes
    ----------
    apply
        Denoises a `Block`, and yields several steps a second so that it can be cancelled.
        MemoryError asks for smaller blocks. For a plain function, see `slice_by_slice`.
    margin
        Pixels of context needed on each side, in the plane.
    alignment
        Blocks start at multiples of this, so that a method's own grid lies as in the whole plane.
    tile
        The largest side of a block, margins included.
    batch_pixels
        Small planes are put together until a block writes about this many pixels.
    reach
        Along the main axis, and then the second, if it uses those.
    record
        What else it takes to repeat the result, such as the hash of the weights.
    fits_each_tile
        Whether the result depends on where the blocks were cut.
    intermediates
        The name and length of each `Series` that `apply` will yield.
    figures
        Pictures of what was learned.
    """

    apply: Apply
    margin: int
    alignment: int = 1
    tile: int = 1024
    batch_pixels: int = 2**19
    reach: tuple[Reach, ...] = ()
    record: Mapping[str, Any] = field(default_factory=dict)
    fits_each_tile: bool = False
    intermediates: Mapping[str, int] = field(default_factory=dict)
    figures: Mapping[str, np.ndarray] = field(default_factory=dict)

    def run(self, tiles: np.ndarray) -> Work[np.ndarray]:
        """Apply a kernel with no reach to (tiles, colours, y, x), as a part of another method."""
        return map_images(self.apply(Block(tiles[None])), lambda result: result[0])


def slice_by_slice(run: TileWork) -> Apply:
    """A kernel's `apply`, from a function of (tiles, colours, y, x)."""
    return partial(_apply_to_tiles, run)


def _apply_to_tiles(run: TileWork, block: Block) -> Work[np.ndarray]:
    planes = block.planes[block.wanted]
    tiles = planes.reshape(-1, *planes.shape[2:])
    return map_images(run(tiles), lambda result: result.reshape(planes.shape))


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
    """A method with its parameters. Its form, flags, recipe and reference come from its fields.

    Attributes
    ----------
    name, title, citation
        For recipes and the command line; for menus; and for a methods paragraph.
    can_use_neighbours
        Whether `fit` heeds the `neighbours` setting. If not, asking for them is an error.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    citation: ClassVar[str]
    can_use_neighbours: ClassVar[bool] = False

    @abstractmethod
    def fit(self, sample: ChannelSample) -> Work[Kernel]:
        """Learn whatever can be learned from one channel, once, and heed `sample.strength`."""

    @property
    def fitting_pixels(self) -> int:
        """How many pixels it would denoise in the time that `fit` takes, to share out progress."""
        return 0
