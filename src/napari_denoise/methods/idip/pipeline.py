"""IDIP's four steps, for either start: priors, mixed targets, samples, fusion."""

from dataclasses import replace
from math import lcm

import numpy as np
import torch

from napari_denoise.contract import SAMPLES, SPREAD, ChannelSample, Kernel, slice_by_slice
from napari_denoise.methods.idip import IDIP
from napari_denoise.methods.idip.fusion import fuse_with_unet
from napari_denoise.methods.idip.mixer import Mixer
from napari_denoise.methods.idip.pretrained import PretrainedStart
from napari_denoise.methods.idip.random_start import RandomStart
from napari_denoise.methods.idip.resampling import Resampler
from napari_denoise.runtime.device import choose_device, fit_on
from napari_denoise.work import Series, Work, hold_progress, subtask

INTERNAL, EXTERNAL = "internal prior", "external prior"


def fit(method: IDIP, sample: ChannelSample) -> Work[Kernel]:
    kernels = []
    for prior in (method.internal, method.external):
        kernels.append((yield from hold_progress(prior.fit(sample))))
    # Samples are alike in law and the drop is blind, so the dropped ones are never computed.
    mixer = Mixer(np.random.default_rng(sample.seed), method.kept_samples, method.mixing)

    def priors(tiles: np.ndarray) -> Work[list[np.ndarray]]:
        results = []
        for kernel in kernels:
            size = max(1, kernel.batch_pixels // tiles[0, 0].size)
            batches = []
            for first in range(0, len(tiles), size):
                batches.append((yield from hold_progress(kernel.run(tiles[first : first + size]))))
            results.append(np.concatenate(batches))
        return results

    start: PretrainedStart | RandomStart
    resampler = None
    if method.start == "pretrained":
        mixed = mixer(*(yield from priors(sample.crops)))

        def adapted(device: torch.device) -> Work[PretrainedStart]:
            # A cluster's worker chooses its own device, unless this one has had to use the CPU.
            own = (
                replace(sample, device="cpu") if device != choose_device(sample.device) else sample
            )
            fresh = PretrainedStart(method, own)
            yield from fresh.adapt(mixed)
            return fresh

        start = yield from fit_on(sample.device, adapted, is_tile=False)
        if sample.details:
            resampler = Resampler(start.channel, method.kept_samples)
    else:
        start = RandomStart(method, sample)

    def run(tiles: np.ndarray) -> Work[np.ndarray]:
        internal, external = yield from priors(tiles)
        share = 1 if method.fusion == "mean" else 0.6
        samples = yield from subtask(start.samples(tiles, mixer(internal, external)), 0, share)
        series = {SAMPLES: samples + (yield from resampler(tiles)) if resampler else samples}
        if method.extras:
            series |= {INTERNAL: internal[None], EXTERNAL: external[None]}
        yield Series(share, images=series)
        if method.fusion == "mean":
            return samples.mean(0)
        return (yield from subtask(fuse_with_unet(samples, sample), share, 1))

    extras = dict.fromkeys((INTERNAL, EXTERNAL, SPREAD), 1) if method.extras else {}
    return Kernel(
        slice_by_slice(run),
        margin=max(32, *(kernel.margin for kernel in kernels)),
        alignment=lcm(Mixer.period, *(kernel.alignment for kernel in kernels)),
        tile=672,
        fits_each_tile=method.start == "random" or any(each.fits_each_tile for each in kernels),
        batch_pixels=start.batch_pixels,
        record={"internal": kernels[0].record, "external": kernels[1].record, **start.record},
        intermediates={SAMPLES: method.kept_samples} | extras,
    )
