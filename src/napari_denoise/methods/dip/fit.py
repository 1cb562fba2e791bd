"""One DIP fit, and the rule that stops it."""

from functools import partial

import numpy as np
import torch

from napari_denoise.methods.dip import DIP, SNAPSHOTS
from napari_denoise.methods.gaussian import Stabilised
from napari_denoise.networks.image_prior import ImageFit, fit_until_worse, is_too_late
from napari_denoise.noise.model import equivalent_white_std
from napari_denoise.noise.residual import estimated_squared_error, restore_detail
from napari_denoise.noise.simulate import coloured_noise
from napari_denoise.runtime.device import fit_on
from napari_denoise.work import Preview, Series, Step, Work, map_steps

_PROBE = 0.2
"""Known noise added to the target, in noise stds, for `estimated_squared_error`."""


class _Snapshots:
    """Evenly spaced previews of a run of unknown length, in bounded memory."""

    def __init__(self, count: int) -> None:
        self._count, self._seen, self._spacing = count, 0, 1
        self._kept: list[np.ndarray] = []

    def watch(self, step: Step) -> Step:
        if isinstance(step, Preview):
            if self._seen % self._spacing == 0:
                self._kept.append(step.image)
            self._seen, self._latest = self._seen + 1, step.image
            if len(self._kept) > 4 * self._count:
                self._kept, self._spacing = self._kept[::2], 2 * self._spacing
        return step

    def series(self) -> np.ndarray:
        kept = [*self._kept, self._latest]
        return np.array([kept[round(at)] for at in np.linspace(0, len(kept) - 1, self._count)])


def fit_tile(method: DIP, channel: Stabilised, noisy: np.ndarray) -> Work[np.ndarray]:
    return fit_on(channel.sample.device, partial(_fit, method, channel, noisy))


def _fit(
    method: DIP, channel: Stabilised, noisy: np.ndarray, device: torch.device
) -> Work[np.ndarray]:
    sample = channel.sample
    if is_too_late(sample.stop):
        yield Series(1, images={SNAPSHOTS: np.array([noisy] * method.snapshots)})
        return noisy
    rng = np.random.default_rng(sample.seed)
    probe = np.array([[coloured_noise(rng, power, noisy.shape[2:]) for power in channel.power]])
    target = noisy + _PROBE * probe
    smoothing = method.smoothing * float(equivalent_white_std(channel.power).mean())
    fit = ImageFit(rng, target, device, method.width, 1.4, smoothing, weight_decay=2)

    def estimated_error(image: np.ndarray) -> float:
        return estimated_squared_error(noisy, image, noisy, probe, _PROBE, channel.power.mean())

    def finished(image: np.ndarray) -> np.ndarray:
        return restore_detail(image, target, channel.power)

    snapshots = _Snapshots(method.snapshots)
    limits = method.iterations, method.patience, sample.stop
    work = fit_until_worse(fit, finished, estimated_error, *limits)
    result = yield from map_steps(work, snapshots.watch)
    yield Series(1, images={SNAPSHOTS: snapshots.series()})
    return result
