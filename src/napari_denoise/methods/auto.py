"""The default method."""

from napari_denoise.contract import Calibration, Denoiser, Kernel
from napari_denoise.methods.lemanet import LEMANet
from napari_denoise.work import Work


class Auto(Denoiser):
    """The method that measures best on real images: one pass of LEMANet."""

    name = "auto"
    title = "Auto"
    citation = LEMANet.citation
    can_use_neighbours = True

    def prepare(self, calibration: Calibration) -> Work[Kernel]:
        return LEMANet(views=1).prepare(calibration)

    def prepare_at(self, calibration: Calibration, strength: float) -> Work[Kernel]:
        return LEMANet(views=1).prepare_at(calibration, strength)
