"""Images too small for a method's patches."""

import numpy as np


def at_least(images: np.ndarray, side: int) -> np.ndarray:
    """Mirrored at the far ends of the last two axes, where those are shorter than `side`."""
    missing = [(0, max(0, side - length)) for length in images.shape[-2:]]
    return np.pad(images, [(0, 0)] * (images.ndim - 2) + missing, "symmetric")
