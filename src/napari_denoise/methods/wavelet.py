"""Wavelet shrinkage, from scikit-image."""

import numpy as np
from pydantic import Field

from napari_denoise.contract import Kernel
from napari_denoise.methods.gaussian import GaussianDenoiser, Stabilised
from napari_denoise.methods.planewise import planewise_kernel

_LEVELS = 3
_PERIOD = 2**_LEVELS
_SUPPORT = 3 * _PERIOD


class Wavelet(GaussianDenoiser):
    """Drop small wavelet coefficients, averaged over shifts (Coifman and Donoho 1995)."""

    name = "wavelet"
    title = "Wavelet"
    citation = "Coifman and Donoho 1995, in scikit-image"

    threshold: float = Field(2.8, ge=0.1, le=10, description="In noise stds. More is smoother.")

    def stable_kernel(self, channel: Stabilised) -> Kernel:
        from skimage.restoration import denoise_wavelet

        def shifted(plane: np.ndarray, sigma: float, down: int, across: int) -> np.ndarray:
            padded = np.pad(plane, ((down, _SUPPORT), (across, _SUPPORT)), "symmetric")
            # VisuShrink scales sigma by the image's size, which would differ from tile to tile.
            level = self.threshold * sigma / np.sqrt(2 * np.log(padded.size))
            result = denoise_wavelet(
                padded, level, "sym2", "hard", _LEVELS, method="VisuShrink", rescale_sigma=False
            )
            return result[down:-_SUPPORT, across:-_SUPPORT]

        def denoise(plane: np.ndarray, sigma: float) -> np.ndarray:
            shifts = [(shift, 3 * shift % _PERIOD) for shift in range(_PERIOD)]
            return np.mean([shifted(plane, sigma, *shift) for shift in shifts], 0)

        return planewise_kernel(denoise, channel, margin=_SUPPORT, alignment=_PERIOD)
