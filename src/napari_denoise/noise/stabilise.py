"""The transform that gives noise unit variance, and its unbiased inverse."""

import numpy as np

from napari_denoise.noise.model import NoiseModel

_MOST_PHOTONS = 30
"""Above this many, the skew of photon noise no longer matters."""
_COUNTS = np.arange(80)
_LOG_FACTORIALS = np.log(np.maximum(_COUNTS, 1)).cumsum()


def _interval(distances: np.ndarray | float) -> np.ndarray:
    """A float32's top 16 bits, which number 128 intervals for each doubling of its size."""
    return (np.asarray(distances, np.float32).view(np.uint32) >> 16).astype(np.intp)


class _Lookup:
    """As `np.interp`, in float32, and with no search. Its intervals are finest at `origin`."""

    def __init__(self, given: np.ndarray, wanted: np.ndarray, origin: float) -> None:
        self._origin = np.float32(origin)
        self._slopes, self._intercepts = np.zeros((2, 2**16), np.float32)
        self._intercepts[:] = np.interp(self._origin, given, wanted)
        for end in (0, -1):
            reach = given[end] - origin
            first, last, infinite = _interval(reach * np.array([2.0**-48, 1, np.inf]))
            edges = (np.arange(first, last + 1, dtype=np.uint32) << 16).view(np.float32)
            values = np.interp(edges.astype(float) + self._origin, given, wanted)
            slopes = np.diff(values) / np.diff(edges)
            self._slopes[first:last] = slopes
            self._intercepts[first:last] = values[:-1] - slopes * edges[:-1]
            self._intercepts[last:infinite] = wanted[end]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        distances = np.subtract(values, self._origin).astype(np.float32, copy=False)
        intervals = _interval(distances)
        distances *= self._slopes.take(intervals)
        return np.add(distances, self._intercepts.take(intervals), dtype=values.dtype)


class Stabiliser:
    """The integral of 1/std, which for photon noise is the generalised Anscombe transform.

    Denoising estimates the mean of the transformed value, so the inverse maps that mean, not the
    value, back to intensity (Makitalo and Foi 2013). It takes the noise to be locally
    Poisson, with the curve's variance and the skew that the curve's slope implies.
    """

    def __init__(self, noise: NoiseModel) -> None:
        self._uniform_std = float(np.sqrt(noise.variances[0])) if noise.is_uniform else None
        if self._uniform_std:
            return
        low, high = noise.intensities[0], noise.intensities[-1]
        outward = np.sqrt(noise.variances[0]) * np.geomspace(0.1, 1e9, 160)
        inside = low + (high - low) * np.linspace(0, 1, 100) ** 2
        intensity = np.unique([*(low - outward), *inside, *(high + outward)])
        variance = noise.variance(intensity)
        std = np.sqrt(variance)
        above, below = (noise.variance(intensity + step) for step in (std, -std))
        slope = (above - below) / (2 * std)

        density = 1 / np.sqrt(variance + 3 / 8 * max(noise.gain, 0) ** 2)
        steps = np.diff(intensity) * 2 / (1 / density[1:] + 1 / density[:-1])
        # Summed outward from the darkest knot, where precision matters.
        origin = len(outward)
        stable = np.concatenate(
            [-steps[:origin][::-1].cumsum()[::-1], [0], steps[origin:].cumsum()]
        )

        darkest = intensity < low + std
        slope = np.where(darkest & (noise.gain > 0), np.maximum(slope, noise.gain), slope)
        photons = np.clip(variance / (slope**2 + 1e-30), 1e-3, _MOST_PHOTONS)[:, None]
        chance = np.exp(_COUNTS * np.log(photons) - photons - _LOG_FACTORIALS)
        spread = np.copysign(std, slope)[:, None] * (_COUNTS - photons) / np.sqrt(photons)
        outcomes = np.interp(intensity[:, None] + spread, intensity, stable)
        expected = np.maximum.accumulate((chance * outcomes).sum(1))
        self._forward = _Lookup(intensity, stable, low)
        self._forward_clean = _Lookup(intensity, expected, low)
        self._inverse = _Lookup(expected, intensity, expected[origin])

    def forward(self, image: np.ndarray) -> np.ndarray:
        """From intensities to values whose noise has unit variance."""
        if self._uniform_std:
            return image / self._uniform_std
        return self._forward(image)

    def forward_clean(self, denoised: np.ndarray) -> np.ndarray:
        """The exact opposite of `inverse`, for an image that has no noise."""
        if self._uniform_std:
            return self.forward(denoised)
        return self._forward_clean(denoised)

    def inverse(self, denoised: np.ndarray) -> np.ndarray:
        """From denoised values back to intensities, without bias."""
        if self._uniform_std:
            return denoised * self._uniform_std
        return self._inverse(denoised)
