"""IDIP's four steps, for either start: priors, mixed targets, samples, fusion."""

from math import lcm

import numpy as np

from napari_denoise.contract import SAMPLES, SPREAD, Calibration, Kernel
from napari_denoise.methods.idip import IDIP
from napari_denoise.methods.idip.fusion import fuse_with_unet
from napari_denoise.methods.idip.mixer import Mixer
from napari_denoise.methods.idip.pretrained import PretrainedStart
from napari_denoise.methods.idip.random_start import RandomStart
from napari_denoise.work import Step, Work, part, quietly

INTERNAL, EXTERNAL = "internal prior", "external prior"


def prepare(method: IDIP, calibration: Calibration) -> Work[Kernel]:
    kernels = []
    for prior in (method.internal, method.external):
        kernels.append((yield from prior.prepare(calibration)))
    # Samples are alike in law and the drop is blind, so the dropped ones are never computed.
    mixer = Mixer(np.random.default_rng(calibration.seed), method.kept_samples, method.mixing)
    start = (PretrainedStart if method.start == "pretrained" else RandomStart)(method, calibration)

    def priors(tiles: np.ndarray) -> Work[list[np.ndarray]]:
        results = []
        for kernel in kernels:
            size = max(1, kernel.batch_pixels // tiles[0, 0].size)
            batches = []
            for first in range(0, len(tiles), size):
                batches.append((yield from quietly(kernel.run(tiles[first : first + size]))))
            results.append(np.concatenate(batches))
        return results

    def learn(shown: np.ndarray) -> Work[np.ndarray]:
        for kernel in kernels:
            if kernel.learn:
                yield from quietly(kernel.learn(shown))
        if isinstance(start, RandomStart):
            return shown
        targets = mixer(*(yield from priors(calibration.sample)))
        return (yield from start.adapt(targets, shown))

    def run(tiles: np.ndarray) -> Work[np.ndarray]:
        internal, external = yield from priors(tiles)
        share = 1 if method.fusion == "mean" else 0.6
        samples = yield from part(start.samples(tiles, mixer(internal, external)), 0, share)
        series = {SAMPLES: samples}
        if method.extras:
            series |= {INTERNAL: internal[None], EXTERNAL: external[None]}
        yield Step(share, intermediates=series)
        if method.fusion == "mean":
            return samples.mean(0)
        return (yield from part(fuse_with_unet(samples, calibration), share, 1))

    extras = dict.fromkeys((INTERNAL, EXTERNAL, SPREAD), 1) if method.extras else {}
    return Kernel(
        run,
        margin=max(32, *(kernel.margin for kernel in kernels)),
        alignment=lcm(Mixer.period, *(kernel.alignment for kernel in kernels)),
        tile=672,
        fits_each_tile=method.start == "random" or any(each.fits_each_tile for each in kernels),
        batch_pixels=start.batch_pixels,
        record={"internal": kernels[0].record, "external": kernels[1].record, **start.record},
        learn=learn if start.learning_pixels or any(each.learn for each in kernels) else None,
        learning_pixels=start.learning_pixels,
        intermediates={SAMPLES: method.kept_samples} | extras,
    )
