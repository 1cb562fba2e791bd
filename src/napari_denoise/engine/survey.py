"""Look over a channel once: its sample, its noise, and the units that kernels work in."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import gcd

import numpy as np

from napari_denoise.contract import Calibration
from napari_denoise.engine.defects import fill_missing
from napari_denoise.engine.settings import Settings
from napari_denoise.engine.stack import Channel, Stack, Window
from napari_denoise.errors import DenoiseError
from napari_denoise.noise.colour import colour_correlation
from napari_denoise.noise.estimate import estimate
from napari_denoise.noise.model import NoiseModel
from napari_denoise.work import Step, Stop, Work

_CROP = 256
_SAMPLE_PIXELS = 2**19


@dataclass(frozen=True)
class Survey:
    channel: Channel
    sample: np.ndarray
    """(crops, colours, y, x) in the image's units, with NaN for missing values."""
    noise: tuple[NoiseModel, ...]
    """For each colour, in the image's units."""

    @cached_property
    def units(self) -> tuple[float, float]:
        """The offset and scale that bring noise to about 1. The scale is 0 if there is none."""
        values = self.sample[np.isfinite(self.sample)]
        if values.size == 0:
            return 0, 0
        offset = float(values.mean())
        scale = float(np.sqrt(np.mean([model.variance(offset) for model in self.noise])))
        # Kernels work in float32, where fainter noise is lost in the rounding.
        return offset, scale if scale > 2e-7 * values.std() else 0

    def calibration(self, settings: Settings, stop: Stop | None = None) -> Calibration:
        offset, scale = self.units
        sample = fill_missing(((self.sample - offset) / scale).astype(np.float32))
        noise = tuple(_with_floor(model.rescaled(offset, scale)) for model in self.noise)
        return Calibration(sample, noise, scale, settings.seed, settings.device, stop or Stop())


def _with_floor(noise: NoiseModel) -> NoiseModel:
    """Kernels divide by the noise level."""
    return noise.model_copy(update={"variances": tuple(max(v, 1e-6) for v in noise.variances)})


def _scattered(count: int) -> Iterator[int]:
    """Every number below `count`, in an order whose every beginning is evenly spread."""
    step = round(0.618 * count)
    while gcd(step, count) != 1:
        step += 1
    return ((count // 2 + number * step) % count for number in range(count))


def scattered_crops(stack: Stack, side: int) -> Iterator[tuple[int, Window]]:
    """Planes and equal windows that cover a channel, spread evenly from the first on."""
    height, width = stack.plane_shape
    rows, columns = -(-height // side), -(-width // side)
    height, width = height // rows, width // columns
    windows = list(_scattered(rows * columns))
    for turn in range(len(windows)):
        for number, plane in enumerate(_scattered(stack.plane_count)):
            row, column = divmod(windows[(turn + number) % len(windows)], columns)
            top, left = row * height, column * width
            yield plane, (slice(top, top + height), slice(left, left + width))


def sample_channel(stack: Stack, channel: Channel) -> Work[np.ndarray]:
    """Crops from all over the channel. Blank ones are passed over, however many there are."""
    crops: list[np.ndarray] = []
    for plane, window in scattered_crops(stack, _CROP):
        crop = stack.read_plane(channel, plane, window).astype(float)
        crop[~np.isfinite(crop)] = np.nan
        if (np.fmax.reduce(crop, (1, 2)) > np.fmin.reduce(crop, (1, 2))).any():
            crops.append(crop)
            if len(crops) * crop[0].size >= _SAMPLE_PIXELS:
                break
        yield Step(0)
    return np.array(crops or [crop])


def given_noise(stack: Stack, settings: Settings) -> list[NoiseModel] | None:
    """The user's models, one for each colour of each channel."""
    count = len(stack.channels) * len(stack.channels[0].colours)
    noise = settings.noise if settings.sigma is None else NoiseModel.gaussian(settings.sigma)
    if noise is None:
        return None
    if isinstance(noise, NoiseModel):
        return [noise] * count
    if len(noise) != count:
        raise DenoiseError(
            f"Got {len(noise)} noise models, but the axes {stack.axes} have {count} channels "
            "and colours. Give one model, or one for each."
        )
    return list(noise)


def survey_channel(stack: Stack, channel: Channel, settings: Settings) -> Work[list[Survey]]:
    """One survey, or one for each colour where RGB is only a container for grey planes."""
    given = given_noise(stack, settings)
    sample = yield from sample_channel(stack, channel)
    colours = sample.swapaxes(0, 1)
    if given:
        first = stack.channels.index(channel) * len(colours)
        noise = given[first : first + len(colours)]
    else:
        noise = []
        for crops in colours:
            noise.append(estimate(crops))
            yield Step(0)
    is_blank = (not np.nan_to_num(np.diff(crops)).any() for crops in colours)
    is_copy = (np.array_equal(colours[n], colours[n - 1], True) for n in range(len(colours)))
    if len(colours) == 1 or not (any(is_blank) or any(is_copy)):
        if len(colours) == 3 and not given:
            rows = zip(noise, colour_correlation(sample).tolist(), strict=True)
            noise = [m.model_copy(update={"colour_correlation": tuple(row)}) for m, row in rows]
        return [Survey(channel, sample, tuple(noise))]
    return [
        Survey(channel._replace(colours=range(n, n + 1)), sample[:, n : n + 1], (noise[n],))
        for n in channel.colours
    ]


def survey_noise(
    stack: Stack, settings: Settings, most: int | None = None
) -> Work[list[NoiseModel]]:
    """The model of every colour of every channel, or of the first `most` channels."""
    models: list[NoiseModel] = []
    for channel in stack.channels[:most]:
        for survey in (yield from survey_channel(stack, channel, settings)):
            models += survey.noise
    return models
