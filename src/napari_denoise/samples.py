"""Generated samples with photon noise, for File > Open Sample and the demo."""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from napari_denoise.synthetic import scenes

LayerData = tuple[np.ndarray, dict[str, Any], str]
_PIXEL = 0.11
"""In micrometres."""


def _camera(rng: Generator, photons: np.ndarray) -> np.ndarray:
    """A camera with a gain of 2.2, an offset of 100 and 1.5 electrons of read noise."""
    electrons = rng.poisson(photons) + 1.5 * rng.standard_normal(photons.shape)
    return np.rint(100 + 2.2 * electrons).astype(np.uint16)


def _layer(name: str, data: np.ndarray, axes: str, step: float = 1, **style: Any) -> LayerData:
    units = {"t": "s", "z": "um", "y": "um", "x": "um"}
    settings = {
        "name": name,
        "axis_labels": tuple(axes),
        "scale": (step, _PIXEL, _PIXEL)[-len(axes) :],
        "units": tuple(units[axis] for axis in axes),
        "contrast_limits": (100, float(np.quantile(data, 0.999))),
    }
    return data, settings | style, "image"


def _through_focus(rng: Generator, scene: scenes.Scene, planes: int, size: int) -> np.ndarray:
    """Sheets of structure at four depths, each more blurred the further it is from focus."""
    sheets = [
        (depth, scenes.through_optics(scene(rng, size), 1.0))
        for depth in np.linspace(2, planes - 3, 4)
    ]
    stack = np.array(
        [
            sum(
                ndimage.gaussian_filter(sheet, 0.7 * abs(z - depth)) / (1 + (z - depth) ** 2 / 3)
                for depth, sheet in sheets
            )
            for z in range(planes)
        ]
    )
    return stack / np.quantile(stack, 0.999)


def filaments() -> list[LayerData]:
    rng = np.random.default_rng(3)
    specimen = scenes.through_optics(scenes.filaments(rng, 512), 1.2, haze=1)
    return [_layer("filaments", _camera(rng, 1 + 25 * specimen), "yx")]


def z_stack() -> list[LayerData]:
    rng = np.random.default_rng(5)
    channels = (
        ("mitochondria", scenes.tubules, 25, "magenta"),
        ("actin", scenes.filaments, 15, "green"),
    )
    return [
        _layer(
            name,
            _camera(rng, 0.5 + photons * _through_focus(rng, scene, 16, 256)),
            "zyx",
            0.3,
            colormap=colormap,
            blending="additive",
        )
        for name, scene, photons, colormap in channels
    ]


def movie() -> list[LayerData]:
    """Vesicles that diffuse over membranes, and bleach."""
    rng = np.random.default_rng(2)
    membranes = scenes.through_optics(scenes.membranes(rng, 256), 1.3)
    tracks = rng.uniform(0, 256, (80, 2)) + rng.normal(0, 1.2, (40, 80, 2)).cumsum(0)
    vesicles = [
        ndimage.gaussian_filter(scenes.splat(at, np.full(80, 300), 256), 1.4) for at in tracks
    ]
    bleaching = np.exp(-np.arange(40) / 80)[:, None, None]
    photons = 1 + bleaching * (12 * membranes + np.array(vesicles))
    return [_layer("vesicles", _camera(rng, photons), "tyx", 0.5)]
