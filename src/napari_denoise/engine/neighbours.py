"""Using the planes before and after, where they show the same thing.

A plane is averaged with its neighbours and then denoised for the weaker noise. Wherever a
neighbour differs by more than noise, the plane's own denoised self takes its place. So moving
and flashing objects get the result of a single plane, and leave no trail.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from napari_denoise.contract import Calibration, Kernel
from napari_denoise.noise.model import NoiseModel
from napari_denoise.noise.residual import wide_mean
from napari_denoise.noise.simulate import variance_after_blur
from napari_denoise.runtime.threads import in_parallel
from napari_denoise.work import Work, part, quietly

_SCALES = (1.3, 3.5)
"""Differences are sought at these blurs, in pixels."""
_HALF_WEIGHT = 5
"""The difference, in variances of chance, at which a neighbour counts half."""


def _blur(images: np.ndarray, width: float) -> np.ndarray:
    return ndimage.gaussian_filter(images, width, axes=(-2, -1), truncate=2.5)


@dataclass(frozen=True)
class Neighbours:
    reach: int
    noise: tuple[NoiseModel, ...]
    kernels: dict[int, Kernel]
    """For the mean of that many planes."""
    chance: list[np.ndarray]
    """At each scale, the variance of blurred unit noise for each colour."""

    @classmethod
    def prepare(
        cls,
        prepare: Callable[[Calibration], Work[Kernel]],
        calibration: Calibration,
        reach: int,
        length: int,
    ) -> Work["Neighbours"]:
        kernels = {}
        for count in range(min(reach + 1, length), min(2 * reach + 1, length) + 1):
            noise = tuple(model.scaled(count**-0.5) for model in calibration.noise)
            averaged = replace(calibration, noise=noise)
            kernels[count] = yield from prepare(averaged)
        chance = [
            np.array(
                [[[variance_after_blur(m.power, width)]] for m in calibration.noise], np.float32
            )
            for width in _SCALES
        ]
        return cls(reach, calibration.noise, kernels, chance)

    def _vote(self, own: np.ndarray, pilot: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The neighbour where it agrees with the plane, and the pilot where it does not."""
        # Bleaching and flicker are no reason to refuse a neighbour.
        other = other + wide_mean(own - other)
        level = _blur(own + other, _SCALES[0]) / 2
        variance = 2 * np.array(
            [m.variance(at) for m, at in zip(self.noise, level, strict=True)], "f4"
        )
        surprise = np.zeros(own.shape[1:], np.float32)
        for width, chance in zip(_SCALES, self.chance, strict=True):
            scores = _blur(other - own, width) ** 2 / (chance * _blur(variance, width))
            surprise = np.maximum(surprise, _blur(scores.mean(0), 1.5 * width))
        weight = 1 / (1 + (ndimage.maximum_filter(surprise, 3) / _HALF_WEIGHT) ** 4)
        return pilot + weight * (other - pilot)

    def denoise(self, single: Kernel, noisy: np.ndarray, wanted: slice) -> Work[np.ndarray]:
        pilots = yield from part(single.run(noisy[wanted]), 0, 0.5)
        means, counts = [], []
        for plane, pilot in zip(range(len(noisy))[wanted], pilots, strict=True):
            around = range(max(plane - self.reach, 0), min(plane + self.reach + 1, len(noisy)))
            tasks = [
                partial(self._vote, noisy[plane], pilot, noisy[n]) for n in around if n != plane
            ]
            votes = yield from quietly(in_parallel(tasks), 0.5)
            means.append((noisy[plane] + sum(votes)) / len(around))
            counts.append(len(around))
        result = np.array(means)
        for count in set(counts):
            alike = np.equal(counts, count)
            result[alike] = yield from quietly(self.kernels[count].run(result[alike]), 0.5)
        return result
