"""All that was learned from a stack: enough to denoise any block of it, in any process."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np

from napari_denoise.contract import Kernel
from napari_denoise.engine.blocks import Block, Grid, Index, round_up, split, tile_spans
from napari_denoise.engine.planes import PlaneDenoiser
from napari_denoise.engine.stack import Channel, Layout
from napari_denoise.errors import DenoiseError
from napari_denoise.work import Step, Work, at_once, converted, finish, part, quietly

_SMALLEST_TILE = 96
_UNCHANGED = Kernel(at_once, margin=0)


def cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Round, clip, then cast, so that nothing wraps around."""
    if dtype.kind == "f":
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    # The largest 64-bit integers round up to a float that is out of range.
    top = limits.max if float(limits.max) == limits.max else np.nextafter(float(limits.max), 0)
    return np.rint(values).clip(limits.min, top).astype(dtype)


def neighbour_axis(layout: Layout) -> int | None:
    """Time if there is any, since frames differ less than slices do."""
    axes = [axis for letter in "TZI" for axis in layout.where(letter) if layout.shape[axis] > 1]
    return axes[0] if axes else None


@dataclass(frozen=True)
class Plan:
    layout: Layout
    denoisers: dict[Channel, PlaneDenoiser]
    """Channels with no noise, and alpha, have none."""
    working_dtype: np.dtype
    result_dtype: np.dtype

    @property
    def kernel(self) -> Kernel:
        """Any channel's: they have one geometry."""
        return next((each.kernel for each in self.denoisers.values()), _UNCHANGED)

    @property
    def _reach(self) -> int:
        return next((d.neighbours.reach for d in self.denoisers.values() if d.neighbours), 0)

    def grid(self, largest_tile: int | None = None) -> Grid:
        """The same for every interface and scheduler, so that they all give the same pixels."""
        layout, kernel = self.layout, self.kernel
        side = min(kernel.tile, largest_tile or kernel.tile)
        spans = [split(length, 1) for length in layout.shape]
        for axis in layout.where("S"):
            spans[axis] = split(layout.shape[axis], layout.shape[axis])
        for axis in layout.where("YX"):
            spans[axis] = tile_spans(layout.shape[axis], side, kernel.margin, kernel.alignment)
        together = max(1, kernel.batch_pixels // prod(min(n, side) for n in layout.sizes("YX")))
        order = layout.order
        if sequences := layout.where("TZI"):
            # The last axis that fills a batch, as files are fastest along it.
            along = max(
                reversed(sequences), key=lambda axis: min(layout.shape[axis], max(together, 2))
            )
            if self._reach:
                along = neighbour_axis(layout) or 0
                together = max(together, 2 * self._reach)
            spans[along] = split(layout.shape[along], together, self._reach)
            order = [
                *(axis for axis in sequences if axis != along),
                along,
                *order[len(sequences) :],
            ]
        return Grid(spans, order)

    def block_for(self, index: Index) -> Block:
        """The block that writes just these pixels, with the context that they need."""
        layout, kernel, read = self.layout, self.kernel, list(index)
        margins = dict.fromkeys(layout.where("YX"), (kernel.margin, kernel.alignment))
        if self._reach:
            margins[neighbour_axis(layout) or 0] = (self._reach, 1)
        for axis, (margin, alignment) in margins.items():
            start = max(index[axis].start - margin, 0) // alignment * alignment
            stop = round_up(index[axis].stop + margin, alignment)
            read[axis] = slice(start, min(stop, layout.shape[axis]))
        return Block(tuple(read), index)

    def for_learning(self, channel: Channel) -> "Plan":
        """The plan whose one kernel learns, with a block's first plane as its preview."""
        denoiser = self.denoisers[channel]
        assert denoiser.kernel.learn
        kernel = replace(denoiser.kernel, run=denoiser.kernel.learn)
        return replace(self, denoisers={channel: replace(denoiser, kernel=kernel)})

    def __call__(self, values: np.ndarray, block: Block) -> np.ndarray:
        return cast(finish(self.denoise(values, block)), self.result_dtype)

    def denoise(self, values: np.ndarray, block: Block) -> Work[np.ndarray]:
        """From the pixels at `block.read` to floats for `block.write`."""
        layout, keep = self.layout, block.keep
        planes = layout.to_planes(values).astype(self.working_dtype)
        sequences = [keep[axis] for axis in layout.where("TZI") if values.shape[axis] > 1]
        wanted = sequences[0] if sequences else slice(0, 1)
        position = tuple(block.write[axis].start for axis in layout.where("C"))
        own = {
            channel: each
            for channel, each in self.denoisers.items()
            if channel.position == position
        }
        result = planes[wanted].copy()

        def as_block(images: np.ndarray) -> np.ndarray:
            window = keep[layout.where("Y")[0]], keep[layout.where("X")[0]]
            return layout.from_planes(images[:, :, *window], block.write)

        for done, (channel, denoiser) in enumerate(own.items()):
            colours = slice(channel.colours.start, channel.colours.stop)

            def merged(images: np.ndarray, colours: slice = colours) -> np.ndarray:
                result[:, colours] = images
                return as_block(result.copy())

            work = _within_memory(denoiser, planes[:, colours], wanted)
            yield from part(converted(work, merged), done / len(own), (done + 1) / len(own))
        return as_block(result)


def _within_memory(denoiser: PlaneDenoiser, planes: np.ndarray, wanted: slice) -> Work[np.ndarray]:
    """If memory runs out, go on a plane at a time, in tiles of half the side each time."""
    try:
        return (yield from denoiser(planes, wanted))
    except MemoryError as error:
        cause = str(error)
    kernel, side = denoiser.kernel, max(planes.shape[2:])
    result = np.empty_like(planes[wanted])
    while side > _SMALLEST_TILE // 2:
        spans = [tile_spans(n, side, kernel.margin, kernel.alignment) for n in planes.shape[2:]]
        try:
            for tile in Grid(spans, (0, 1)).blocks():
                for number, plane in enumerate(range(len(planes))[wanted]):
                    work = denoiser(planes[:, :, *tile.read], slice(plane, plane + 1))
                    done = yield from quietly(work)
                    result[number][:, *tile.write] = done[0][:, *tile.keep]
            yield Step(1)
            return result
        except MemoryError:
            side //= 2
    raise DenoiseError(
        f"Out of memory even with small tiles ({cause}). Free some, or choose another device."
    )
