"""Non-local means, from scikit-image."""

import numpy as np
from pydantic import Field

from napari_denoise.contract import Kernel
from napari_denoise.methods.gaussian import GaussianDenoiser, Stabilised
from napari_denoise.methods.planewise import planewise_kernel


class NLMeans(GaussianDenoiser):
    """Average pixels whose surroundings look alike (Buades, Coll and Morel 2005)."""

    name = "nl-means"
    title = "Non-local means"
    citation = "Buades, Coll and Morel 2005, in scikit-image"

    patch_size: int = Field(5, ge=3, le=15, description="Side of the patches that are compared.")
    patch_distance: int = Field(6, ge=1, le=15, description="How far to search, in pixels.")
    cutoff: float = Field(
        0.6,
        ge=0.05,
        le=5,
        description="Patch difference tolerated, in noise stds. More is smoother.",
    )

    def stable_kernel(self, channel: Stabilised) -> Kernel:
        from skimage.restoration import denoise_nl_means

        def denoise(plane: np.ndarray, sigma: float) -> np.ndarray:
            # In float32 the running sums of a bright image lose the noise.
            result = denoise_nl_means(
                plane.astype(float),
                self.patch_size,
                self.patch_distance,
                h=self.cutoff * sigma,
                sigma=sigma,
            )
            return result.reshape(plane.shape).astype(np.float32)

        return planewise_kernel(denoise, channel, margin=self.patch_size + self.patch_distance)
