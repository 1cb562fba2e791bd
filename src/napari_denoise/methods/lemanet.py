"""LEMANet as a method."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from napari_denoise.contract import Calibration, Denoiser, Kernel
from napari_denoise.noise.model import NoiseModel
from napari_denoise.work import Work, at_once, part

if TYPE_CHECKING:
    from napari_denoise.networks.inference import Runner


def suits_bfloat16(calibration: Calibration) -> bool:
    """Where structure stands far above the noise, eight bits cannot hold both."""
    return bool(np.ptp(calibration.sample, (2, 3)).mean() < 1000)


class LEMANet(Denoiser):
    """An encoder-decoder with local expectation-maximisation attention (Li and Lei).

    It takes the noise model as a hint, and judges the kind and the correlation of the noise from
    the image itself.
    """

    name = "lemanet"
    title = "LEMANet"
    citation = "Li and Lei, Image denoising based on local expectation-maximization attention"
    can_use_neighbours = True

    weights: Literal["shipped"] | Path = Field(
        "shipped", description="'shipped', or the path of a model that you trained."
    )
    views: Literal[1, 2, 4, 8] = Field(
        8, description="Flipped copies to average. Each takes as long again; eight gain 0.1 dB."
    )

    def weights_file(self, noise: tuple[NoiseModel, ...], crops: Iterable[np.ndarray]) -> Path:
        if isinstance(self.weights, Path):
            return self.weights.expanduser()
        if len(noise) == 3:
            return _shipped("colour")
        # The network for plain noise trusts its level, which is hard to estimate for faint noise.
        is_strong = max(map(np.ptp, crops)) < 64 * noise[0].std(0)
        is_known = noise[0].exact or (noise[0].is_plain and is_strong)
        return _shipped("gaussian" if is_known else "grey")

    def prepare(self, calibration: Calibration) -> Work[Kernel]:
        noise, reduced = calibration.noise, suits_bfloat16(calibration)
        path = self.weights_file(noise, calibration.sample)
        runner, digest = _runner(path, noise, calibration.device, self.views, reduced)
        alignment, record = runner.network.alignment, {"weights_sha256": digest}
        return at_once(Kernel(runner, 32, alignment, 768, runner.batch_pixels, record))

    def prepare_at(self, calibration: Calibration, strength: float) -> Work[Kernel]:
        """The network judges the noise for itself, and would overrule a false level.

        So below 1, a part of what it removed goes back. Above 1, the network for known noise
        smooths its result for the excess.
        """
        kernel = yield from self.prepare(calibration)
        if strength == 1:
            return kernel

        def weakened(tiles: np.ndarray) -> Work[np.ndarray]:
            result = yield from kernel.run(tiles)
            return tiles + strength * (result - tiles)

        if strength < 1:
            return replace(kernel, run=weakened)
        excess = (strength**2 - 1) ** 0.5
        noise = [
            model.scaled(excess).model_copy(update={"spectrum": None})
            for model in calibration.noise
        ]
        smooth = _runner(_shipped("gaussian"), noise, calibration.device, 1)[0]

        def smoothed(tiles: np.ndarray) -> Work[np.ndarray]:
            result = yield from part(kernel.run(tiles), 0, 0.5)
            return (yield from part(smooth(result), 0.5, 1))

        return replace(kernel, run=smoothed)


def _shipped(kind: str) -> Path:
    from napari_denoise.networks.files import SHIPPED

    return SHIPPED / f"lemanet-{kind}.safetensors"


def _runner(
    path: Path, noise: Sequence[NoiseModel], device: str, views: int, reduced: bool = False
) -> tuple["Runner", str]:
    from napari_denoise.networks.inference import Runner, load
    from napari_denoise.networks.lemanet import LEMANetModule

    network, digest = load(path, LEMANetModule)
    return Runner(network, noise, device, reduced, views), digest
