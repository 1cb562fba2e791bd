"""One run of the Denoise panel: its work, and the layers that show it."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import psutil
from napari.components import ViewerModel
from napari.layers import Image

from napari_denoise.engine.blocks import Index
from napari_denoise.engine.stack import Stack
from napari_denoise.recipe import Recipe
from napari_denoise.widgets.layers import METADATA_KEY, detail_layers, full_resolution, overlay
from napari_denoise.widgets.view import current_index, is_on_screen
from napari_denoise.work import Stop, Work, quietly

if TYPE_CHECKING:
    from napari_denoise.checks.assess import Report
    from napari_denoise.engine.job import Job

_REDRAW_PIXELS_A_SECOND = 1e7


def memory_for_results() -> int:
    return psutil.virtual_memory().available // 2


class Run:
    job: "Job"
    report: "Report"

    def __init__(
        self,
        viewer: ViewerModel,
        source: Image,
        recipe: Recipe,
        find_axes: Callable[[], str],
        stop: Stop,
    ) -> None:
        self.viewer, self.source, self.recipe = viewer, source, recipe
        self.result: Image | None = None
        self._data, self._find_axes = full_resolution(source), find_axes
        self._options: dict[str, Any] = {"first": current_index(viewer, source), "stop": stop}
        self._state = {
            name: getattr(source, name) for name in ("scale", "translate", "units", "metadata")
        }
        self._was_visible, self._note = source.visible, ""
        self._levels: list[Any] = []
        self._is_stale, self._next_redraw = False, 0.0

    def work(self) -> Work[None]:
        """Everything that belongs in the worker."""
        from napari_denoise.checks.assess import assess
        from napari_denoise.engine.job import Job

        arguments = self._data, self.recipe.denoiser, self._find_axes(), self.recipe.settings
        job = self.job = Job(*arguments, details=True, **self._options)
        if job.result_bytes <= memory_for_results():
            result = yield from job.run()
            self.recipe = self.recipe.after(job)
        else:
            result = yield from self._through_disk()
        self.report = yield from quietly(
            assess(job.source, Stack(result, job.source.axes), job.noise), 1
        )

    def _through_disk(self) -> Work[Any]:
        from napari_denoise.batch.streaming import stream
        from napari_denoise.widgets.files import as_image, open_levels, unused_path

        path = unused_path("denoised", ".ome.zarr")
        image = as_image(self._data, self.job.source.axes, self._state)
        self.recipe = yield from stream(self.job, image, path, self.recipe, None)
        self._levels = open_levels(path, image)
        self._note = f"Too large for memory, so it is in {path}."
        return self._levels[0]

    def show_progress(self, written: list[Index]) -> None:
        """Redrawing takes cores from the work, so it is done only for news, and not too often."""
        if self.result is None:
            self._add_result()
            return
        self._is_stale |= any(is_on_screen(self.viewer, self.result, each) for each in written)
        if self._is_stale and time.monotonic() > self._next_redraw:
            self._redraw(self.result)

    def _redraw(self, layer: Image) -> None:
        layer.refresh(extent=False, highlight=False)
        shown = layer.level_shapes[-1][: layer.ndim][-self.viewer.dims.ndisplay :]
        wait = float(shown.prod()) / _REDRAW_PIXELS_A_SECOND
        self._is_stale, self._next_redraw = False, time.monotonic() + wait

    def _add_result(self) -> None:
        data = self._levels or self.job.result
        data = data[0] if len(self._levels) == 1 else data
        self.result = overlay(self.source, data, f"{self.source.name} ({self.recipe.method})")
        # Blended with its source, a result would look as noisy as before.
        if self.source.blending in ("additive", "minimum"):
            self.source.visible = False
        self.viewer.add_layer(self.result)

    def finish(self) -> str:
        if self.result is None:
            self._add_result()
        elif self._is_stale:
            self._redraw(self.result)
        assert self.result is not None
        details = detail_layers(self.source, self.result.name, self.job)
        for layer in (self.result, *details):
            layer.metadata[METADATA_KEY] = self.recipe.model_dump(mode="json")
        for layer in details:
            self.viewer.add_layer(layer)
        self.viewer.layers.selection.active = self.result
        findings = [*self.job.findings(), self._note, str(self.report)]
        del self.job
        return " ".join(filter(None, findings))

    def discard(self) -> None:
        if self.result is not None:
            self.source.visible = self._was_visible
            if self.result in self.viewer.layers:
                self.viewer.layers.remove(self.result)

    def add_residual(self) -> None:
        """What was removed. It is lazy, so it takes no memory."""
        import dask.array as da

        from napari_denoise.widgets.files import lazily

        assert self.result is not None and self.recipe.axes
        wrap = partial(lazily, axes=self.recipe.axes)
        pair = self._data, full_resolution(self.result)
        noisy, denoised = (each if isinstance(each, da.Array) else wrap(each) for each in pair)
        layer = overlay(self.source, noisy.astype(float) - denoised, f"{self.result.name} residual")
        reach = (
            3 * max(float(m.std(m.intensities[len(m.intensities) // 2])) for m in self.recipe.noise)
            or 1
        )
        layer.contrast_limits_range = layer.contrast_limits = (-reach, reach)
        layer.colormap, layer.blending, layer.gamma = "gray", "translucent", 1
        self.viewer.add_layer(layer)
