"""The Denoise panel, and one panel for each method."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from magicgui.widgets import CheckBox, LineEdit, PushButton
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QApplication

from napari_denoise.checks.wording import methods_paragraph, python_call
from napari_denoise.contract import Denoiser
from napari_denoise.engine.axes import MEANINGS
from napari_denoise.engine.settings import Settings
from napari_denoise.engine.stack import Stack
from napari_denoise.errors import DenoiseError
from napari_denoise.methods import METHODS
from napari_denoise.noise.model import NoiseModel
from napari_denoise.recipe import Recipe
from napari_denoise.widgets.chooser import Chooser
from napari_denoise.widgets.controls import button_row, text_label
from napari_denoise.widgets.layers import full_resolution
from napari_denoise.widgets.panel import Panel
from napari_denoise.widgets.preview import Preview
from napari_denoise.widgets.run import Run
from napari_denoise.widgets.view import axes_finder
from napari_denoise.widgets.worker import Task
from napari_denoise.work import Step, Stop, Work

_CHANNELS_SHOWN = 4


def _inspect(data: Any, find_axes: Callable[[], str], noise: Any) -> Work[tuple[str, str]]:
    """The axes and a description of the noise. It reads pixels, so it belongs in a worker."""
    from napari_denoise.engine.survey import survey_noise

    stack = Stack(data, find_axes())
    models = yield from survey_noise(stack, Settings(noise=noise), _CHANNELS_SHOWN)
    lines = [f"{n}: " * (len(models) > 1) + model.describe() for n, model in enumerate(models)]
    hidden = len(stack.channels) - _CHANNELS_SHOWN
    lines += [f"and {hidden} more channels"] * (hidden > 0) + ["(given, not estimated)"] * bool(
        noise
    )
    return stack.axes, "\n".join(lines)


class DenoiseWidget(Panel):
    fixed_method: ClassVar[type[Denoiser] | None] = None

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, "Run", "Denoise the layer into a new one.")
        self.layer = self.layer_box("layer", "The image to denoise. It is never changed.")
        self.chooser = Chooser(self.fixed_method)
        self.axes = LineEdit(label="axes", tooltip=f"A letter for each dimension: {MEANINGS}.")
        self.noise = text_label("noise", "Estimated from the image, in its own units.")
        self.live = CheckBox(
            text="live preview",
            tooltip="Denoise what is in view, or in a rectangle of a Shapes layer.",
        )
        self.residual = PushButton(text="Residual", tooltip="Add what was removed as a layer.")
        self.copy_methods = PushButton(text="Methods", tooltip="Copy a paragraph for a paper.")
        self.copy_python = PushButton(text="Python", tooltip="Copy the call that repeats this run.")
        self.afterwards = button_row(self.residual, self.copy_methods, self.copy_python)
        rows = [self.layer, self.axes, self.noise, *self.chooser.rows, self.live]
        self.lay_out(rows, self.chooser.folded, (self.afterwards,))
        self.afterwards.visible = False

        self.inspection = Task()
        self.preview = Preview(napari_viewer, self._choices, partial(setattr, self.status, "value"))
        self._run: Run | None = None
        self._inspected: Image | None = None
        self.layer.changed.connect(self._on_layer_changed)
        self.axes.changed.connect(self._on_axes_changed)
        self.axes.native.editingFinished.connect(self._inspect)
        self.live.changed.connect(self.preview.switch)
        self.chooser.changed.connect(self.preview.request)
        self.chooser.loaded.connect(self._on_recipe_loaded)
        self.chooser.failed.connect_setattr(self.status, "value", maxargs=1)
        self.residual.clicked.connect(self._add_residual)
        self.copy_methods.clicked.connect(lambda: self._copy(methods_paragraph))
        self.copy_python.clicked.connect(lambda: self._copy(python_call))
        self.viewer.layers.events.removed.connect(self._on_layer_removed)
        for task in (self.inspection, self.preview.task):
            self.native.destroyed.connect(task.cancel)
        self._on_layer_changed()

    def _choices(self) -> tuple[Image, Recipe]:
        if self.layer.value is None:
            raise DenoiseError("There is no image to denoise. Open one first.")
        return self.layer.value, self.chooser.recipe()

    def _on_layer_changed(self) -> None:
        # The box also signals when other layers come and go, which must not undo edited axes.
        if self.layer.value is not self._inspected or self._inspected is None:
            self._inspected, self.axes.value, self.chooser.noise = self.layer.value, "", None
            self._inspect()
            self.preview.request()

    def _on_axes_changed(self) -> None:
        shape = self.layer.value and np.shape(full_resolution(self.layer.value))
        self.chooser.axes = Recipe(axes=self.axes.value.strip().upper() or None, shape=shape)
        self.preview.request()

    def _on_recipe_loaded(self, recipe: Recipe) -> None:
        if self.layer.value is not None:
            self.axes.value = (
                recipe.axes_for(full_resolution(self.layer.value).shape) or self.axes.value
            )
        self._on_axes_changed()
        self._inspect()

    def use_noise(self, noise: tuple[NoiseModel, ...]) -> None:
        """In place of the estimate, until another layer is chosen."""
        self.chooser.noise, self.chooser.settings.controls["sigma"].value = noise, ""
        self._inspect()
        self.preview.request()

    def _inspect(self) -> None:
        self.inspection.cancel()
        layer = self.layer.value
        if layer is None:
            self.noise.value = "Open an image, or File > Open Sample."
            return

        def show(found: tuple[str, str]) -> None:
            self.axes.value, self.noise.value = self.axes.value or found[0], found[1]

        self.noise.value = "estimating"
        find_axes = axes_finder(self.viewer, layer, self.axes.value)
        work = partial(_inspect, full_resolution(layer), find_axes, self.chooser.noise)
        self.inspection.start(work, show, lambda error: setattr(self.noise, "value", str(error)))

    def begin(self) -> None:
        source, recipe = self._choices()
        self.live.value = self.afterwards.visible = False
        self.stop_requested = Stop()
        find_axes = axes_finder(self.viewer, source, self.axes.value)
        run = self._run = Run(self.viewer, source, recipe, find_axes, self.stop_requested)

        def finish(_: None) -> str:
            self.afterwards.visible = True
            return run.finish()

        self.launch(run.work, finish)

    def on_steps(self, steps: list[Step]) -> None:
        if self._run and (written := [step.where for step in steps if step.has_written]):
            self._run.show_progress(written)

    def discard(self) -> None:
        run, self._run = self._run, None
        if run:
            run.discard()

    def _on_parent_changed(self, parent: object) -> None:
        super()._on_parent_changed(parent)
        if parent is None:
            self.live.value = False
            self.inspection.cancel()

    def _add_residual(self) -> None:
        if self._run:
            self._run.add_residual()

    def _copy(self, text_of: Callable[[Recipe], str]) -> None:
        if self._run and (clipboard := QApplication.clipboard()):
            clipboard.setText(text_of(self._run.recipe))

    def _on_layer_removed(self, event: Any) -> None:
        if event.value is self.preview.layer:
            self.live.value = False
        if not self._run or event.value not in (self._run.source, self._run.result):
            return
        if self.task.is_running:
            # Removing a second layer from inside this event would corrupt the list.
            self.task.cancel()
            QTimer.singleShot(0, partial(self._abandon, "Cancelled: the layer was deleted."))
        else:
            self._run, self.afterwards.visible = None, False


def _widget_for(name: str) -> type[DenoiseWidget]:
    method = METHODS[name]
    return type(f"{method.__name__}Widget", (DenoiseWidget,), {"fixed_method": method})


LEMANetWidget = _widget_for("lemanet")
FFDNetWidget = _widget_for("ffdnet")
IDIPWidget = _widget_for("idip")
DIPWidget = _widget_for("dip")
BM3DWidget = _widget_for("bm3d")
ReferenceBM3DWidget = _widget_for("bm3d-reference")
BPFAWidget = _widget_for("bpfa")
KSVDWidget = _widget_for("ksvd")
NLMeansWidget = _widget_for("nl-means")
TVWidget = _widget_for("tv")
WaveletWidget = _widget_for("wavelet")
