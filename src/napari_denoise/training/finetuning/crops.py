"""A user's images as crops for fine-tuning, each with the planes around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from math import prod
from typing import Any, Literal

import numpy as np
from scipy import ndimage

from napari_denoise.contract import Block, ChannelSample, Kernel, Position, Reach
from napari_denoise.engine.crops import scattered_crops
from napari_denoise.engine.request import Settings
from napari_denoise.engine.sampling import ChannelNoise, estimate_channels
from napari_denoise.engine.stack import Channel, Stack
from napari_denoise.errors import DenoiseError
from napari_denoise.methods.auto import Auto
from napari_denoise.networks.fusion import REACH
from napari_denoise.noise.smoothing import cell_means
from napari_denoise.work import Step, Stop, Work, hold_progress

FEWEST_PLANES = 6
"""To train against each other: two are taken out, and the rest must still be like the stack."""
_MOST_GROWTH = 1.05
"""Of the squared difference between planes, from adjacent ones to those two apart."""
_MOST_RISE = 1.5
"""Of its power, from squares of 8 pixels to 16. Noise has levelled off there, and a specimen's
power more than doubles."""
_PLANE_CROP, _SMALLEST_PLANE = 160, 64
_STACK_CROPS, _SMALLEST_STACK = (80, 48, 32), 32
"""A stack is cut at the first of these sides that leaves a crop to hold out."""
SPOT_WIDTH = 2
"""In pixels: the blur under which small spots are held against the noise."""
_MOST_PIXELS = 2**25
_HELD_OUT_EVERY, _MOST_HELD_OUT = 4, 16
TURNS, JUDGED_TURNS = 8, 2
_MOST_JUDGED_PIXELS = 2**21


@dataclass(frozen=True, eq=False)
class Origin:
    """A channel of one image.

    Attributes
    ----------
    number
        Of the image.
    default
        The kernel that the default method fits to it.
    reach
        The axes along which it is trained as a stack, if any.
    """

    number: int
    found: ChannelNoise
    sample: ChannelSample
    default: Kernel
    reach: tuple[Reach, ...]


@dataclass(frozen=True)
class Crop:
    """(second axis, main axis, colours, y, x), in units of its channel's noise."""

    noisy: np.ndarray
    clean: np.ndarray | None
    origin: Origin
    position: Position
    pilot: np.ndarray | None = None
    """The default's result, if the crop is to be its own target."""

    @property
    def mode(self) -> Literal["pairs", "self-supervised", "adjacent planes"]:
        """What its targets are."""
        if self.clean is not None:
            return "pairs"
        return "adjacent planes" if self.pilot is None else "self-supervised"

    def denoise(
        self, kernel: Kernel, planes: np.ndarray, wanted: tuple[slice, slice] = np.s_[:, :]
    ) -> Work[np.ndarray]:
        """The `wanted` ones of these planes in the crop's place, corrected as in a run."""
        found, settings = self.origin.found, Settings()
        corrected = found.corrections.around(
            kernel,
            hot_pixels=settings.remove_hot_pixels,
            stripes=settings.remove_stripes,
            rounds=False,
        )
        position = self.position.part(slice(None), slice(planes.shape[1]))
        block = Block(planes.astype(float) * found.scale + found.offset, wanted, position)
        result = yield from hold_progress(corrected.apply(block))
        return ((result - found.offset) / found.scale).astype(np.float32)

    def with_pilot(self) -> Work["Crop"]:
        return replace(self, pilot=(yield from self.denoise(self.origin.default, self.noisy)))

    @cached_property
    def turns(self) -> np.ndarray:
        """If the crop is its own target: each pixel's turn to be hidden when weights are judged.

        Only the first `JUDGED_TURNS` are taken, and their pixels are never trained toward.
        """
        rng = np.random.default_rng([span.start for span in self.position.index])
        return rng.integers(TURNS, size=self.noisy[:, :, :1].shape, dtype=np.uint8)

    @cached_property
    def coarseness(self) -> float:
        """How many times stronger than white noise its noise is, at the size of a small spot.

        It is measured between planes, so it is 1 where they are not each other's targets.
        """
        if self.mode != "adjacent planes":
            return 1
        changes = np.diff(self.noisy[0, :FEWEST_PLANES], axis=0) / np.sqrt(2)
        blurred = ndimage.gaussian_filter(changes, SPOT_WIDTH, mode="wrap", axes=(2, 3))
        return max(float(blurred.std()) * 2 * SPOT_WIDTH * np.pi**0.5, 1)


def gather_crops(
    noisy: Sequence[Stack], clean: Sequence[Any] | None, device: str
) -> Work[list[Crop]]:
    """From all over the images. If some are stacks of alike planes, from those alone."""
    if clean is not None and len(clean) != len(noisy):
        raise DenoiseError(f"Got {len(noisy)} noisy images but {len(clean)} clean ones.")
    crops: list[Crop] = []
    for number, stack in enumerate(noisy):
        if clean is not None and np.shape(clean[number]) != stack.shape:
            raise DenoiseError(
                f"A noisy image has shape {stack.shape}, its clean one {np.shape(clean[number])}."
            )
        truth = None if clean is None else Stack(clean[number], stack.axes)
        budget = _MOST_PIXELS // (len(noisy) * len(stack.channels))
        for found in (yield from estimate_channels(stack)):
            if found.scale:
                sample = found.sample_for(stack, Settings(device=device), Stop(), None)
                default = yield from hold_progress(Auto().fit(sample))
                origin = Origin(number, found, sample, default, default.reach or _missed(sample))
                crops += yield from _cut(stack, truth, origin, budget)
    crops = [crop for crop in crops if crop.origin.reach] or crops
    if len(crops) < _HELD_OUT_EVERY:
        raise DenoiseError(
            f"Too little to train on: it takes about {_PLANE_CROP + 1}x{_PLANE_CROP + 1} noisy "
            f"pixels in planes of at least {_SMALLEST_PLANE}x{_SMALLEST_PLANE}, or a stack of "
            "such planes, with no missing values."
        )
    if len({crop.noisy.shape[2] for crop in crops}) > 1:
        raise DenoiseError("Train on grey images or on RGB images, not on both at once.")
    return crops


def is_still(planes: np.ndarray) -> bool:
    """Whether (planes, ..., y, x) differ as noise does, however far apart.

    It asks no noise model, since training is for noise that the model misreads.
    """
    near, far = (planes[lag:] - planes[:-lag] for lag in (1, 2))
    rows, columns = (side // 16 for side in planes.shape[-2:])
    squares = cell_means(near[..., : 16 * rows, : 16 * columns])
    larger = squares.reshape(-1, rows, 2, columns, 2).mean((2, 4))
    fine, coarse = (each.var((-2, -1), ddof=1).mean() for each in (squares, larger))
    return bool(
        np.mean(far**2) < _MOST_GROWTH * np.mean(near**2) and 4 * coarse < _MOST_RISE * fine
    )


def _missed(sample: ChannelSample) -> tuple[Reach, ...]:
    """An axis along which the specimen is still. Strange noise can hide that from the default."""
    for axis, _, length in sample.sequences:
        run = next(sample.read_runs(axis, 2 * FEWEST_PLANES))
        if length >= FEWEST_PLANES and min(run.shape[2:]) >= _SMALLEST_STACK and is_still(run):
            return (Reach(axis, min(REACH, length - 1)),)
    return ()


def split(crops: list[Crop]) -> tuple[list[Crop], list[Crop]]:
    """Crops to train on, and crops to judge by. They have no target in common.

    Where each pixel's noise is its own, pixels are held out, all over. That shows what training
    does to the very places that it learns from, for better and for worse.
    """
    if crops[0].mode == "self-supervised":
        return crops, crops[:: -(-sum(crop.turns.size for crop in crops) // _MOST_JUDGED_PIXELS)]
    held_out = crops[1::_HELD_OUT_EVERY]
    training = [crop for n, crop in enumerate(crops) if n % _HELD_OUT_EVERY != 1]
    return training, held_out[:: -(-len(held_out) // _MOST_HELD_OUT)]


def _positions(
    stack: Stack, channel: Channel, reaches: Sequence[Reach], side: int
) -> Iterator[Position]:
    """Of crops that do not overlap, each long enough to give its middle plane a full reach."""
    corners = set()
    for plane, window in scattered_crops(stack, side):
        index = list(stack.crop(channel, plane, window))
        for axis, planes, _ in reaches:
            # Two more, as so many planes are taken out to be targets.
            length = min(2 * planes + 3, stack.shape[axis])
            start = length * min(index[axis].start // length, stack.shape[axis] // length - 1)
            index[axis] = slice(start, start + length)
        corner = tuple(span.start for span in index)
        if corner not in corners:
            corners.add(corner)
            yield stack.layout.position(tuple(index), *(reach.axis for reach in reaches))


def _cut(stack: Stack, truth: Stack | None, origin: Origin, budget: int) -> Work[list[Crop]]:
    found, reaches = origin.found, origin.reach
    if min(stack.plane_shape) < (_SMALLEST_STACK if reaches else _SMALLEST_PLANE):
        return []
    for side in _STACK_CROPS if reaches else (_PLANE_CROP,):
        remaining = _positions(stack, found.channel, reaches, side)
        positions = list(islice(remaining, _HELD_OUT_EVERY))
        if len(positions) == _HELD_OUT_EVERY:
            break
    pixels = prod(span.stop - span.start for span in positions[0].index)
    positions += islice(remaining, max(budget // pixels - len(positions), 0))
    crops = []
    for position in positions:
        noisy = found.corrections.to_noise_units(
            position.arrange(stack.read(position.index)), position
        )
        clean = position.arrange(truth.read(position.index)).astype(float) if truth else None
        is_whole = np.isfinite(noisy).all() and (clean is None or np.isfinite(clean).all())
        if is_whole and np.ptp(noisy, (2, 3, 4)).all():
            crops.append(Crop(noisy, clean, origin, position))
        yield Step(0)
    return _at_one_exposure(crops) if truth and crops else crops


def _at_one_exposure(crops: list[Crop]) -> list[Crop]:
    """With a longer exposure brought to the noisy image's scale, so that intensities are kept."""
    clean = np.array([crop.clean for crop in crops])
    noisy = np.array([crop.noisy for crop in crops])
    for colour in range(noisy.shape[3]):
        own = np.s_[:, :, :, colour]
        # Smoothed, since noise in the target would flatten the fitted slope.
        x, y = (
            ndimage.uniform_filter(images[own], 9, axes=(3, 4))[..., ::4, ::4].ravel()
            for images in (clean, noisy)
        )
        if not np.ptp(x) or np.corrcoef(x, y)[0, 1] < 0.5:
            raise DenoiseError(
                "A clean image does not show what its noisy one does. Check the pairs."
            )
        gain, offset = np.polyfit(x - x.mean(), y, 1)
        clean[own] = gain * (clean[own] - x.mean()) + offset
    pairs = zip(crops, clean.astype(np.float32), strict=True)
    return [replace(crop, clean=matched) for crop, matched in pairs]
