"""Denoise microscopy and medical images. Importing this loads no torch, numba, napari or Qt."""

from importlib.metadata import version

from napari_denoise.api import (
    Result,
    assess,
    compare,
    denoise,
    denoise_files,
    estimate_noise,
    train,
)
from napari_denoise.contract import Denoiser
from napari_denoise.engine.axes import guess_axes
from napari_denoise.errors import DenoiseError
from napari_denoise.methods import (
    BM3D,
    BPFA,
    DIP,
    IDIP,
    KSVD,
    METHODS,
    TV,
    Auto,
    FFDNet,
    LEMANet,
    NLMeans,
    ReferenceBM3D,
    Wavelet,
)
from napari_denoise.noise.model import NoiseModel
from napari_denoise.recipe import Recipe
from napari_denoise.work import Step

__version__ = version("napari-denoise")
__all__ = [
    "BM3D",
    "BPFA",
    "DIP",
    "IDIP",
    "KSVD",
    "METHODS",
    "TV",
    "Auto",
    "DenoiseError",
    "Denoiser",
    "FFDNet",
    "LEMANet",
    "NLMeans",
    "NoiseModel",
    "Recipe",
    "ReferenceBM3D",
    "Result",
    "Step",
    "Wavelet",
    "assess",
    "compare",
    "denoise",
    "denoise_files",
    "estimate_noise",
    "guess_axes",
    "train",
]
