"""A user's crops as a network's inputs and targets."""

import numpy as np
import torch
from numpy.random import Generator
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from napari_denoise.networks.files import Network
from napari_denoise.networks.fusion import REACH, FusionModule, group_means
from napari_denoise.networks.inference import network_inputs
from napari_denoise.networks.self_supervision import self_supervised
from napari_denoise.padding import pad_to
from napari_denoise.training.finetuning.crops import JUDGED_TURNS, Crop

_PATCH, _BATCH = 64, 8
_AREA_PER_EVENT = 32**2
_EVENT_SHARE = 0.3
"""Of the patches. With events in all, little is learned about the specimen."""
_CHANGE_WIDTH, _CHANGE_MEDIANS = 2.5, 4
"""Blurred by so many pixels, noise is rarely so many times its median size (2.7 of its std)."""
_EVENT_WEIGHT = 4
"""Errors at an event's peak count so many times more, as least squares shrinks what is rare."""
HIDDEN_SHARE = 0.2
_PILOT_WEIGHT = 0.12
"""Of the pixels that are not scored against the noisy image. They are held to the default's result,
which keeps the network from following the few others' noise."""


def without_planes(planes: np.ndarray, own: int, taken: list[int]) -> tuple[np.ndarray, int]:
    """The planes with those `taken` cut out of the main axis, and where `own` then lies."""
    return np.delete(planes, taken, 1), own - sum(plane < own for plane in taken)


def events(rng: Generator, shape: tuple[int, ...], starts: range) -> np.ndarray:
    """Spots that light up in one of the planes `starts`, and fade, some of them at once.

    A still specimen would teach a network to average everything. These keep it alert to change.

    Returns
    -------
    np.ndarray
        For planes of that shape, (main axis, 1, y, x) in units of the noise.
    """
    _, length, _, rows, columns = shape
    count = -(-rows * columns // _AREA_PER_EVENT)
    width, height, decay = np.exp(
        rng.uniform(np.log([1.2, 1, 0.2]), np.log([5, 4, 10]), (count, 3))
    ).T
    down, across = (
        np.exp(-0.5 * ((np.arange(side)[:, None] - rng.uniform(0, side, count)) / width) ** 2)
        for side in (rows, columns)
    )
    age = np.arange(length)[:, None] - rng.choice(starts, count)
    course = height * np.exp(-np.abs(age) / decay) * (age >= 0)
    return ((course[:, None] * down) @ across.T)[:, None].astype(np.float32)


def stack_example(
    rng: Generator, noisy: np.ndarray, clean: np.ndarray | None
) -> tuple[np.ndarray, tuple[int, int], np.ndarray]:
    """Planes, the index of the one to denoise, and the one or two whose mean is its target.

    With no clean planes, the target is the mean of the planes before and after (Noise2Noise,
    Lehtinen et al. 2018). They are cut out, so that none of their noise is in the input.
    """
    row, own = (int(rng.integers(length)) for length in noisy.shape[:2])
    if clean is not None:
        return noisy, (row, own), clean[row, [own]]
    taken = [plane for plane in (own - 1, own + 1) if 0 <= plane < noisy.shape[1]]
    planes, own = without_planes(noisy, own, taken)
    return planes, (row, own), noisy[row, taken]


def _unchanged(targets: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Where the two targets agree. Elsewhere their mean would teach to flatten events.

    The noise in their difference is uncorrelated with that in their mean, so this adds no bias.
    """
    change = np.abs(
        ndimage.gaussian_filter((targets[0] - targets[1]) / std, _CHANGE_WIDTH, axes=(1, 2))
    )
    return ndimage.maximum_filter(change, 7, axes=(1, 2)) <= _CHANGE_MEDIANS * np.median(change)


def _example(rng: Generator, crop: Crop, side: int, network: Network, exact: bool) -> list[Tensor]:
    """The loss's weights, the target, and the network's inputs, for a random patch."""
    top, left = (int(rng.integers(length - side + 1)) for length in crop.noisy.shape[3:])
    # No transposes: the noise may be correlated along rows only.
    flips = tuple(axis for axis in (-2, -1) if rng.random() < 0.5)

    def patch(planes: np.ndarray) -> np.ndarray:
        flipped = np.flip(planes[..., top : top + side, left : left + side], flips)
        return pad_to(flipped, multiple=network.alignment)

    noise = tuple(model.model_copy(update={"exact": exact}) for model in crop.origin.sample.noise)
    noisy, reference = patch(crop.noisy), crop.pilot if crop.clean is None else crop.clean
    planes, (row, own), beside = stack_example(
        rng, noisy, None if reference is None else patch(reference)
    )
    given, target = planes[row, own][None], beside.mean(0)[None]
    told = network_inputs(given, noise)[1:]
    std = told[0].numpy()
    weights = np.ones_like(std)
    if len(beside) > 1:
        weights *= _unchanged(beside, std[0])
    added, neighbours = np.zeros_like(std), []
    if isinstance(network, FusionModule):
        if rng.random() < _EVENT_SHARE:
            flashes = events(rng, planes.shape, range(own - 3, own + 2)) * std[0] * crop.coarseness
            planes, added = planes + flashes, flashes[own][None]
        grey = torch.from_numpy(np.ascontiguousarray(planes[:, :, 0]))
        means, counts = group_means(grey, row, range(own, own + 1), REACH)
        # Crops with and without a second axis may share a batch.
        neighbours = [F.pad(means, (0, 0, 0, 0, 0, counts.shape[1] - means.shape[1])), counts]
        weights *= 1 + _EVENT_WEIGHT * np.minimum(added / (std * crop.coarseness), 1)

    if crop.pilot is not None:
        usable = patch(crop.turns[row, own])[0] >= JUDGED_TURNS
        pilot = target + added
        scored, goal, *inputs = self_supervised(
            rng, given + added, pilot, noise, usable, HIDDEN_SHARE
        )
        goal = goal.where(scored > 0, torch.from_numpy(pilot))
        scored = scored.where(scored > 0, _PILOT_WEIGHT)
        twice = [each.repeat_interleave(2, 0) for each in neighbours]
        return [scored * torch.from_numpy(weights), goal, *inputs, *twice]
    images = (torch.from_numpy(each) for each in (weights, target + added, given + added))
    return [*images, *told, *neighbours]


def random_batch(rng: Generator, crops: list[Crop], network: Network, exact: bool) -> list[Tensor]:
    """The loss's weights, the targets, and the network's inputs, on its device.

    `exact` is for the network that is told that its noise is white and of a known level.
    """
    side = min(_PATCH, *(min(crop.noisy.shape[3:]) // 8 * 8 for crop in crops))
    examples: list[list[Tensor]] = []
    while sum(len(example[0]) for example in examples) < _BATCH:
        examples.append(_example(rng, crops[rng.integers(len(crops))], side, network, exact))
    device = next(network.parameters()).device
    return [torch.cat(tensors).to(device) for tensors in zip(*examples, strict=True)]
