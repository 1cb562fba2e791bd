"""One DIP fit, and the rule that stops it."""

import numpy as np

from napari_denoise.methods.dip import DIP, SNAPSHOTS
from napari_denoise.methods.gaussian import Stabilised, equivalent_white_std
from napari_denoise.networks.image_prior import ImageFit, fit_until_worse, is_too_late
from napari_denoise.noise.residual import within_noise
from napari_denoise.noise.simulate import coloured_noise
from napari_denoise.runtime.device import choose_device
from napari_denoise.work import Step, Work, relayed

_PROBE = 0.2
"""Known noise added to the target, in noise stds. How much of it the fit has absorbed tells how
much of the unknown noise it has (Stein's unbiased risk estimate, by Monte Carlo)."""


class _Snapshots:
    """Evenly spaced previews of a run of unknown length, in bounded memory."""

    def __init__(self, count: int) -> None:
        self._count, self._seen, self._spacing = count, 0, 1
        self._kept: list[np.ndarray] = []

    def watch(self, step: Step) -> Step:
        if step.preview is not None:
            if self._seen % self._spacing == 0:
                self._kept.append(step.preview)
            self._seen, self._latest = self._seen + 1, step.preview
            if len(self._kept) > 4 * self._count:
                self._kept, self._spacing = self._kept[::2], 2 * self._spacing
        return step

    def series(self) -> np.ndarray:
        kept = [*self._kept, self._latest]
        return np.array([kept[round(at)] for at in np.linspace(0, len(kept) - 1, self._count)])


def fit_tile(method: DIP, channel: Stabilised, noisy: np.ndarray) -> Work[np.ndarray]:
    calibration = channel.calibration
    if is_too_late(calibration.stop):
        yield Step(1, intermediates={SNAPSHOTS: np.array([noisy] * method.snapshots)})
        return noisy
    rng = np.random.default_rng(calibration.seed)
    probe = np.array([[coloured_noise(rng, power, noisy.shape[2:]) for power in channel.power]])
    target = noisy + _PROBE * probe
    smoothing = method.smoothing * float(equivalent_white_std(channel.power).mean())
    device = choose_device(calibration.device)
    fit = ImageFit(rng, target, device, method.width, 1.4, smoothing, weight_decay=2)

    def estimated_error(image: np.ndarray) -> float:
        residual = image - noisy
        return float(np.mean(residual**2 + 2 / _PROBE * probe * residual) - channel.power.mean())

    def finished(image: np.ndarray) -> np.ndarray:
        return within_noise(image, target, channel.power)

    snapshots = _Snapshots(method.snapshots)
    limits = method.iterations, method.patience, calibration.stop
    work = fit_until_worse(fit, finished, estimated_error, *limits)
    result = yield from relayed(work, snapshots.watch)
    yield Step(1, intermediates={SNAPSHOTS: snapshots.series()})
    return result
