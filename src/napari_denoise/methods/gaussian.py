"""The wrapper that lets a denoiser for Gaussian noise handle any noise model."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from napari_denoise.contract import Apply, Block, ChannelSample, Denoiser, Kernel
from napari_denoise.methods.neighbours import with_neighbours
from napari_denoise.noise.model import BLOCK
from napari_denoise.noise.stabilise import Stabiliser
from napari_denoise.runtime.threads import map_in_parallel
from napari_denoise.work import Work, completed, map_images

_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype("f4")


def signal_range(crops: np.ndarray) -> tuple[float, float]:
    """The darkest and brightest the crops would be without noise, roughly."""
    from scipy import ndimage

    smooth = ndimage.uniform_filter(crops, 5, axes=(-2, -1))
    return float(smooth.min()), float(smooth.max())


def _mix(matrix: np.ndarray, images: np.ndarray) -> np.ndarray:
    return images if images.shape[1] == 1 else np.einsum("ij,njyx->niyx", matrix, images)


class Stabilised:
    """A channel whose noise has one level, with colour as luminance and two chrominances."""

    def __init__(self, sample: ChannelSample) -> None:
        self.sample = sample
        self._stabilisers = [Stabiliser(model) for model in sample.noise]

    def _each_plane(
        self, transform: Callable[[Stabiliser, np.ndarray], np.ndarray], images: np.ndarray
    ) -> np.ndarray:
        batches = [images[span] for _, span in Block(images[None]).batches()]
        tasks = [
            partial(transform, stabiliser, planes[:, colour])
            for colour, stabiliser in enumerate(self._stabilisers)
            for planes in batches
        ]
        by_colour = np.concatenate(map_in_parallel(tasks)).reshape(-1, *images[:, 0].shape)
        return by_colour.swapaxes(0, 1)

    def forward(self, noisy: np.ndarray) -> np.ndarray:
        return _mix(_OPPONENT, self._each_plane(Stabiliser.forward, noisy))

    def forward_clean(self, denoised: np.ndarray) -> np.ndarray:
        return _mix(_OPPONENT, self._each_plane(Stabiliser.forward_clean, denoised))

    def inverse(self, denoised: np.ndarray) -> np.ndarray:
        return self._each_plane(Stabiliser.inverse, _mix(_OPPONENT.T, denoised))

    def around(self, apply: Apply, block: Block) -> Work[np.ndarray]:
        """Apply a kernel for stabilised images to a block as it is."""

        def by_tiles(
            transform: Callable[[np.ndarray], np.ndarray], planes: np.ndarray
        ) -> np.ndarray:
            return transform(planes.reshape(-1, *planes.shape[2:])).reshape(planes.shape)

        stable = replace(block, planes=by_tiles(self.forward, block.planes))
        return (yield from map_images(apply(stable), partial(by_tiles, self.inverse)))

    def wrap(self, kernel: Kernel) -> Kernel:
        return replace(kernel, apply=partial(self.around, kernel.apply))

    @cached_property
    def crops(self) -> np.ndarray:
        return self.forward(self.sample.crops)

    @cached_property
    def power(self) -> np.ndarray:
        """The noise variance of each 8x8 DCT coefficient: (colours, 8, 8)."""
        from napari_denoise.noise.estimate import estimate

        noise = self.sample.noise
        if len(noise) == 1 or all(model.exact for model in noise):
            return np.array([model.power for model in noise])
        # Cameras correlate the colours' noise, so luminance and chrominance are measured afresh.
        power = np.empty((3, BLOCK, BLOCK))
        for colour, crops in enumerate(self.crops.swapaxes(0, 1)):
            model = estimate(crops.astype(float))
            power[colour] = model.power * max(np.median(model.variance(crops)), 1e-3)
        # Their total is the noise model's to say.
        return power / power.mean()


class GaussianDenoiser(Denoiser):
    """A slice-by-slice method for Gaussian noise of one level, which it is given by stabilising."""

    @abstractmethod
    def stable_kernel(self, channel: Stabilised) -> Kernel:
        """The kernel for stabilised images."""

    def fit(self, sample: ChannelSample) -> Work[Kernel]:
        return with_neighbours(self._fit_planes, sample)

    def _fit_planes(self, sample: ChannelSample) -> Work[Kernel]:
        channel = Stabilised(sample.at_strength())
        return completed(channel.wrap(self.stable_kernel(channel)))
