"""Sampling a channel, the one estimate of its noise, and the units that methods work in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from math import prod

import numpy as np

from napari_denoise.contract import ChannelSample
from napari_denoise.corrections import Corrections
from napari_denoise.corrections.missing import fill_missing
from napari_denoise.corrections.steep import find_steep
from napari_denoise.corrections.uneven import factors_at
from napari_denoise.corrections.unmeasured import Unmeasured
from napari_denoise.engine.crops import Sample, read_other_planes, read_sample, scattered_crops
from napari_denoise.engine.request import Settings
from napari_denoise.engine.stack import Channel, Layout, Stack, centred
from napari_denoise.engine.tiling import Index
from napari_denoise.errors import DenoiseError
from napari_denoise.noise.colour import colour_correlation
from napari_denoise.noise.estimate import estimate_with_points
from napari_denoise.noise.model import NoiseModel, Unevenness
from napari_denoise.noise.ripple import find_ripple
from napari_denoise.noise.scan import in_step
from napari_denoise.noise.uneven import even_out
from napari_denoise.work import Step, Stop, Work

_CROP = 256
_SAMPLE_PIXELS = 2**19
_MAP_CROP, _MAP_PIXELS = 128, 2**21
"""A map of uneven noise needs more places than the curve does."""
_RIPPLE_CROPS = 2
_FLOAT32_NOISE = 2e-7
"""Of the contrast. Methods work in float32, where fainter noise is lost in the rounding."""
_LEAST_VARIANCE = 1e-6
"""Methods divide by the noise level."""

GivenNoise = NoiseModel | Sequence[NoiseModel] | None


@dataclass(frozen=True)
class ChannelNoise:
    """A channel's noise, in the image's units.

    Attributes
    ----------
    crops
        (crops, colours, y, x), with NaN where nothing was measured, and even noise.
    noise, points
        For each colour: its model and, unless that was given, the points it was fitted to.
    """

    channel: Channel
    crops: np.ndarray
    noise: tuple[NoiseModel, ...]
    points: tuple[np.ndarray, ...]
    layout: Layout
    unmeasured: Unmeasured

    @cached_property
    def _ordinary_crops(self) -> np.ndarray:
        """Without the pixels that tower over the rest, which methods do not see either."""
        return _without_steep(self.crops.copy(), self.noise)

    @cached_property
    def offset(self) -> float:
        values = self._ordinary_crops[np.isfinite(self._ordinary_crops)]
        return float(values.mean()) if values.size else 0

    @cached_property
    def scale(self) -> float:
        """The typical noise, or 0 if there is none."""
        values = self._ordinary_crops[np.isfinite(self._ordinary_crops)]
        scale = float(np.sqrt(np.mean([model.variance(self.offset) for model in self.noise])))
        return scale if values.size and scale > _FLOAT32_NOISE * values.std() else 0

    @property
    def unit_noise(self) -> tuple[NoiseModel, ...]:
        """The models of `(image - offset) / scale`."""
        models = []
        for model in (each.rescaled(self.offset, self.scale) for each in self.noise):
            variances = tuple(max(each, _LEAST_VARIANCE) for each in model.variances)
            models.append(model.model_copy(update={"variances": variances}))
        return tuple(models)

    @cached_property
    def corrections(self) -> Corrections:
        axes, shape = self.layout.axes, self.layout.shape
        return Corrections(axes, shape, self.unit_noise, self.offset, self.scale, self.unmeasured)

    def sample_for(
        self, stack: Stack, settings: Settings, stop: Stop, shown: Index | None
    ) -> ChannelSample:
        """What a method is fitted to. `shown` is the crop on screen, if the result is watched."""
        return ChannelSample(
            fill_missing(((self._ordinary_crops - self.offset) / self.scale).astype(np.float32)),
            tuple(
                model.model_copy(update={"unevenness": None, "line_shift": 0})
                for model in self.unit_noise
            ),
            self.scale,
            strength=settings.strength,
            neighbours=settings.neighbours,
            seed=settings.seed,
            device=settings.device,
            stop=stop,
            sequences=stack.layout.sequences,
            read_runs=partial(self._read_runs, stack),
            read_shown=partial(self._read, stack, shown) if shown else None,
        )

    def _read(self, stack: Stack, index: Index, axis: int | None = None) -> np.ndarray:
        """(planes, colours, y, x), as a kernel would get them."""
        position = self.layout.position(index, axis)
        planes = self.corrections.to_noise_units(position.arrange(stack.read(index)), position)
        if unevenness := self.noise[0].unevenness:
            factors = factors_at(position, unevenness, stack.axes, stack.shape)
            planes = even_out(planes, factors)[0]
        planes = fill_missing(_without_steep(planes[0], self.unit_noise))
        if shift := self.noise[0].line_shift:
            planes = in_step(planes, shift, position.origin[3])[..., : planes.shape[-1]]
        return planes

    def _read_runs(self, stack: Stack, axis: int, length: int) -> Iterator[np.ndarray]:
        corners = set()
        for plane, window in scattered_crops(stack, _CROP):
            index = list(stack.crop(self.channel, plane, window))
            index[axis] = centred(index[axis].start, length, stack.shape[axis])
            corner = tuple(span.start for span in index)
            if corner not in corners:
                corners.add(corner)
                yield self._read(stack, tuple(index), axis)


def _without_steep(crops: np.ndarray, noise: Sequence[NoiseModel]) -> np.ndarray:
    for planes, model in zip(crops.swapaxes(0, 1), noise, strict=True):
        if max(model.variances) and (steep := find_steep(planes, model)) is not None:
            planes[steep] = np.nan
    return crops


_Estimate = tuple[list[NoiseModel], list[np.ndarray]]


def _estimate_colours(
    samples: list[Sample], unevenness: Unevenness | None, layout: Layout
) -> Work[_Estimate]:
    """Each colour's model and points, from a sample followed by those of the other planes."""
    crops, *others = (sample.evened(unevenness, layout) for sample in samples)
    noise, points = [], []
    for colour in range(crops.shape[1]):
        nearby = np.array([each[:, colour] for each in others]) if others else None
        model, measured = estimate_with_points(crops[:, colour], nearby)
        noise.append(model.model_copy(update={"unevenness": unevenness}))
        points.append(measured)
        yield Step(0)
    return noise, points


def _estimate(
    stack: Stack, channel: Channel, sample: Sample, unmeasured: Unmeasured
) -> Work[_Estimate]:
    """All that the sample shows of the noise."""
    shift = sample.line_shift(stack.layout)
    noise, points = yield from _estimate_levels(stack, channel, sample, unmeasured, shift)
    for colour, model in enumerate(noise):
        if max(model.variances):
            ripple = find_ripple(sample.crops[:_RIPPLE_CROPS, colour], model)
            noise[colour] = model.model_copy(update={"ripple": ripple, "line_shift": shift})
    return noise, points


def _estimate_levels(
    stack: Stack, channel: Channel, sample: Sample, unmeasured: Unmeasured, shift: int
) -> Work[_Estimate]:
    """The curve and the map each mislead the other's fit, so they are found in turns."""
    layout = stack.layout
    samples = [sample, *(yield from read_other_planes(stack, sample.places, unmeasured))]
    samples = [each.in_step(shift, layout) for each in samples]
    sample = samples[0]
    even = noise, points = yield from _estimate_colours(samples, None, layout)
    if sample.unevenness(noise, layout) is None:
        return even
    if 2 * sample.crops[:, 0].size <= stack.plane_count * prod(stack.plane_shape):
        sample = yield from read_sample(stack, channel, unmeasured, _MAP_CROP, _MAP_PIXELS)
        sample = sample.marked(unmeasured).in_step(shift, layout)
    for _ in range(2):
        unevenness = sample.unevenness(noise, layout)
        if unevenness is None:
            return even
        noise, points = yield from _estimate_colours(samples, unevenness, layout)
    return noise, points


def estimate_channel(
    stack: Stack, channel: Channel, given: Sequence[NoiseModel] = (), pool_colours: bool = False
) -> Work[list[ChannelNoise]]:
    """One entry, or one for each colour where RGB is only a container for grey planes.

    Parameters
    ----------
    given
        A model for each colour, in place of the estimate.
    pool_colours
        Find one model for all the colours.
    """
    layout, unmeasured = stack.layout, stack.unmeasured
    sample = yield from read_sample(stack, channel, unmeasured, _CROP, _SAMPLE_PIXELS)
    colours = sample.crops.swapaxes(0, 1)
    is_blank = (not np.nan_to_num(np.diff(planes)).any() for planes in colours)
    is_copy = (np.array_equal(colours[n], colours[n - 1], True) for n in range(len(colours)))
    if pool_colours:
        crops = sample.crops.reshape(-1, 1, *sample.crops.shape[2:])
        sample = Sample(crops, [place for place in sample.places for _ in colours])
    elif len(colours) > 1 and (any(is_blank) or any(is_copy)):
        found = []
        for n, colour in enumerate(channel.colours):
            own = channel._replace(colours=range(colour, colour + 1))
            found += yield from estimate_channel(stack, own, given[n : n + 1])
        return found
    unmeasured = unmeasured.fitted(sample.crops)
    sample = sample.marked(unmeasured)
    points: list[np.ndarray] = []
    if given:
        noise = list(given)
    elif pool_colours and len(colours) > 1:
        noise, points = yield from _estimate_colours([sample], None, layout)
    else:
        noise, points = yield from _estimate(stack, channel, sample, unmeasured)
    crops = sample.in_step(noise[0].line_shift, layout).evened(noise[0].unevenness, layout)
    if len(noise) == 3 and not given:
        rows = zip(noise, colour_correlation(crops).tolist(), strict=True)
        noise = [m.model_copy(update={"colour_correlation": tuple(row)}) for m, row in rows]
    return [ChannelNoise(channel, crops, tuple(noise), tuple(points), layout, unmeasured)]


def estimate_channels(
    stack: Stack, given: GivenNoise = None, most: int | None = None
) -> Work[list[ChannelNoise]]:
    """Of every channel, or the first `most`. `given` is one model, or one for each colour."""
    count = sum(len(channel.colours) for channel in stack.channels)
    models = [given] * count if isinstance(given, NoiseModel) else list(given or ())
    if given is not None and len(models) != count:
        raise DenoiseError(
            f"Got {len(models)} noise models, but the axes {stack.axes} have {count} channels "
            "and colours. Give one model, or one for each."
        )
    found: list[ChannelNoise] = []
    for channel in stack.channels[:most]:
        own, models = models[: len(channel.colours)], models[len(channel.colours) :]
        found += yield from estimate_channel(stack, channel, own)
    return found


def models_of(channels: Sequence[ChannelNoise]) -> tuple[NoiseModel, ...]:
    """One for each colour of each channel."""
    return tuple(model for each in channels for model in each.noise)
