"""The one loop from a source array to its result."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from itertools import islice
from math import prod
from threading import Event
from typing import Any

import numpy as np
import psutil

from napari_denoise.contract import Denoiser, Kernel, TileWork
from napari_denoise.engine.batch import BatchDenoiser, cast
from napari_denoise.engine.intermediates import Intermediates
from napari_denoise.engine.settings import Settings
from napari_denoise.engine.stack import Channel, Stack
from napari_denoise.engine.survey import Survey, given_noise, survey_channel
from napari_denoise.engine.tiles import Tile, plan_tiles
from napari_denoise.errors import DenoiseError
from napari_denoise.work import Step, Work, at_once, part, quietly, relayed

RECORD_FORMAT = 1
_SMALLEST_TILE = 96
_UNCHANGED = Kernel(at_once, margin=0)

Batch = list[tuple[int, Tile]]
"""Plane numbers, each with a tile of one shape."""


class Job:
    """One image, one method. `run()` fills `result`, `record`, and the details if asked."""

    def __init__(
        self,
        image: Any,
        method: Denoiser,
        axes: str | None,
        settings: Settings,
        *,
        first: tuple[int, ...] = (),
        largest_tile: int | None = None,
        details: bool = False,
        stop: Event | None = None,
    ) -> None:
        """`first` is the index of a pixel whose plane should be finished before the others."""
        self.source = Stack(image, axes)
        self.method, self.settings = method, settings
        self._largest_tile, self._wants_details, self._stop = largest_tile, details, stop or Event()
        given_noise(self.source, settings)
        self._first_channel, self._first_plane = self.source.locate(
            first or (0,) * len(self.source.shape)
        )
        self._float = np.result_type(self.source.dtype, np.float32)
        dtype = self.source.dtype if settings.dtype == "same" else self._float
        self.result = _allocate(self.source.shape, dtype)
        self._sink = Stack(self.result, self.source.axes)
        self.intermediates = Intermediates(self.source, self._first_plane, self._float)
        self.figures: dict[str, np.ndarray] = {}
        self._channel_records: dict[tuple[int, ...], dict[str, Any]] = {}

    @property
    def record(self) -> dict[str, Any]:
        """How the result was made, as JSON."""
        channels = [record for _, record in sorted(self._channel_records.items())]
        return {
            "format": RECORD_FORMAT,
            "version": version("napari-denoise"),
            "method": self.method.name,
            "parameters": self.method.model_dump(mode="json"),
            "axes": self.source.axes,
            **self.settings.model_dump(mode="json"),
            "noise": [model for record in channels for model in record["noise"]],
            "learned": [record["learned"] for record in channels],
            "stopped_early": self._stop.is_set(),
        }

    def findings(self) -> list[str]:
        """What a user should be told of the finished run."""
        summaries = (record["learned"].get("summary") for record in self._channel_records.values())
        return [line for line in (*summaries, self.intermediates.note) if line]

    def run(self) -> Work[np.ndarray]:
        channels = sorted(self.source.channels, key=lambda c: c.position != self._first_channel)
        for done, channel in enumerate(channels):
            work = self._run_channel(channel)
            yield from part(work, done / len(channels), (done + 1) / len(channels))
        return self.result

    def _run_channel(self, channel: Channel) -> Work[None]:
        surveys = yield from survey_channel(self.source, channel, self.settings)
        for done, survey in enumerate(surveys):
            yield from part(self._denoise(survey), done / len(surveys), (done + 1) / len(surveys))
        if self.source.has_alpha:
            alpha = channel._replace(colours=range(channel.colours.stop, self.source.samples))
            yield from part(self._sweep(alpha, _UNCHANGED, at_once), 1, 1)

    def _denoise(self, survey: Survey) -> Work[None]:
        channel = survey.channel
        key = (*channel.position, channel.colours.start)
        noise = [model.model_dump(mode="json") for model in survey.noise]
        self._channel_records[key] = {"noise": noise, "learned": {}}
        offset, scale = survey.units()
        if not scale:
            yield from self._sweep(channel, _UNCHANGED, at_once)
            return
        calibration = survey.calibration(self.settings, self._stop)
        kernel = yield from quietly(self.method.prepare(calibration))
        self.intermediates.reserve(kernel.intermediates if self._wants_details else {})
        denoise = BatchDenoiser(
            kernel.run, calibration.noise, offset, scale, self.settings.remove_hot_pixels
        )
        pixels = self.source.plane_count * prod(self.source.plane_shape)
        learning = kernel.learning_pixels / (kernel.learning_pixels + pixels)
        if kernel.learn:
            tiles = plan_tiles(
                self.source.plane_shape, kernel.tile, kernel.margin, kernel.alignment
            )
            shown = [(self._first_plane, tiles[len(tiles) // 2])]
            work = self._run_batch(channel, shown, replace(denoise, run=kernel.learn))
            yield from part(work, 0, learning)
        yield from part(self._sweep(channel, kernel, denoise), learning, 1)
        self._channel_records[key]["learned"] = kernel.record
        for name, figure in kernel.figures.items():
            self.figures[name if name not in self.figures else f"{name} {len(self.figures)}"] = (
                figure
            )

    def _sweep(self, channel: Channel, kernel: Kernel, denoise: TileWork) -> Work[None]:
        side, pixels = min(kernel.tile, self._largest_tile or kernel.tile), kernel.batch_pixels
        count, done = self.source.plane_count, 0
        while done < count:
            tiles = plan_tiles(self.source.plane_shape, side, kernel.margin, kernel.alignment)
            # The plane on screen goes alone, so that it shows as soon as it can.
            together = max(1, pixels // prod(self.source.plane_shape)) if done else 1
            numbers = range(done, min(done + together, count))
            planes = [(self._first_plane + number) % count for number in numbers]
            try:
                at = done / count
                for batch in _batches(planes, tiles, pixels):
                    share = len(batch) / (len(tiles) * count)
                    yield from part(self._run_batch(channel, batch, denoise), at, at + share)
                    at += share
                done = numbers.stop
            except MemoryError as error:
                if side <= _SMALLEST_TILE:
                    raise DenoiseError(
                        f"Out of memory even with small tiles ({error}). Free some, or choose "
                        "another device."
                    ) from error
                side = max(min(side, max(self.source.plane_shape)) // 2, _SMALLEST_TILE)
                pixels = side**2

    def _run_batch(self, channel: Channel, batch: Batch, denoise: TileWork) -> Work[None]:
        values = [self.source.read(channel, plane, tile.read) for plane, tile in batch]
        store = partial(self._store, channel, batch)
        result = yield from relayed(denoise(np.array(values, self._float)), store)
        yield store(Step(1, preview=result))

    def _store(self, channel: Channel, batch: Batch, step: Step) -> Step:
        """Previews go where the result will, so whoever shows the result shows them too."""
        if step.preview is not None:
            for (plane, tile), image in zip(
                batch, cast(step.preview, self.result.dtype), strict=True
            ):
                self._sink.write(channel, plane, tile.write, image[:, *tile.keep])
        for number, (plane, tile) in enumerate(batch if step.intermediates else []):
            own = {name: series[:, number] for name, series in step.intermediates.items()}
            self.intermediates.write(channel, plane, tile, own)
        return Step(step.fraction, step.preview is not None, step.losses)


def _batches(planes: list[int], tiles: list[Tile], pixels: int) -> Iterator[Batch]:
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
