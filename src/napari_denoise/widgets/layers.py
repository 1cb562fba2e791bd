"""Reading napari's image layers, and making results that overlay them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image
from napari.utils.transforms import Affine

from napari_denoise.contract import SPREAD
from napari_denoise.engine.axes import guess_plane

if TYPE_CHECKING:
    from napari_denoise.engine.job import Job

METADATA_KEY = "napari_denoise"
_SERIES_LABELS = {"samples": "sample", "snapshots": "iteration"}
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


def _with_leading_axes(matrix: np.ndarray, count: int) -> np.ndarray:
    grown = np.eye(len(matrix) + count)
    grown[count:, count:] = matrix
    return grown


def overlay(source: Image, data: np.ndarray, name: str, series: str | None = None) -> Image:
    """A layer with the source's geometry and look. `series` labels one more leading axis."""
    more = int(series is not None)
    layer = Image(
        data,
        name=name,
        rgb=source.rgb,
        multiscale=False,
        scale=(1,) * more + tuple(source.scale),
        translate=(0,) * more + tuple(source.translate),
        rotate=_with_leading_axes(source.rotate, more),
        shear=_with_leading_axes(Affine(shear=source.shear, ndim=source.ndim).linear_matrix, more),
        affine=_with_leading_axes(source.affine.affine_matrix, more),
        units=("pixel",) * more + tuple(source.units),
        axis_labels=(series,) * more + tuple(source.axis_labels),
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


def detail_layers(source: Image, title: str, job: "Job") -> list[Image]:
    """Samples, snapshots and figures. They start hidden, so that the result stays in view."""
    layers = []
    for name, series in job.intermediates.series.items():
        if len(series) > 1:
            layer = overlay(source, series, f"{title} {name}", _SERIES_LABELS.get(name, name))
        else:
            layer = overlay(source, series[0], f"{title} {name}")
        if (origin := job.intermediates.only_plane) is not None:
            placed = Affine(source.scale, rotate=source.rotate, shear=source.shear)
            shift = placed(origin[: source.ndim])
            layer.translate = layer.translate + np.pad(shift, (layer.ndim - source.ndim, 0))
        if name == SPREAD:
            layer.reset_contrast_limits()
        layers.append(layer)
    for name, figure in job.figures.items():
        geometry = {"scale": source.scale[-2:], "units": source.units[-2:]}
        layers.append(Image(figure, name=f"{title} {name}", **geometry))
    for layer in layers:
        layer.visible = False
        layer.metadata[METADATA_KEY] = job.record
    return layers
