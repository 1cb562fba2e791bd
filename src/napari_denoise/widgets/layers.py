"""Reading napari's image layers, and making results that overlay them."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image

from napari_denoise.engine.axes import guess_plane

METADATA_KEY = "napari_denoise"
_LETTERS = {"t": "T", "time": "T", "z": "Z", "c": "C", "channel": "C", "y": "Y", "x": "X"}


def full_resolution(layer: Image) -> Any:
    return layer.data[0] if layer.multiscale else layer.data


def image_layers(viewer: ViewerModel) -> list[Image]:
    return [layer for layer in viewer.layers if isinstance(layer, Image)]


def is_result(layer: Image) -> bool:
    return METADATA_KEY in layer.metadata


def known_axes(viewer: ViewerModel, layer: Image) -> str:
    """The axis letters that the layer and the view reveal, with '?' for the rest."""
    shape = full_resolution(layer).shape[: layer.ndim]
    letters = [_LETTERS.get(str(label).lower(), "?") for label in layer.axis_labels]
    if letters.count("Y") != 1 or letters.count("X") != 1:
        letters = list(guess_plane(shape).replace("S", "?"))
        # A plane that the user has turned to counts only if it is the larger one.
        shown = sorted(axis - viewer.dims.ndim + layer.ndim for axis in viewer.dims.order[-2:])
        smallest = min(side for side, letter in zip(shape, letters, strict=True) if letter != "?")
        if shown[0] >= 0 and min(shape[axis] for axis in shown) > smallest:
            letters = ["?"] * layer.ndim
            letters[shown[0]], letters[shown[1]] = "YX"
    return "".join(letters) + "S" * layer.rgb


def current_index(viewer: ViewerModel, layer: Image) -> tuple[int, ...]:
    """A pixel of the plane on screen."""
    shape = full_resolution(layer).shape[: layer.ndim]
    position = np.rint(layer.world_to_data(viewer.dims.point))
    return tuple(int(at) for at in np.clip(position, 0, np.subtract(shape, 1)))


def overlay(source: Image, data: np.ndarray, name: str) -> Image:
    """A layer with the source's geometry and look."""
    layer = Image(
        data,
        name=name,
        rgb=source.rgb,
        multiscale=False,
        scale=source.scale,
        translate=source.translate,
        rotate=source.rotate,
        shear=source.shear,
        affine=source.affine.affine_matrix.copy(),
        units=source.units,
        axis_labels=source.axis_labels,
        colormap=source.colormap,
        contrast_limits=source.contrast_limits,
        gamma=source.gamma,
        opacity=source.opacity,
        blending=source.blending,
        interpolation2d=source.interpolation2d,
        rendering=source.rendering,
        metadata={METADATA_KEY: {}},
    )
    layer.contrast_limits_range = source.contrast_limits_range
    return layer
