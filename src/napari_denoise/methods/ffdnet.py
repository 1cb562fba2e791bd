"""FFDNet as a method."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field

from napari_denoise.contract import ChannelSample, Denoiser, Kernel, slice_by_slice
from napari_denoise.methods.gaussian import signal_range
from napari_denoise.methods.neighbours import with_neighbours
from napari_denoise.noise.model import equivalent_white_std
from napari_denoise.weights import SHIPPED
from napari_denoise.work import Work, completed

_GRID_BLUR = 4
"""In pixels. A narrower blur takes real fine texture for the grid."""
_CHANCE = 1 / (2 * np.sqrt(np.pi) * _GRID_BLUR)
"""The share of white noise's std that is left under that blur."""
_LEEWAY = 3.75
"""Times the noise's variance: more than a sound result ever removes."""
_CONTRAST = 100
"""In noise stds: beside anything this bright, the network leaves a halo above the noise."""


def without_grid(result: np.ndarray, noisy: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Take from (..., y, x) the patterns of alternate rows and columns that `noisy` lacks.

    FFDNet makes each pixel of a 2x2 square in another output channel, and their errors differ.
    """
    from scipy import ndimage

    down, across = (np.resize(np.array([1, -1], np.float32), side) for side in result.shape[-2:])
    for signs in (down[:, None], across, np.outer(down, across)):
        made, given = (
            ndimage.gaussian_filter(each * signs, _GRID_BLUR, mode="mirror", axes=(-2, -1))
            for each in (result, noisy)
        )
        given -= given.clip(-_CHANCE * std, _CHANCE * std)
        result = result - signs * (made - made.clip(np.minimum(given, 0), np.maximum(given, 0)))
    return result


def sigma_filter(noisy: np.ndarray, std: np.ndarray) -> np.ndarray:
    """Average each pixel of (..., y, x) with its neighbours within two stds of it (Lee 1983)."""
    padded = np.pad(noisy, [(0, 0)] * (noisy.ndim - 2) + [(1, 1)] * 2, mode="symmetric")
    height, width = noisy.shape[-2:]
    total, count = np.zeros_like(noisy), np.zeros_like(noisy)
    for y, x in np.ndindex(3, 3):
        step = padded[..., y : y + height, x : x + width] - noisy
        alike = np.abs(step) <= 2 * std
        total += step * alike
        count += alike
    return noisy + total / count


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
        if self.weights == "shipped":
            return SHIPPED / f"ffdnet-{'grey' if colours == 1 else 'colour'}.safetensors"
        if self.weights == "authors":
            from napari_denoise.networks.matconvnet import fetch

            return fetch(colours)
        return self.weights.expanduser()

    def fit(self, sample: ChannelSample) -> Work[Kernel]:
        return with_neighbours(self._fit_planes, sample)

    def _fit_planes(self, sample: ChannelSample) -> Work[Kernel]:
        from scipy import ndimage

        from napari_denoise.networks.ffdnet import STRONGEST, FFDNetModule
        from napari_denoise.networks.inference import Runner, load
        from napari_denoise.noise.residual import limit_residual

        sample = sample.at_strength()
        network, digest = load(self._weights_file(len(sample.noise)), FFDNetModule)
        # It knows white noise only, so correlated noise is declared as stronger.
        noise = [m.amplified(float(equivalent_white_std(m.power))) for m in sample.noise]
        low, high = signal_range(sample.crops)
        span = max(high - low, max(float(model.std(high)) for model in noise) / STRONGEST)
        low = (low + high - span) / 2
        noise = [model.rescaled(low, span) for model in noise]
        # It outputs the image itself, for which bfloat16 has too few bits.
        runner = Runner(network, noise, sample.device, reduced=False)

        def run(tiles: np.ndarray) -> Work[np.ndarray]:
            result = (yield from runner((tiles - low) / span)) * span + low
            # Its own error exceeds the noise of a nearly clean image.
            brighter = zip(sample.noise, np.maximum(tiles, result).swapaxes(0, 1), strict=True)
            std = np.stack([model.std(planes) for model, planes in brighter], 1, dtype=np.float32)
            nearby = ndimage.maximum_filter(np.abs(tiles - low), 21, axes=(-2, -1))
            trust = 1 / (1 + (nearby / (_CONTRAST * std)) ** 4)
            result = tiles + std * limit_residual((result - tiles) / std, _LEEWAY)
            result = trust * result + (1 - trust) * sigma_filter(tiles, std)
            return without_grid(result, tiles, std)

        kernel = Kernel(
            slice_by_slice(run),
            margin=32,
            alignment=network.alignment,
            tile=640,
            batch_pixels=runner.batch_pixels,
            record={"weights_sha256": digest},
        )
        return completed(kernel)
