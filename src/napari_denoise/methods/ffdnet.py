"""FFDNet as a method."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from napari_denoise.contract import Calibration, Denoiser, Kernel
from napari_denoise.methods.gaussian import equivalent_white_std, signal_range
from napari_denoise.work import Work, at_once

_STRONGEST = 60 / 255
"""The network knows noise up to 75/255; this leaves room for a map that varies."""
_LEEWAY = np.full((1, 1, 1), 2.5)
"""Times the noise's power: more than a sound result ever removes."""


class FFDNet(Denoiser):
    """A plain convolutional network with a per-pixel noise map (Zhang, Zuo and Zhang 2018)."""

    name = "ffdnet"
    title = "FFDNet"
    citation = "Zhang, Zuo and Zhang 2018"
    can_use_neighbours = True

    weights: Literal["shipped", "authors"] | Path = Field(
        "shipped",
        description="'shipped'; 'authors', which downloads the paper's weights once; or a path.",
    )

    def _weights_file(self, colours: int) -> Path:
        from napari_denoise.networks.files import SHIPPED

        if self.weights == "shipped":
            return SHIPPED / f"ffdnet-{'grey' if colours == 1 else 'colour'}.safetensors"
        if self.weights == "authors":
            from napari_denoise.networks.matconvnet import fetch

            return fetch(colours)
        return self.weights.expanduser()

    def prepare(self, calibration: Calibration) -> Work[Kernel]:
        from napari_denoise.networks.ffdnet import FFDNetModule
        from napari_denoise.networks.inference import Runner, load
        from napari_denoise.noise.residual import within_noise

        network, digest = load(self._weights_file(len(calibration.noise)), FFDNetModule)
        # It knows white noise only, so correlated noise is declared as stronger.
        noise = [m.scaled(float(equivalent_white_std(m.power))) for m in calibration.noise]
        low, high = signal_range(calibration.sample)
        span = max(high - low, max(float(model.std(high)) for model in noise) / _STRONGEST)
        low = (low + high - span) / 2
        noise = [model.rescaled(low, span) for model in noise]
        # It outputs the image itself, for which bfloat16 has too few bits.
        runner = Runner(network, noise, calibration.device, reduced=False)

        def run(tiles: np.ndarray) -> Work[np.ndarray]:
            result = (yield from runner((tiles - low) / span)) * span + low
            # Its own error exceeds the noise of a nearly clean image.
            brighter = zip(calibration.noise, np.maximum(tiles, result).swapaxes(0, 1), strict=True)
            std = np.stack([model.std(planes) for model, planes in brighter], 1, dtype=np.float32)
            change = (result - tiles) / std
            return tiles + std * within_noise(change, np.zeros_like(change), _LEEWAY)

        record = {"weights_sha256": digest}
        return at_once(Kernel(run, 32, network.alignment, 640, runner.batch_pixels, record))
