"""Split Bregman for `sum_i |P_i - G_i u|^2 + v1 |u - f|^2`, on arrays (..., y, x)."""

import numpy as np
from scipy import fft

DIRECTIONS: dict[str, tuple[int | None, ...]] = {"gradient": (-1, -2), "image": (None,)}
"""The axis that each G_i differences along. None is the identity."""


def apply(image: np.ndarray, axis: int | None) -> np.ndarray:
    return image if axis is None else np.diff(image, axis=axis)


def adjoint(field: np.ndarray, axis: int | None) -> np.ndarray:
    zero = field.dtype.type(0)
    return field if axis is None else -np.diff(field, axis=axis, prepend=zero, append=zero)


def solve_image(
    noisy: np.ndarray, fields: list[np.ndarray], domain: str, v1: float, v2: float
) -> np.ndarray:
    """Q1: `(v1 + v2 G'G) u = v1 f + v2 G' fields`.

    The DCT diagonalises G'G for reflecting borders; the FFT would wrap one edge into the other.
    """
    pairs = zip(fields, DIRECTIONS[domain], strict=True)
    right = v1 * noisy + v2 * sum(adjoint(field, axis) for field, axis in pairs)
    if domain == "image":
        return right / (v1 + v2)
    down, across = (2 - 2 * np.cos(np.pi * np.arange(side) / side) for side in noisy.shape[-2:])
    diagonal = (v1 + v2 * (down[:, None] + across)).astype(noisy.dtype)
    spectrum = fft.dctn(right, axes=(-2, -1), norm="ortho") / diagonal
    return fft.idctn(spectrum, axes=(-2, -1), norm="ortho")


class Bregman:
    """The solver's state: the image u, the split variables w, and their multipliers b."""

    def __init__(self, noisy: np.ndarray, domain: str, v2: float) -> None:
        self._noisy, self._domain, self._v2 = noisy, domain, v2
        self.image = noisy
        self.fields = [apply(noisy, axis) for axis in DIRECTIONS[domain]]
        self._multipliers = [np.zeros_like(field) for field in self.fields]

    def step(self, coded: list[np.ndarray], v1: float) -> None:
        """Q2, Q1 and the multipliers' update, given Q3's averaged patches."""
        v2, axes = self._v2, DIRECTIONS[self._domain]
        for i, axis in enumerate(axes):
            pulled = self._multipliers[i] + apply(self.image, axis)
            self.fields[i] = (v2 * pulled + coded[i]) / (v2 + 1)
        targets = [w - b for w, b in zip(self.fields, self._multipliers, strict=True)]
        self.image = solve_image(self._noisy, targets, self._domain, v1, v2)
        for i, axis in enumerate(axes):
            self._multipliers[i] += apply(self.image, axis) - self.fields[i]
