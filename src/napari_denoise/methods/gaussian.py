"""The wrapper that lets a denoiser for Gaussian noise handle any noise model."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from napari_denoise.contract import Calibration, Denoiser, Kernel
from napari_denoise.noise.model import BLOCK
from napari_denoise.noise.stabilise import Stabiliser
from napari_denoise.runtime.threads import in_parallel
from napari_denoise.work import Work, at_once, part

_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype("f4")


@dataclass(frozen=True)
class StableNoise:
    """A channel after stabilising, with colour as luminance and two chrominances."""

    power: np.ndarray
    """The noise variance of each 8x8 DCT coefficient: (colours, 8, 8)."""
    sample: np.ndarray


def equivalent_white_std(power: np.ndarray) -> np.ndarray:
    """The white noise level as strong as this noise where signal and noise are hard to tell apart."""
    return np.sqrt(power[..., :3, :3].mean((-2, -1)))


def signal_range(sample: np.ndarray) -> tuple[float, float]:
    """The darkest and brightest the sample would be without noise, roughly."""
    from scipy import ndimage

    smooth = ndimage.uniform_filter(sample, 5, axes=(-2, -1))
    return float(smooth.min()), float(smooth.max())


def _mix(matrix: np.ndarray, images: np.ndarray) -> np.ndarray:
    return images if images.shape[-3] == 1 else np.einsum("ij,...jyx->...iyx", matrix, images)


class GaussianDenoiser(Denoiser):
    @abstractmethod
    def stable_kernel(self, noise: StableNoise) -> Kernel:
        """The kernel for stabilised images."""

    def prepare(self, calibration: Calibration) -> Work[Kernel]:
        stabilisers = [Stabiliser(model) for model in calibration.noise]

        def forward(tile: np.ndarray) -> np.ndarray:
            planes = [each.forward(plane) for each, plane in zip(stabilisers, tile, strict=True)]
            return _mix(_OPPONENT, np.array(planes))

        def inverse(tile: np.ndarray) -> np.ndarray:
            planes = zip(stabilisers, _mix(_OPPONENT.T, tile), strict=True)
            return np.array([each.inverse(plane) for each, plane in planes])

        sample = np.array([forward(crop) for crop in calibration.sample])
        kernel = self.stable_kernel(StableNoise(_stable_power(calibration, sample), sample))

        def run(tiles: np.ndarray) -> Work[np.ndarray]:
            stable = yield from part(in_parallel([partial(forward, tile) for tile in tiles]), 0, 0)
            result = yield from kernel.run(np.array(stable))
            planes = yield from part(in_parallel([partial(inverse, tile) for tile in result]), 1, 1)
            return np.array(planes)

        return at_once(replace(kernel, run=run))


def _stable_power(calibration: Calibration, sample: np.ndarray) -> np.ndarray:
    from napari_denoise.noise.estimate import estimate

    if len(calibration.noise) == 1 or all(model.exact for model in calibration.noise):
        return np.array([model.power for model in calibration.noise])
    # Cameras correlate the colours' noise, so luminance and chrominance are measured afresh.
    power = np.empty((3, BLOCK, BLOCK))
    for colour, crops in enumerate(sample.swapaxes(0, 1)):
        model = estimate(crops.astype(float))
        power[colour] = model.power * np.clip(np.median(model.variance(crops)), 1e-3, 4)
    return power
