"""The FFDNet authors' weights: where they are, and how to read them."""

from pathlib import Path

import h5py
import numpy as np
import pooch
import torch

from napari_denoise.errors import DenoiseError
from napari_denoise.networks.ffdnet import FFDNetModule

REPOSITORY = (
    "https://raw.githubusercontent.com/cszn/FFDNet/e787f46df2f374ff3591186706229cb9a0591fea/models/"
)
FILES = {
    1: ("FFDNet_gray.mat", "14c231e87a444a9bd85b0b5e174e73b4f6ac50bf4050e75a0d3f4d69f77a2093"),
    3: ("FFDNet_color.mat", "a4b5a9da21294ab9ba6ed5c6cc459c46dff20c025eb7d3ab82e8e0bb00541793"),
}


def fetch(colours: int) -> Path:
    """Download the grey or the colour file once, check its SHA-256, and keep it in the cache."""
    name, digest = FILES[colours]
    try:
        return Path(
            pooch.retrieve(REPOSITORY + name, digest, name, pooch.os_cache("napari-denoise"))
        )
    except (OSError, ValueError) as error:
        raise DenoiseError(
            f"Cannot fetch {REPOSITORY + name} ({error}). Give the path of a local copy as "
            "`weights`, or use the shipped weights."
        ) from error


def read_ffdnet(path: Path) -> FFDNetModule:
    try:
        with h5py.File(path) as file:
            layers = [file[reference] for reference in file["net/layers"][:].ravel()]
            arrays = [
                [torch.from_numpy(np.array(file[item])) for item in layer["weights"][:].ravel()]
                for layer in layers
                if _text(layer["type"]) == "conv"
            ]
        colours = len(arrays[-1][0]) // 4
        # MATLAB is column-major: in its kernels, and in the order of the four sub-images.
        order = [4 * colour + place for colour in range(colours) for place in (0, 2, 1, 3)]
        arrays[0][0] = arrays[0][0][:, [*order, -1]]
        arrays[-1] = [arrays[-1][0][order], arrays[-1][1].ravel()[order]]
        state = {}
        for number, (weight, bias) in enumerate(arrays):
            state[f"layers.{number}.weight"] = weight.mT
            state[f"layers.{number}.bias"] = bias.ravel()
        network = FFDNetModule(colours)
        network.load_state_dict(state)
    except (OSError, LookupError, RuntimeError) as error:
        raise DenoiseError(f"Cannot read {path} as the authors' FFDNet ({error}).") from error
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _text(characters: h5py.Dataset) -> str:
    return "".join(map(chr, characters[:].ravel()))
