"""LEMANet as a method."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from napari_denoise.contract import Calibration, Denoiser, Kernel
from napari_denoise.noise.model import NoiseModel
from napari_denoise.work import Work, at_once


class LEMANet(Denoiser):
    """An encoder-decoder with local expectation-maximisation attention (Li and Lei).

    It takes the noise model as a hint, and judges the kind and the correlation of the noise from
    the image itself.
    """

    name = "lemanet"
    title = "LEMANet"

    weights: Literal["shipped"] | Path = Field(
        "shipped", description="'shipped', or the path of a model that you trained."
    )
    views: Literal[1, 2, 4, 8] = Field(
        1, description="Flipped copies to average. Each takes as long again, for a small gain."
    )

    def weights_file(self, noise: tuple[NoiseModel, ...]) -> Path:
        from napari_denoise.networks.files import SHIPPED

        if isinstance(self.weights, Path):
            return self.weights.expanduser()
        if len(noise) == 3:
            return SHIPPED / "lemanet-colour.safetensors"
        return SHIPPED / f"lemanet-{'gaussian' if noise[0].exact else 'grey'}.safetensors"

    def prepare(self, calibration: Calibration) -> Work[Kernel]:
        from napari_denoise.networks.inference import Runner, load
        from napari_denoise.networks.lemanet import LEMANetModule

        network, digest = load(self.weights_file(calibration.noise), LEMANetModule)
        runner = Runner(network, calibration.noise, calibration.device, True, self.views)
        record = {"weights_sha256": digest}
        return at_once(Kernel(runner, 32, network.alignment, 768, runner.batch_pixels, record))
