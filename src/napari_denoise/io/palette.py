"""Palette images."""

import numpy as np


def apply_palette(indices: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """What a palette image means: one channel if its colours are of one hue, or else RGB.

    `palette` is (entries, 3), from 0 to 255.
    """
    colours = palette[np.unique(indices)].astype(float)
    hue = colours[colours.sum(1).argmax()] / max(colours.max(), 1)
    if np.abs(colours - colours.max(1, keepdims=True) * hue).max() > 2:
        return palette[indices].astype(np.uint8)
    brightness = palette.max(1)
    steps = np.diff(brightness.astype(int))
    # A full ramp is a lookup table over measured values. Anything else is only compression.
    is_lookup_table = len(palette) >= 256 and ((steps >= 0).all() or (steps <= 0).all())
    return indices if is_lookup_table else brightness[indices].astype(np.uint8)
