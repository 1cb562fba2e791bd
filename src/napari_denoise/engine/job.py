"""One image and one method: learn from the image, then take it block by block to a sink."""

from collections.abc import Callable
from functools import partial
from itertools import count, islice
from math import prod
from typing import Any

import numpy as np
import psutil

from napari_denoise.contract import Denoiser
from napari_denoise.engine.blocks import Block, Index
from napari_denoise.engine.intermediates import Intermediates
from napari_denoise.engine.neighbours import Neighbours
from napari_denoise.engine.pipeline import Cluster, Pipeline
from napari_denoise.engine.plan import Plan, cast, neighbour_axis
from napari_denoise.engine.planes import PlaneDenoiser
from napari_denoise.engine.settings import Settings
from napari_denoise.engine.stack import Channel, Stack
from napari_denoise.engine.survey import Survey, given_noise, survey_channel
from napari_denoise.errors import DenoiseError
from napari_denoise.noise.model import NoiseModel
from napari_denoise.runtime.blas import with_serial_blas
from napari_denoise.runtime.lanes import lane_count
from napari_denoise.work import Step, Stop, Work, part, quietly, relayed


class Job:
    def __init__(
        self,
        image: Any,
        method: Denoiser,
        axes: str | None,
        settings: Settings,
        *,
        first: tuple[int, ...] = (),
        details: bool = False,
        stop: Stop | None = None,
    ) -> None:
        """`first` is the index of a pixel whose block should be finished before the others."""
        self.source = Stack(image, axes)
        self.method, self.settings, self.stop = method, settings, stop or Stop()
        self._first, self._wants_details = first, details
        given_noise(self.source, settings)
        if settings.neighbours and not method.can_use_neighbours:
            raise DenoiseError(f"{method.title} cannot use neighbours. Auto and BM3D can.")
        working = np.result_type(self.source.dtype, np.float32)
        self.dtype = self.source.dtype if settings.dtype == "same" else working
        self.plan = Plan(self.source.layout, {}, working, self.dtype)
        self.noise: list[NoiseModel] = []
        """For each colour of each channel, in the image's units."""
        self._surveys: dict[Channel, list[Survey]] = {}
        self.result: Any = None
        self.intermediates = Intermediates({}, self.source.layout, working, first)

    @property
    def result_bytes(self) -> int:
        return prod(self.source.shape) * self.dtype.itemsize

    @property
    def learned(self) -> list[dict[str, Any]]:
        return [each.kernel.record for each in self.plan.denoisers.values()]

    @property
    def figures(self) -> dict[str, np.ndarray]:
        kernels = [each.kernel for each in self.plan.denoisers.values()]
        return {
            f"{name} {number}" if len(kernels) > 1 else name: figure
            for number, kernel in enumerate(kernels)
            for name, figure in kernel.figures.items()
        }

    def findings(self) -> list[str]:
        """What a user should be told of the finished run."""
        summaries = (record.get("summary") for record in self.learned)
        return [line for line in (*summaries, self.intermediates.note) if line]

    def run(self) -> Work[np.ndarray]:
        """The whole job, in memory."""
        free = psutil.virtual_memory().available
        if self.result_bytes > free:
            raise DenoiseError(
                f"The result needs {self.result_bytes / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of "
                "memory is free. Use denoise_files, or give a dask array."
            )
        self.result = np.zeros(self.source.shape, self.dtype)
        learning = yield from self.prepare()
        yield from part(self.fill(self.result), learning, 1)
        return self.result

    def reuse_surveys(self, other: "Job") -> None:
        """From a job on the same image, if that one saw its noise in the same way."""
        ours, theirs = (
            (job.source.axes, job.settings.sigma, job.settings.noise) for job in (self, other)
        )
        if ours == theirs:
            self._surveys = dict(other._surveys)

    def prepare(self) -> Work[float]:
        """Complete the plan, and give the share of the whole job that this was."""
        return with_serial_blas(self._prepare())

    def _prepare(self) -> Work[float]:
        for channel in self.source.channels:
            if channel not in self._surveys:
                self._surveys[channel] = yield from survey_channel(
                    self.source, channel, self.settings
                )
            for survey in self._surveys[channel]:
                self.noise += survey.noise
                if survey.units[1]:
                    self.plan.denoisers[survey.channel] = yield from quietly(self._denoiser(survey))
        kernel = self.plan.kernel
        if self._wants_details:
            layout, dtype = self.plan.layout, self.plan.working_dtype
            self.intermediates = Intermediates(kernel.intermediates, layout, dtype, self._first)
        pixels = self.source.plane_count * prod(self.source.plane_shape)
        share = kernel.learning_pixels / (kernel.learning_pixels + pixels)
        learners = [channel for channel, each in self.plan.denoisers.items() if each.kernel.learn]
        for done, channel in enumerate(learners):
            block = self._shown_block(channel.position)
            work = self.plan.for_learning(channel).denoise(self.source.read(block.read), block)
            start, stop = (share * n / len(learners) for n in (done, done + 1))
            yield from part(relayed(work, partial(self._show, block.write)), start, stop)
        return share

    def _denoiser(self, survey: Survey) -> Work[PlaneDenoiser]:
        settings, calibration = self.settings, survey.calibration(self.settings, self.stop)
        prepare = partial(self.method.prepare_at, strength=settings.strength)
        kernel, neighbours = (yield from prepare(calibration)), None
        if settings.neighbours and (axis := neighbour_axis(self.plan.layout)) is not None:
            reach = min(settings.neighbours, self.source.shape[axis] - 1)
            length = self.source.shape[axis]
            neighbours = yield from Neighbours.prepare(prepare, calibration, reach, length)
        units = survey.units
        return PlaneDenoiser(
            kernel, calibration.noise, *units, settings.remove_hot_pixels, neighbours
        )

    def region(self, index: Index) -> Work[np.ndarray]:
        """A part of one plane of the result, as the full run gives it. Call `prepare` first."""
        block = self.plan.block_for(index)
        return self.plan.denoise(self.source.read(block.read), block)

    def _shown_block(self, position: tuple[int, ...]) -> Block:
        """One tile of the first plane, in that channel."""
        layout = self.plan.layout
        at = dict(enumerate(self._first)) | dict(zip(layout.where("C"), position, strict=True))
        read, write = map(list, next(self.plan.grid(self.settings.tile).blocks(self._first)))
        for axis in layout.where("TZIC"):
            read[axis] = write[axis] = slice(at.get(axis, 0), at.get(axis, 0) + 1)
        return Block(tuple(read), tuple(write))

    def _show(self, index: Index, step: Step) -> Step:
        """Previews go where the result will, so whoever shows the result shows them too."""
        is_shown = step.preview is not None and self.result is not None
        if step.preview is not None and is_shown:
            self.result[index] = cast(step.preview, self.dtype)
        if step.intermediates:
            self.intermediates.write(index, step.intermediates)
        return Step(step.fraction, is_shown, losses=step.losses, where=index)

    def fill(
        self,
        sink: Any,
        done: int = 0,
        on_written: Callable[[int], object] = lambda count: None,
        cluster: Cluster | None = None,
    ) -> Work[None]:
        """Write every block after the first `done`."""
        grid, counts = self.plan.grid(self.settings.tile), count(done + 1)

        def write(index: Index, values: np.ndarray) -> None:
            sink[index] = cast(values, self.dtype)
            on_written(next(counts))

        def denoise(values: np.ndarray, block: Block) -> Work[np.ndarray]:
            return relayed(self.plan.denoise(values, block), partial(self._show, block.write))

        pipeline = Pipeline(self.source.read, write, is_shown=sink is self.result)
        blocks, left = islice(grid.blocks(self._first), done, None), len(grid) - done
        if cluster:
            work = pipeline.elsewhere(blocks, left, cluster.start(self.plan), cluster.capacity())
        # A few blocks would leave lanes idle, and a fit is there to be watched.
        elif left < 2 * lane_count() or self.plan.kernel.fits_each_tile:
            work = pipeline.one_by_one(blocks, left, denoise)
        else:
            work = pipeline.in_lanes(blocks, left, denoise)
        return with_serial_blas(part(work, done / len(grid), 1))
