"""Noisy images from which nothing can be learned safely without clean ones."""

from itertools import groupby, islice

import numpy as np
from scipy import ndimage

from napari_denoise.training.finetuning.crops import FEWEST_PLANES, SPOT_WIDTH, Crop, is_still

_MOST_SHARED = 0.05
"""Of the noise's variance. A network would learn to keep what its targets have too."""
_MOST_SKEW = 0.3
"""Blurred by `SPOT_WIDTH`, noise is nearly symmetric, down to a tenth of a photon in each."""
_TESTED_CROPS, _TESTED_PLANES = 8, 16


def has_independent_pixels(crops: list[Crop]) -> bool:
    """Whether each pixel's noise is its own, so that the pixels around it cannot predict it."""
    return not any(
        model.spectrum
        or model.unevenness
        or model.row_std
        or model.column_std
        or model.shared_between_planes[0] > _MOST_SHARED
        for crop in crops
        for model in crop.origin.found.noise
    )


def find_obstacle(crops: list[Crop]) -> str | None:
    """Why these crops cannot be their own targets, if that is so for any channel."""
    if crops[0].mode != "adjacent planes":
        return None
    for origin, members in groupby(crops, lambda crop: crop.origin):
        own, cause = list(islice(members, _TESTED_CROPS)), None
        if origin.reach:
            cause = _in_stack(own)
        elif not has_independent_pixels(own):
            cause = "the noise is correlated, striped or uneven, so one plane cannot show a gain"
        if cause:
            return f"In image {origin.number + 1}, {cause}."
    return None


def _in_stack(crops: list[Crop]) -> str | None:
    noise = crops[0].origin.sample.noise
    planes = np.stack([crop.noisy[0, :_TESTED_PLANES] for crop in crops], 1)
    if len(planes) < FEWEST_PLANES:
        return f"there are fewer than {FEWEST_PLANES} planes to train against each other"
    shared = noise[0].shared_between_planes[0]
    if shared > _MOST_SHARED:
        return f"adjacent planes share {shared:.0%} of their noise, which training would keep"
    if not is_still(planes):
        return "the specimen changes between planes, so training against them would blur it"
    if _blinks(planes):
        return "spots light up in single planes, which training would take for noise"
    return None


def _blinks(planes: np.ndarray) -> bool:
    """Such spots are as new in each plane as noise is. Unlike noise, they only ever add light."""
    excess = planes[1:-1] - (planes[:-2] + planes[2:]) / 2
    excess = ndimage.gaussian_filter(excess, SPOT_WIDTH, axes=(-2, -1))
    return bool(np.mean(excess**3) > _MOST_SKEW * np.mean(excess**2) ** 1.5)
