"""The one loop from a source array to its result."""

from collections.abc import Callable, Iterator
from importlib.metadata import version
from itertools import islice
from math import prod
from typing import Any

import numpy as np
import psutil

from napari_denoise.contract import Denoiser, Kernel
from napari_denoise.engine.batch import BatchDenoiser, cast
from napari_denoise.engine.settings import Settings
from napari_denoise.engine.stack import Channel, Stack
from napari_denoise.engine.survey import Survey, given_noise, survey_channel
from napari_denoise.engine.tiles import Tile, plan_tiles
from napari_denoise.errors import DenoiseError
from napari_denoise.work import Step, Work, at_once, part

RECORD_FORMAT = 1
_SMALLEST_TILE = 96
_UNCHANGED = Kernel(at_once, margin=0)


class Job:
    """One image, one method. `run()` fills `result` and `record`."""

    def __init__(
        self,
        image: Any,
        method: Denoiser,
        axes: str | None,
        settings: Settings,
        first: tuple[int, ...] = (),
        largest_tile: int | None = None,
    ) -> None:
        """`first` is the index of a pixel whose plane should be finished before the others."""
        self.source = Stack(image, axes)
        self.method, self.settings, self._largest_tile = method, settings, largest_tile
        given_noise(self.source, settings)
        self._first_channel, self._first_plane = self.source.locate(
            first or (0,) * len(self.source.shape)
        )
        self._float = np.result_type(self.source.dtype, np.float32)
        dtype = self.source.dtype if settings.dtype == "same" else self._float
        self.result = _allocate(self.source.shape, dtype)
        self._sink = Stack(self.result, self.source.axes)
        self.surveys: list[Survey] = []
        self._kernel_record: dict[str, Any] = {}

    @property
    def record(self) -> dict[str, Any]:
        """How the result was made, as JSON."""
        surveys = sorted(self.surveys, key=lambda survey: survey.channel.position)
        return {
            "format": RECORD_FORMAT,
            "version": version("napari-denoise"),
            "method": self.method.name,
            "parameters": self.method.model_dump(mode="json"),
            "axes": self.source.axes,
            **self.settings.model_dump(mode="json"),
            "noise": [model.model_dump(mode="json") for each in surveys for model in each.noise],
            **self._kernel_record,
        }

    def run(self) -> Work[np.ndarray]:
        channels = sorted(self.source.channels, key=lambda c: c.position != self._first_channel)
        for done, channel in enumerate(channels):
            work = self._run_channel(channel)
            yield from part(work, done / len(channels), (done + 1) / len(channels))
        return self.result

    def _run_channel(self, channel: Channel) -> Work[None]:
        if self.source.has_alpha:
            alpha = channel._replace(colours=range(channel.colours.stop, self.source.samples))
            yield from part(self._sweep(alpha, _UNCHANGED, at_once), 0, 0)
        surveys = yield from survey_channel(self.source, channel, self.settings)
        self.surveys += surveys
        for done, survey in enumerate(surveys):
            yield from part(self._denoise(survey), done / len(surveys), (done + 1) / len(surveys))

    def _denoise(self, survey: Survey) -> Work[None]:
        offset, scale = survey.units()
        if not scale:
            yield from self._sweep(survey.channel, _UNCHANGED, at_once)
            return
        calibration = survey.calibration(self.settings)
        kernel = yield from part(self.method.prepare(calibration), 0, 0)
        self._kernel_record |= kernel.record
        denoise = BatchDenoiser(
            kernel, calibration.noise, offset, scale, self.settings.remove_hot_pixels
        )
        yield from self._sweep(survey.channel, kernel, denoise)

    def _sweep(
        self, channel: Channel, kernel: Kernel, denoise: Callable[[np.ndarray], Work[np.ndarray]]
    ) -> Work[None]:
        side, pixels = min(kernel.tile, self._largest_tile or kernel.tile), kernel.batch_pixels
        count = self.source.plane_count
        done = 0
        while done < count:
            tiles = plan_tiles(self.source.plane_shape, side, kernel.margin, kernel.alignment)
            # The plane on screen goes alone, so that it shows as soon as it can.
            together = max(1, pixels // prod(self.source.plane_shape)) if done else 1
            numbers = range(done, min(done + together, count))
            planes = [(self._first_plane + number) % count for number in numbers]
            try:
                work = self._run_planes(channel, planes, tiles, pixels, denoise)
                yield from part(work, done / count, numbers.stop / count)
                done = numbers.stop
            except MemoryError as error:
                if side <= _SMALLEST_TILE:
                    raise DenoiseError(
                        f"Out of memory even with small tiles ({error}). Free some, or choose "
                        "another device."
                    ) from error
                side = max(min(side, max(self.source.plane_shape)) // 2, _SMALLEST_TILE)
                pixels = side**2

    def _run_planes(
        self,
        channel: Channel,
        planes: list[int],
        tiles: list[Tile],
        pixels: int,
        denoise: Callable[[np.ndarray], Work[np.ndarray]],
    ) -> Work[None]:
        total, done = len(planes) * len(tiles), 0
        for batch in _batches(planes, tiles, pixels):
            values = [self.source.read(channel, plane, tile.read) for plane, tile in batch]
            work = denoise(np.array(values, self._float))
            results = yield from part(work, done / total, (done + len(batch)) / total)
            for (plane, tile), result in zip(batch, cast(results, self.result.dtype), strict=True):
                self._sink.write(channel, plane, tile.write, result[:, *tile.keep])
            done += len(batch)
            yield Step(done / total, has_written=True)


def _batches(planes: list[int], tiles: list[Tile], pixels: int) -> Iterator[list[tuple[int, Tile]]]:
    """Tiles of one shape, up to that many pixels at a time."""
    for shape in dict.fromkeys(tile.shape for tile in tiles):
        alike = iter([(plane, tile) for plane in planes for tile in tiles if tile.shape == shape])
        while batch := list(islice(alike, max(1, pixels // prod(shape)))):
            yield batch


def _allocate(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    needed, free = prod(shape) * dtype.itemsize, psutil.virtual_memory().available
    if needed > free:
        raise DenoiseError(
            f"The result needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of memory is "
            "free. Denoise a part of the image at a time."
        )
    return np.zeros(shape, dtype)
