"""Making IDIP's samples differ as much as the result is uncertain.

Samples that start from one trained network are nearly identical. So each also gets the change that
another draw of the noise would make to a result (the parametric bootstrap). These changes sum to
zero, and leave the fused image as it is.
"""

import numpy as np
from scipy import ndimage

from napari_denoise.contract import ChannelSample
from napari_denoise.methods.idip.mixer import Mixer, repeated
from napari_denoise.methods.lemanet import as_exact, auto_weights, suits_bfloat16
from napari_denoise.networks.inference import Runner, load, noise_map
from napari_denoise.networks.lemanet import LEMANetModule
from napari_denoise.noise.simulate import coloured_noise
from napari_denoise.work import Work, hold_progress

_PROBE = 0.3
"""Of the noise's std: small, so that the network need not be told of it."""
_DRAWS = 20
_NEAR, _AROUND = 0.7, 3
"""In pixels: the draws' std is blurred by each, as errors lie on structures and beside them."""


class Resampler:
    """It asks Auto's network, which is as unsure as the large one in a fifth of the time."""

    def __init__(self, sample: ChannelSample, count: int) -> None:
        path, exact = auto_weights(sample)
        noise = (as_exact(sample) if exact else sample).noise
        network = load(path, LEMANetModule)[0]
        self._runner = Runner(network, noise, sample.device, suits_bfloat16(sample))
        rng, shape = np.random.default_rng(sample.seed), (max(count, _DRAWS), *[Mixer.period] * 2)
        self._draws = np.stack([coloured_noise(rng, model.power, shape) for model in noise], 1)
        self._count = count

    def __call__(self, noisy: np.ndarray) -> Work[np.ndarray]:
        """(samples, tiles, colours, y, x), for the tiles in `noisy`."""
        runner, (rows, columns) = self._runner, noisy.shape[2:]
        std = noise_map(runner.tensor(noisy), runner.noise).numpy()[..., :rows, :columns]
        results = np.empty((len(self._draws), *noisy.shape), np.float32)
        for result, draw in zip(results, repeated(self._draws, rows, columns), strict=True):
            result[:] = yield from hold_progress(runner(noisy + _PROBE * std * draw))
        std = results.std(0, ddof=1) / _PROBE
        near, around = (ndimage.gaussian_filter(std, w, axes=(2, 3)) for w in (_NEAR, _AROUND))
        changes = results[: self._count] - results[: self._count].mean(0)
        changes *= (near + around) / (2 * np.sqrt(np.square(changes).mean(0) + 1e-20))
        return changes - changes.mean(0)  # where they were tiny, so was their precision
