"""The noise of one channel: variance against intensity, a spatial spectrum, and stripes."""

from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field, model_validator

from napari_denoise.errors import DenoiseError
from napari_denoise.noise.smoothing import interpolation_matrix

BLOCK = 8
FREQUENCIES = np.pi * np.arange(BLOCK) / BLOCK
DCT = np.cos(np.outer(FREQUENCIES, np.arange(BLOCK) + 0.5)) / 2
DCT[0] /= np.sqrt(2)
BLOCK_DCT = np.kron(DCT, DCT)
"""The transform of a flattened 8x8 block."""
_NEARLY_WHITE, _COARSE_EXCESS = 0.15, 1.05
"""Fine texture can make the log spectrum of white noise scatter by the first. It does not raise the
lowest frequencies by the second, as speckle does."""

NonNegative = Annotated[float, Field(ge=0)]
Factors = Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1)]


def equivalent_white_std(power: np.ndarray) -> np.ndarray:
    """The level of white noise that matches this noise where it competes with the signal."""
    return np.sqrt(power[..., :3, :3].mean((-2, -1)))


def knot_weights(pixels: np.ndarray, length: int, knots: int) -> np.ndarray:
    """(pixels, knots), for knots spread evenly from the first pixel of an axis to its last."""
    return interpolation_matrix(pixels * (knots - 1) / max(length - 1, 1), knots)


class Unevenness(BaseModel):
    """Factors on the noise's standard deviation that depend on the place. They multiply.

    Each is given at even steps from the first pixel to the last, and is linear in between.

    Attributes
    ----------
    across
        Rows of factors, over the plane.
    along
        The letter of each axis along which the noise changes, with its factors.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    across: tuple[Factors, ...] = Field(((1.0,),), min_length=1)
    along: tuple[tuple[Literal["T", "Z", "I"], Factors], ...] = ()

    @model_validator(mode="after")
    def _check_shape(self) -> Self:
        if len(set(map(len, self.across))) > 1:
            raise ValueError("the rows of factors must be equally long")
        return self

    def factors(
        self, axes: str, shape: tuple[int, ...], index: tuple[slice, ...] | None = None
    ) -> np.ndarray:
        """For `image[index]`, in float32. Axes along which nothing changes have length 1."""

        def weights(axis: int, knots: int) -> np.ndarray:
            pixels = np.arange(shape[axis])[index[axis] if index else slice(None)]
            return knot_weights(pixels if knots > 1 else pixels[:1], shape[axis], knots)

        def spread(values: np.ndarray, *own: int) -> np.ndarray:
            others = [axis for axis in range(len(axes)) if axis not in own]
            return np.expand_dims(values.transpose(np.argsort(own)), others).astype(np.float32)

        y, x, across = axes.index("Y"), axes.index("X"), np.array(self.across)
        factors = spread(weights(y, len(across)) @ across @ weights(x, across.shape[1]).T, y, x)
        for letter, profile in self.along:
            if letter in axes:
                axis = axes.index(letter)
                factors = factors * spread(weights(axis, len(profile)) @ profile, axis)
        return factors

    def within(self, axes: str, shape: tuple[int, ...], index: tuple[slice, ...]) -> "Unevenness":
        """For `image[index]`, a part of one plane, taken as an image of its own."""
        factors = np.moveaxis(
            self.factors(axes, shape, index), (axes.index("Y"), axes.index("X")), (-2, -1)
        )
        plane = factors.reshape(-1, *factors.shape[-2:])[0]
        rows, columns = (
            np.linspace(0, side - 1, knots).round().astype(int)
            for side, knots in zip(plane.shape, np.shape(self.across), strict=True)
        )
        return Unevenness(across=plane[np.ix_(rows, columns)].tolist())

    def describe(self) -> str:
        """Where it changes, and by how much."""
        terms = [("across the plane", np.array(self.across))]
        terms += [(f"along {letter}", np.array(profile)) for letter, profile in self.along]
        ratios = [(place, factors.max() / factors.min()) for place, factors in terms]
        parts = [f"{ratio:.1f} times {place}" for place, ratio in ratios if ratio > 1]
        return f"uneven ({', '.join(parts)})"


class Ripple(BaseModel):
    """One plane wave over the whole image.

    Attributes
    ----------
    down, across
        Its frequency, in cycles a pixel.
    amplitude
        In the image's units.
    is_interference
        Whether it is clearly no part of the specimen. Only then is it removed.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    down: float
    across: float
    amplitude: float = Field(gt=0)
    is_interference: bool

    def describe(self) -> str:
        """Its kind, period and amplitude."""
        name = "ripple" if self.is_interference else "periodic pattern"
        period = 1 / max(np.hypot(self.down, self.across), 1e-9)
        return f"{name} (period {_rounded(period)} px, amplitude {_rounded(self.amplitude)})"


class NoiseModel(BaseModel):
    """Noise in the image's own units. Get one from `estimate_noise`, `gaussian` or `photon`.

    Attributes
    ----------
    intensities, variances
        The curve of variance against intensity, as straight pieces between these knots.
    gain, intercept
        Of the best straight line. The curve goes on at that slope beyond its brightest knot.
    spectrum
        The variance of each 8x8 DCT coefficient, with mean 1. None is white noise.
    row_std, column_std
        Of offsets that a whole row or column shares.
    colour_correlation
        For a colour of an RGB image: with the noise of red, green and blue.
    unevenness
        Factors on the curve's standard deviation, if the noise depends on the place as well.
    ripple
        A plane wave, if the spectrum has just one.
    line_shift
        How many pixels the odd rows lie to the right of the even ones, as in a two-way scan.
    exact
        Known to be white and Gaussian, not estimated.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    intensities: tuple[float, ...] = Field(min_length=1, description="Rising knots of the curve.")
    variances: tuple[NonNegative, ...] = Field(description="The variance at each knot.")
    gain: float = Field(0.0, description="Slope of the best line; the curve continues along it.")
    intercept: float = Field(0.0, description="Variance of the best line at intensity zero.")
    spectrum: tuple[tuple[NonNegative, ...], ...] | None = Field(
        None, description="Variance of each 8x8 DCT coefficient, with mean 1. None is white."
    )
    row_std: NonNegative = Field(0.0, description="Offsets shared by a whole row.")
    column_std: NonNegative = Field(0.0, description="Offsets shared by a whole column.")
    colour_correlation: tuple[float, float, float] | None = Field(
        None, description="For a colour of an RGB image: with the noise of red, green and blue."
    )
    plane_correlation: tuple[float, float] | None = Field(
        None,
        description="In a stack: the share of the noise that is the same in the next plane, and "
        "three planes on. The second is a pattern fixed on the detector.",
    )
    unevenness: Unevenness | None = Field(
        None, description="Factors on the standard deviation, if it depends on the place."
    )
    ripple: Ripple | None = Field(None, description="A plane wave over the whole image.")
    line_shift: int = Field(
        0, ge=-64, le=64, description="How far the odd rows lie to the right of the even ones."
    )
    exact: bool = Field(False, description="Known to be white and Gaussian, not estimated.")

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        if len(self.variances) != len(self.intensities) or (np.diff(self.intensities) <= 0).any():
            raise ValueError("the curve needs rising intensities, and one variance for each")
        if self.spectrum is not None and np.shape(self.spectrum) != (BLOCK, BLOCK):
            raise ValueError("the spectrum must be 8x8")
        return self

    @classmethod
    def gaussian(cls, sigma: float) -> Self:
        """White Gaussian noise of standard deviation `sigma`."""
        if not 0 <= sigma < np.inf:
            raise DenoiseError(f"sigma must be zero or more, in the image's units; got {sigma}.")
        variance = float(sigma) ** 2
        return cls(intensities=(0,), variances=(variance,), intercept=variance, exact=True)

    @classmethod
    def photon(cls, gain: float, intercept: float = 0.0) -> Self:
        """White noise of variance `gain * intensity + intercept`."""
        if not 0 < gain < np.inf:
            raise DenoiseError(f"The gain must be positive; got {gain}.")
        darkest = 0.01 * gain - intercept / gain  # a hundredth of a photon: variance stays positive
        return cls(
            intensities=(darkest,), variances=(0.01 * gain**2,), gain=gain, intercept=intercept
        )

    def variance(self, intensity: ArrayLike) -> np.ndarray:
        """Variance of the pixel noise, stripes left out."""
        intensity = np.asarray(intensity, float)
        beyond = np.maximum(intensity - self.intensities[-1], 0) * max(self.gain, 0)
        return np.interp(intensity, self.intensities, self.variances) + beyond

    def std(self, intensity: ArrayLike) -> np.ndarray:
        """Standard deviation of all the noise at that intensity."""
        return np.sqrt(self.variance(intensity) + self.row_std**2 + self.column_std**2)

    def std_map(
        self,
        image: ArrayLike,
        axes: str = "YX",
        shape: tuple[int, ...] | None = None,
        index: tuple[slice, ...] | None = None,
    ) -> np.ndarray:
        """The standard deviation at each pixel, from its intensity and its place.

        Parameters
        ----------
        image
            Pixels of this channel. Denoised ones give a smooth map.
        axes
            A letter for each of its dimensions.
        shape, index
            If `image` is `whole[index]`: the whole's shape, and a slice for each dimension.

        Returns
        -------
        array
            In float32, with the image's shape and units.
        """
        variance = self.variance(image)
        if self.unevenness:
            variance = variance * self.unevenness.factors(axes, shape or variance.shape, index) ** 2
        return np.sqrt(variance + self.row_std**2 + self.column_std**2).astype(np.float32)

    def within(self, axes: str, shape: tuple[int, ...], index: tuple[slice, ...]) -> Self:
        """The model of `image[index]`, a part of one plane, taken as an image of its own."""
        unevenness = self.unevenness and self.unevenness.within(axes, shape, index)
        sign = -1 if index[axes.index("Y")].start % 2 else 1
        return self.model_copy(
            update={"unevenness": unevenness, "line_shift": sign * self.line_shift}
        )

    @property
    def is_uniform(self) -> bool:
        return self.gain <= 0 and min(self.variances) == max(self.variances)

    @property
    def shared_between_planes(self) -> tuple[float, float]:
        """`plane_correlation`, with nothing shared where it was not measured."""
        return self.plane_correlation or (0, 0)

    @property
    def is_plain(self) -> bool:
        """Of one level, with no stripes, and as white as a textured image lets noise appear."""
        scatter = np.log(np.maximum(self.power, 1e-12)).std()
        is_white = (
            scatter < _NEARLY_WHITE and equivalent_white_std(self.power) ** 2 < _COARSE_EXCESS
        )
        return bool(self.is_uniform and is_white and not (self.row_std or self.column_std))

    @property
    def power(self) -> np.ndarray:
        """The spectrum as an array."""
        return np.ones((BLOCK, BLOCK)) if self.spectrum is None else np.array(self.spectrum)

    @property
    def correlation(self) -> tuple[float, float]:
        """Correlation of a pixel's noise with its neighbour's, below and beside it."""
        # The DCT diagonalises the sum of squared steps, so this is exact.
        steps = (1 - np.cos(FREQUENCIES)) / (BLOCK - 1)
        down, across = (steps @ (self.power.mean() - self.power.mean(axis)) for axis in (1, 0))
        return float(down), float(across)

    def rescaled(self, offset: float, scale: float) -> Self:
        """The model of `(image - offset) / scale`."""
        ripple = self.ripple
        if ripple:
            ripple = ripple.model_copy(update={"amplitude": ripple.amplitude / scale})
        return self.model_copy(
            update={
                "intensities": tuple((knot - offset) / scale for knot in self.intensities),
                "variances": tuple(variance / scale**2 for variance in self.variances),
                "gain": self.gain / scale,
                "intercept": (self.intercept + self.gain * offset) / scale**2,
                "row_std": self.row_std / scale,
                "column_std": self.column_std / scale,
                "ripple": ripple,
            }
        )

    def amplified(self, factor: float) -> Self:
        """Noise that many times as strong, on the same image."""
        return self.model_copy(
            update={
                "variances": tuple(variance * factor**2 for variance in self.variances),
                "gain": self.gain * factor**2,
                "intercept": self.intercept * factor**2,
            }
        )

    def describe(self) -> str:
        """The model in a line of plain words."""
        low, high = self.std([self.intensities[0], self.intensities[-1]])
        if not max(self.variances):
            return "no noise found"
        if self.gain > 0 and len(self.intensities) == 1:
            parts = [f"photon noise, gain {_rounded(self.gain)}"]
        elif abs(high - low) <= 0.1 * high:
            parts = [f"std {_rounded((low + high) / 2)}"]
        else:
            parts = [f"std {_rounded(low)} (dark) to {_rounded(high)} (bright)"]
            if self.gain > 0:
                parts.append(f"gain {_rounded(self.gain)}")
        if self.unevenness:
            parts.append(self.unevenness.describe())
        if max(self.correlation) > 0.1:
            parts.append(f"correlated ({max(self.correlation):.2f})")
        for name, std in (("row", self.row_std), ("column", self.column_std)):
            if std:
                parts.append(f"{name} stripes (std {_rounded(std)})")
        if self.ripple:
            parts.append(self.ripple.describe())
        if self.line_shift:
            parts.append(f"odd lines {abs(self.line_shift)} px out of step")
        return ", ".join(parts)


def _rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):g}"
