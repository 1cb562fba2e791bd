"""Judging methods on held-out crops, fitted and corrected as they are in a run."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch.nn import functional as F

from napari_denoise.contract import Denoiser, Kernel
from napari_denoise.networks.self_supervision import with_hidden
from napari_denoise.training.finetuning.crops import JUDGED_TURNS, TURNS, Crop, Origin
from napari_denoise.training.finetuning.examples import events, without_planes
from napari_denoise.work import Work

_PIXELS, _EVENT_PIXELS = 2**18, 2**16
"""Of the held-out planes, about so many are denoised for each verdict."""
_BLOCK = 16
_SURE = 3
"""In standard errors: a smaller gain may be chance."""
_GAP_ALLOWANCE = 0.005
"""Of the noise's variance. Cutting targets out leaves a gap, to which a network trained that way is
used and the default is not. On moving spots, that overstated its gain by half as much as this."""
_LEAST_KEPT = 0.9
"""Of the height that the earlier method leaves to a brief event."""


class Score(NamedTuple):
    """How a method does on the held-out crops.

    Attributes
    ----------
    errors
        Of each block, in noise variances, and up to a constant.
    allowance
        By how much a fall in those may be overstated.
    kept
        The share of their height that events added to a stack keep in their first plane.
    preview
        A crop beside its denoised self, (colours, y, x) in the image's units.
    """

    errors: np.ndarray
    allowance: float
    kept: float
    preview: np.ndarray

    def gain_over(self, other: "Score") -> float:
        return float((other.errors - self.errors).mean())

    def objection(self, other: "Score") -> str | None:
        """Why this is not to be preferred to the other, unless it is."""
        standard_error = (other.errors - self.errors).std() / np.sqrt(len(self.errors))
        if not self.gain_over(other) - _SURE * standard_error > self.allowance:
            return "there was no clear gain on held-out data"
        if self.kept < _LEAST_KEPT * other.kept:
            return f"brief events kept {self.kept:.0%} of their height, down from {other.kept:.0%}"
        return None


class _Trial(NamedTuple):
    """Planes, those to denoise, what their result should be near, and each pixel's weight."""

    planes: np.ndarray
    wanted: tuple[slice, slice]
    target: np.ndarray
    weights: np.ndarray | float = 1


def _only(row: int, plane: int) -> tuple[slice, slice]:
    return np.s_[row : row + 1, plane : plane + 1]


def _some_planes(crop: Crop, pixels: int) -> Iterator[tuple[int, int]]:
    rows, length = crop.noisy.shape[:2]
    count = min(rows * length, max(1, pixels // crop.noisy[0, 0, 0].size))
    for number in np.linspace(0, rows * length, count, endpoint=False):
        yield divmod(int(number), length)


def _trials(rng: Generator, crop: Crop, share: float) -> Iterator[_Trial]:
    """For that share of a verdict's pixels."""
    noisy = crop.noisy
    if crop.pilot is not None:
        for turn in range(JUDGED_TURNS):
            hidden = crop.turns == turn
            planes = with_hidden(rng, noisy, crop.pilot, crop.origin.sample.noise, hidden)
            yield _Trial(planes, np.s_[:, :], noisy, TURNS * hidden)
        return
    for row, own in _some_planes(crop, int(share * _PIXELS)):
        if crop.clean is not None:
            yield _Trial(noisy, _only(row, own), crop.clean[row, own])
            continue
        # The next plane has changed a little, which would reward blur, and the one after it
        # twice as much. Extrapolating them back cancels that, for drift and for sudden events.
        step = 1 if 2 * own < noisy.shape[1] else -1
        near, far = own + step, own + 2 * step
        planes, own = without_planes(noisy, own, [near, far])
        yield _Trial(planes, _only(row, own), 2 * noisy[row, near] - noisy[row, far])


def _event_heights(rng: Generator, kernel: Kernel, crop: Crop, share: float) -> Work[np.ndarray]:
    """Of events that are added to a stack: as the result shows them, and as they were."""
    heights = np.zeros(2)
    for row, own in _some_planes(crop, int(share * _EVENT_PIXELS)):
        flashes = crop.coarseness * events(rng, crop.noisy.shape, range(own, own + 1))
        plain = yield from crop.denoise(kernel, crop.noisy, _only(row, own))
        changed = yield from crop.denoise(kernel, crop.noisy + flashes, _only(row, own))
        heights += np.mean((changed - plain) * flashes[own]), np.mean(flashes[own] ** 2)
    return heights


def score(method: Denoiser | None, crops: list[Crop]) -> Work[Score]:
    """Of that method, or of the default. Every method gets the same trials."""
    kernels: dict[Origin, Kernel] = {}
    for origin in dict.fromkeys(crop.origin for crop in crops):
        kernels[origin] = (yield from method.fit(origin.sample)) if method else origin.default
    rng, blocks, heights, share = np.random.default_rng(0), [], np.zeros(2), 1 / len(crops)
    for crop in crops:
        kernel, errors = kernels[crop.origin], []
        for planes, wanted, target, weights in _trials(rng, crop, share):
            result = yield from crop.denoise(kernel, planes, wanted)
            errors.append((weights * np.square(result - target)).mean(2))
        by_plane = torch.from_numpy(np.mean(errors, 0)).flatten(0, 1)
        # Other trials' errors are alike in all planes of a place, and come as one plane.
        blocks.append(F.avg_pool2d(by_plane, _BLOCK, ceil_mode=True).flatten())
        if crop.origin.reach:
            heights += yield from _event_heights(rng, kernel, crop, share)
    found = crop.origin.found
    preview = np.concatenate([planes[wanted][0, 0], result[0, 0]], 2) * found.scale + found.offset
    allowance = _GAP_ALLOWANCE if crop.mode == "adjacent planes" else 0
    return Score(
        np.hstack(blocks), allowance, heights[0] / heights[1] if heights[1] else 1, preview
    )
