"""IDIP's samples from a shipped network, adapted once to the whole stack."""

from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from napari_denoise.contract import ChannelSample
from napari_denoise.methods.idip import IDIP, PATCH
from napari_denoise.methods.lemanet import shipped_weights, suits_bfloat16
from napari_denoise.networks.inference import Runner, load, network_inputs, orient
from napari_denoise.networks.lemanet import LEMANetModule
from napari_denoise.networks.self_supervision import self_supervised
from napari_denoise.networks.trainer import Trainer, learning_rate, weighted_error
from napari_denoise.noise.simulate import noise_like
from napari_denoise.padding import pad_to
from napari_denoise.work import Preview, Step, Work, hold_progress

_PREVIEW_EVERY = 30
_RATE = 8e-5
_AMPLE_PIXELS = 256**2
"""On fewer, the rate falls in proportion, or the network would learn their noise by heart."""
_DIRECT_SHARE = 0.35
"""Of a sample, taken straight from its target: this brings in what the network cannot learn."""


class _Branches(nn.Module):
    """A last layer for each sample. The batch holds the samples' images one after another."""

    def __init__(self, layer: nn.Module, count: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(deepcopy(layer) for _ in range(count))

    def forward(self, features: Tensor) -> Tensor:
        shares = zip(self.layers, features.chunk(len(self.layers)), strict=True)
        return torch.cat([layer(share) for layer, share in shares])


def _flipped(images: np.ndarray, sample: int) -> np.ndarray:
    """Each sample sees the image its own way up. This is its own inverse."""
    return orient(torch.from_numpy(images), sample % 4).numpy()


class PretrainedStart:
    """The samples share all of LEMANet but its last layer, and so are fitted as one batch."""

    def __init__(self, method: IDIP, channel: ChannelSample) -> None:
        self._method, self.channel = method, channel
        self._count, self._iterations = method.kept_samples, method.steps
        path = shipped_weights(len(channel.noise), large=True)
        shipped, digest = load(path, LEMANetModule)
        network: Any = deepcopy(shipped)
        network.reconstruct = _Branches(network.reconstruct, self._count)
        self._runner = Runner(network, channel.noise, channel.device, suits_bfloat16(channel))
        # Adapting and the priors both rest on the noise model, which misses a part of correlated
        # noise. The shipped network does not, so there it is changed little.
        correlation = max(max(model.correlation) for model in channel.noise)
        self._trust = 1 / (1 + (correlation / 0.15) ** 4)
        self.record = {"weights_sha256": digest}
        self.batch_pixels = self._runner.batch_pixels

    def _outputs(self, noisy: np.ndarray) -> Work[np.ndarray]:
        """One sample at a time, so that a cancel need not wait for them all."""
        runner, outputs = self._runner, []
        padded = pad_to(noisy, multiple=runner.network.alignment)
        for sample in range(self._count):
            network: Any = deepcopy(runner.network)
            network.reconstruct = network.reconstruct.layers[sample]
            own = Runner(network, runner.noise, str(runner.device), runner.reduced)
            result = yield from hold_progress(own(_flipped(padded, sample)))
            outputs.append(_flipped(result, sample))
        return np.array(outputs)[..., : noisy.shape[2], : noisy.shape[3]]

    def samples(self, noisy: np.ndarray, mixed: np.ndarray) -> Work[np.ndarray]:
        outputs = yield from self._outputs(noisy)
        return outputs + self._trust * _DIRECT_SHARE * (mixed - outputs)

    def _batch(
        self, rng: np.random.Generator, noisy: np.ndarray, mixed: np.ndarray
    ) -> list[Tensor]:
        """For each sample, its target with new noise, and two examples from the noisy image.

        A network that is given the image cannot be fitted to it directly, as it would copy it.
        """
        noise = self.channel.noise

        def patch(sample: int) -> np.ndarray:
            crop = rng.integers(len(noisy))
            top, left = (rng.integers(side - PATCH + 1) for side in noisy.shape[2:])
            index = np.s_[crop, :, top : top + PATCH, left : left + PATCH]
            return _flipped(np.array([noisy[index], mixed[sample][index]]), sample)

        clean = np.array([patch(sample)[1] for sample in range(self._count)])
        target = torch.from_numpy(clean)
        inputs = network_inputs(clean + noise_like(rng, noise, clean), noise)
        tensors = [torch.ones_like(target), target, *inputs]
        if self._method.targets == "noisy+mixed":
            given, pilot = np.stack([patch(sample) for sample in range(self._count)], 1)
            pairs = zip(tensors, self_supervised(rng, given, pilot, noise), strict=True)
            tensors = [
                torch.cat([a[:, None], b.unflatten(0, (-1, 2))], 1).flatten(0, 1) for a, b in pairs
            ]
        return [tensor.to(self._runner.device) for tensor in tensors]

    def adapt(self, mixed: np.ndarray) -> Work[None]:
        """Fit to the crops and their `mixed` targets, with previews if it is watched."""
        channel, network = self.channel, self._runner.network
        if min(channel.crops.shape[2:]) < PATCH // 2:
            return  # too little to learn from
        noisy, mixed = (pad_to(images, PATCH) for images in (channel.crops, mixed))
        rng, trainer = np.random.default_rng(channel.seed), Trainer(network, momentum=0.9)
        peak = self._trust * _RATE * min(1, channel.crops[:, 0].size / _AMPLE_PIXELS)
        shown = channel.read_shown() if channel.read_shown else None
        for done in range(1, self._iterations + 1):
            if channel.stop.is_set():
                break
            rate = learning_rate(peak, done - 1, self._iterations)
            batch = self._batch(rng, noisy, mixed)
            value = trainer.step(partial(weighted_error, network, *batch), rate)
            fraction, losses = done / self._iterations, {"loss": value}
            if shown is not None and done % _PREVIEW_EVERY == 1:
                outputs = yield from hold_progress(self._outputs(shown), fraction)
                yield Preview(fraction, losses=losses, image=outputs.mean(0))
            else:
                yield Step(fraction, losses=losses)
