"""IDIP's samples as in the paper: networks on random input, fitted to two targets."""

from typing import Any

import numpy as np

from napari_denoise.contract import Calibration
from napari_denoise.methods.gaussian import Stabilised
from napari_denoise.methods.idip import IDIP
from napari_denoise.networks.image_prior import ImageFit, fit_until_worse, is_too_late
from napari_denoise.noise.residual import within_noise
from napari_denoise.runtime.device import choose_device
from napari_denoise.work import Work, converted


class RandomStart:
    batch_pixels = 1
    learning_pixels = 0

    def __init__(self, method: IDIP, calibration: Calibration) -> None:
        self._method, self._calibration = method, calibration
        self._channel = Stabilised(calibration)
        self.record: dict[str, Any] = {}

    def samples(self, noisy: np.ndarray, mixed: np.ndarray) -> Work[np.ndarray]:
        if is_too_late(self._calibration.stop):
            return np.broadcast_to(noisy, mixed.shape)
        channel = self._channel
        work = self._fit(channel.forward(noisy), channel.forward_clean(mixed[:, 0]))
        return (yield from converted(work, channel.inverse))[:, None]

    def _fit(self, noisy: np.ndarray, mixed: np.ndarray) -> Work[np.ndarray]:
        calibration, power = self._calibration, self._channel.power
        # The sum of the two losses is, up to a constant, twice the loss against their midpoint.
        targets = (mixed + noisy) / 2 if self._method.targets == "noisy+mixed" else mixed
        rng, device = np.random.default_rng(calibration.seed), choose_device(calibration.device)
        fit = ImageFit(rng, targets, device, width=32, jitter=0.7, smoothing=0, weight_decay=2)
        consensus = mixed.mean(0)

        def distance_from_priors(images: np.ndarray) -> float:
            """It falls while the fit learns the image, and rises once it learns the noise."""
            return float(np.mean((images.mean(0) - consensus) ** 2))

        return fit_until_worse(
            fit,
            lambda images: within_noise(images, noisy, power),
            distance_from_priors,
            self._method.iterations or 1500,
            patience=50,
            stop=calibration.stop,
        )
