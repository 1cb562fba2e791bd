"""The one run behind every interface: source, noise, fitted method, tiles, sink, verdict."""

import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from napari_denoise.checks.assess import assess
from napari_denoise.checks.report import Report
from napari_denoise.engine.execution import Job, show
from napari_denoise.engine.intermediates import Intermediates
from napari_denoise.engine.plan import Plan
from napari_denoise.engine.request import Record, Request, Settings, weight_hashes
from napari_denoise.engine.sampling import ChannelNoise, estimate_channels, models_of
from napari_denoise.engine.sinks import Sink
from napari_denoise.engine.stack import Stack
from napari_denoise.engine.whole_planes import fit_stripes
from napari_denoise.errors import DenoiseError
from napari_denoise.noise.model import NoiseModel
from napari_denoise.recipe import Recipe
from napari_denoise.runtime.blas import serial_blas
from napari_denoise.work import Preview, Step, Stop, Work, hold_progress, map_steps, subtask


@dataclass(frozen=True)
class Run:
    """A finished run.

    Attributes
    ----------
    result
        As the sink gave it.
    verdict
        If it was asked for.
    seconds
        Spent on the tiles, with fitting left out.
    """

    result: Any
    request: Request
    record: Record
    verdict: Report | None
    plan: Plan
    intermediates: Intermediates
    seconds: float

    @property
    def recipe(self) -> Recipe:
        return Recipe.from_request(self.request, self.record)

    @property
    def figures(self) -> dict[str, np.ndarray]:
        """Pictures of what was learned, numbered if there are several channels."""
        return self.plan.figures

    @property
    def notes(self) -> list[str]:
        """What a user should be told, apart from the verdict."""
        summaries = [each.get("summary") for each in self.record.learned]
        settings = self.request.settings
        patterns = [line for each in self.record.noise for line in _noise_notes(each, settings)]
        is_faint = any(0 < min(each.variances) < 1 for each in self.record.noise)
        if is_faint and self.plan.dtype.kind != "f":
            patterns.append(
                "The noise is under one count, so whole numbers leave the result grainy. "
                "Write floats, to a TIFF, for a smooth one."
            )
        lines = dict.fromkeys([*summaries, *patterns, self.intermediates.note])
        return [line for line in lines if line]


class Cache:
    """The latest noise estimate and fit, for further runs on an array that has not changed."""

    def __init__(self) -> None:
        self._entries: dict[str, tuple[Any, object, Any]] = {}

    def get(
        self, name: str, source: Stack, key: object, start: Callable[[], Work[Any]]
    ) -> Work[Any]:
        """The result of `start`, unless it is kept already for that array, its axes and `key`."""
        array, old_key, value = self._entries.get(name, (None, None, None))
        if array is not source.array or old_key != (source.axes, source.mask, key):
            value = yield from start()
            self._entries[name] = source.array, (source.axes, source.mask, key), value
        return value


def run(
    source: Stack,
    request: Request,
    sink: Sink,
    *,
    verdict: bool = False,
    details: bool = False,
    first: tuple[int, ...] = (),
    stop: Stop | None = None,
    client: Any = None,
    cache: Cache | None = None,
) -> Work[Run]:
    """Denoise `source` into `sink`.

    Parameters
    ----------
    source
        From `request.open`. The request's mask applies in any case.
    verdict
        Also check the result. The sink must hold all of it.
    details
        Also keep the method's intermediate images.
    first
        The index of a pixel whose plane should be finished before the others.
    stop
        Ends a fit early, with its best so far.
    client
        A dask client whose workers denoise the tiles.
    cache
        Shared by runs on the same array, so that the noise and the fit are found only once.
    """
    method, settings = request.method, request.settings
    source = source.masked(request.mask)
    stop, cache = stop or Stop(), cache or Cache()
    if settings.neighbours not in (0, "auto") and not method.can_use_neighbours:
        raise DenoiseError(f"{method.title} cannot use neighbours. Auto and BM3D can.")
    sink.reserve(source, settings.result_dtype(source.dtype))
    pixels = source.plane_count * prod(source.plane_shape)
    fitting_share = method.fitting_pixels / (method.fitting_pixels + pixels)

    with serial_blas():
        estimate = partial(estimate_channels, source, settings.given_noise)
        channels = yield from cache.get("noise", source, settings.given_noise, estimate)
        fit = partial(_fit, source, request, channels, sink.live, first, stop, details)
        fitting = cache.get("fit", source, (request, details), fit)
        plan = yield from subtask(fitting, 0, fitting_share)

        if settings.remove_stripes:
            yield from hold_progress(_fit_stripes(source, channels, plan, sink), fitting_share)

        record = _record(source, request, channels, plan)
        lengths: dict[str, int] = {}
        for kernel in plan.kernels.values() if details else ():
            lengths |= kernel.intermediates
        floats = np.result_type(source.dtype, np.float32)
        intermediates = Intermediates(lengths, source.layout, floats, first)
        job = Job(source, request, plan, record, intermediates, stop, sink.live, first, client)

        try:
            began, report = time.perf_counter(), None
            result = yield from subtask(sink.fill(job), fitting_share, 1)
            seconds = time.perf_counter() - began
            if verdict:
                checking = assess(source, Stack(result, source.axes), channels, request)
                report = yield from hold_progress(checking, 1)
            sink.complete(job)
        except BaseException:
            sink.abandon()
            raise
    return Run(result, request, job.record, report, plan, intermediates, seconds)


def _fit(
    source: Stack,
    request: Request,
    channels: list[ChannelNoise],
    live: np.ndarray | None,
    first: tuple[int, ...],
    stop: Stop,
    details: bool,
) -> Work[Plan]:
    """Fit the method to each channel that has noise, and wrap it in the corrections."""
    settings, kernels = request.settings, {}
    noisy = [each for each in channels if each.scale]
    for done, each in enumerate(noisy):
        shown = source.crop_around(each.channel, first)
        sample = each.sample_for(source, settings, stop, None if live is None else shown)

        def watch(step: Step, each: ChannelNoise = each, shown: Any = shown) -> Step:
            if isinstance(step, Preview):
                image = np.empty([span.stop - span.start for span in shown])
                source.layout.position(shown).arrange(image)[0] = step.image
                step = replace(step, image=image * each.scale + each.offset)
            return show(live, shown, step)

        work = map_steps(request.method.fit(replace(sample, details=details)), watch)
        kernel = yield from subtask(work, done / len(noisy), (done + 1) / len(noisy))
        kernels[each.channel] = each.corrections.around(
            kernel,
            hot_pixels=settings.remove_hot_pixels,
            stripes=settings.remove_stripes,
            rounds=settings.result_dtype(source.dtype).kind != "f",
        )
    return Plan(source.layout, kernels, settings.result_dtype(source.dtype), settings.tile)


def _fit_stripes(source: Stack, channels: list[ChannelNoise], plan: Plan, sink: Sink) -> Work[None]:
    """On whole planes, if the run will see only parts of them at a time."""
    grid = plan.grid()
    if sink.part or any(len(grid.spans[axis]) > 1 for axis in source.layout.where("YX")):
        part = grid.tile(sink.part).read if sink.part else None
        for each in channels:
            if each.channel in plan.kernels:
                yield from fit_stripes(source, each, part)


def _noise_notes(noise: NoiseModel, settings: Settings) -> Iterator[str]:
    """What was done about each pattern in the noise."""
    done = "removed" if settings.remove_stripes else "kept"
    if noise.row_std or noise.column_std:
        yield f"Stripes were found, and {done}."
    if noise.ripple and noise.ripple.is_interference:
        yield f"A {noise.ripple.describe()} was {done}."
    elif noise.ripple:
        yield f"A {noise.ripple.describe()} was kept, as it may be the specimen's."
    if noise.line_shift:
        yield (
            f"Odd lines are {abs(noise.line_shift)} px out of step. They were denoised in step and "
            "left where they were, so a phase correction still applies."
        )


def _record(source: Stack, request: Request, channels: list[ChannelNoise], plan: Plan) -> Record:
    learned = tuple(dict(kernel.record) for kernel in plan.kernels.values())
    expected, used = request.expected_weights, weight_hashes(learned)
    # Another image may rightly get another of the shipped networks.
    if expected and used and expected.isdisjoint(used) and request.shape == source.shape:
        warnings.warn("The weights differ from the recipe's, so the pixels will too.", stacklevel=2)
    is_asked = request.settings.neighbours not in (0, "auto")
    if is_asked and learned and not any(each.get("neighbours") for each in learned):
        cause = "are too unlike" if source.layout.sequences else "have no planes along T, Z or I"
        subject = "The planes" if source.layout.sequences else f"The axes {source.axes}"
        warnings.warn(f"{subject} {cause}, so no neighbours were used.", stacklevel=2)
    return Record(source.axes, source.shape, models_of(channels), learned)
