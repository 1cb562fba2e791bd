"""The Denoise panel, and one panel for each method."""

from functools import partial
from threading import Event
from typing import TYPE_CHECKING, Any, ClassVar

from magicgui.widgets import ComboBox, LineEdit
from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QTimer

from napari_denoise.contract import Denoiser
from napari_denoise.engine.axes import MEANINGS, guess_axes
from napari_denoise.engine.settings import Settings
from napari_denoise.engine.stack import Stack
from napari_denoise.errors import DenoiseError
from napari_denoise.methods import METHODS
from napari_denoise.widgets.form import Form, narrow, text_label
from napari_denoise.widgets.layers import (
    METADATA_KEY,
    current_index,
    detail_layers,
    full_resolution,
    known_axes,
    overlay,
)
from napari_denoise.widgets.panel import Panel
from napari_denoise.widgets.worker import Task
from napari_denoise.work import Step, Work

if TYPE_CHECKING:
    from napari_denoise.engine.job import Job

_CHANNELS_SHOWN = 4


def _inspect(data: Any, axes: str, known: str) -> Work[tuple[str, str]]:
    """The axes and a description of the noise. It reads pixels, so it belongs in a worker."""
    from napari_denoise.engine.survey import survey_noise

    stack = Stack(data, axes or guess_axes(data, known))
    hidden = len(stack.channels) - _CHANNELS_SHOWN
    del stack.channels[_CHANNELS_SHOWN:]
    models = yield from survey_noise(stack, Settings())
    lines = [f"{n}: " * (len(models) > 1) + model.describe() for n, model in enumerate(models)]
    return stack.axes, "\n".join(lines + [f"and {hidden} more channels"] * (hidden > 0))


class DenoiseWidget(Panel):
    fixed_method: ClassVar[type[Denoiser] | None] = None

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, "Run", "Denoise the layer into a new one.")
        self.layer = self.layer_box("layer", "The image to denoise. It is never changed.")
        methods = [self.fixed_method] if self.fixed_method else list(METHODS.values())
        self.method = narrow(
            ComboBox(choices=[(each.title, each.name) for each in methods], label="method")
        )
        self.axes = LineEdit(label="axes", tooltip=f"A letter for each dimension: {MEANINGS}.")
        self.noise = text_label("noise", "Estimated from the image, in its own units.")
        self.forms = {each.name: Form(each) for each in methods}
        self.settings = Form(Settings, skip=("noise",))
        rows = [self.layer, *[self.method] * (len(methods) > 1), self.axes, self.noise]
        self.lay_out(rows, [*self.forms.values(), self.settings])

        self.inspection = Task()
        self._jobs: list[Job] = []
        self._source: Image | None = None
        self._result: Image | None = None
        self._inspected: Image | None = None
        self.layer.changed.connect(self._on_layer_changed)
        self.method.changed.connect(self._on_method_changed)
        self.axes.native.editingFinished.connect(self._inspect)
        self.viewer.layers.events.removed.connect(self._on_layer_removed)
        self.native.destroyed.connect(self.inspection.cancel)
        self._on_method_changed()
        self._on_layer_changed()

    def _on_method_changed(self) -> None:
        self.method.tooltip = (METHODS[self.method.value].__doc__ or "").partition("\n")[0]
        for name, form in self.forms.items():
            form.visible = name == self.method.value and len(form) > 0

    def _on_layer_changed(self) -> None:
        # The box also signals when other layers come and go, which must not undo edited axes.
        if self.layer.value is not self._inspected or self._inspected is None:
            self._inspected, self.axes.value = self.layer.value, ""
            self._inspect()

    def _inspect(self) -> None:
        self.inspection.cancel()
        layer = self.layer.value
        if layer is None:
            self.noise.value = "Open an image, or File > Open Sample."
            return

        def show(found: tuple[str, str]) -> None:
            self.axes.value, self.noise.value = self.axes.value or found[0], found[1]

        self.noise.value = "estimating"
        self.inspection.start(
            partial(
                _inspect, full_resolution(layer), self.axes.value, known_axes(self.viewer, layer)
            ),
            show,
            lambda error: setattr(self.noise, "value", str(error)),
        )

    def begin(self) -> None:
        source = self.layer.value
        if source is None:
            raise DenoiseError("There is no image to denoise. Open one first.")
        method, settings = self.forms[self.method.value].parameters(), self.settings.parameters()
        data, axes = full_resolution(source), self.axes.value
        known, first = known_axes(self.viewer, source), current_index(self.viewer, source)
        jobs: list[Job] = []
        stop = self.stop_requested = Event()

        def work() -> Work["Job"]:
            from napari_denoise.engine.job import Job

            letters = axes or guess_axes(data, known)
            jobs.append(Job(data, method, letters, settings, first=first, details=True, stop=stop))
            yield from jobs[0].run()
            return jobs[0]

        self._source, self._jobs = source, jobs
        self.launch(work, self._finish)

    def on_steps(self, steps: list[Step]) -> None:
        if not any(step.has_written for step in steps):
            return
        if self._result is not None:
            self._result.refresh(extent=False, highlight=False)
            return
        assert self._source is not None
        job = self._jobs[0]
        name = f"{self._source.name} ({job.method.name})"
        self._result = overlay(self._source, job.result, name)
        self._source_was_visible = self._source.visible
        # Blended with its source, a result would look as noisy as before.
        if self._source.blending in ("additive", "minimum"):
            self._source.visible = False
        self.viewer.add_layer(self._result)

    def _finish(self, job: "Job") -> str:
        source, result = self._source, self._result
        assert source is not None and result is not None
        result.metadata[METADATA_KEY] = job.record
        for layer in detail_layers(source, result.name, job):
            self.viewer.add_layer(layer)
        self.viewer.layers.selection.active = result
        self._source = self._result = None
        self._jobs = []
        return " ".join(job.findings())

    def discard(self) -> None:
        source, result = self._source, self._result
        self._source = self._result = None
        self._jobs = []
        if source is not None and result is not None:
            source.visible = self._source_was_visible
            if result in self.viewer.layers:
                self.viewer.layers.remove(result)

    def _on_layer_removed(self, event: Any) -> None:
        if event.value is self._source or event.value is self._result:
            # Removing a second layer from inside this event would corrupt the list.
            self.task.cancel()
            QTimer.singleShot(0, partial(self._abandon, "Cancelled: the layer was deleted."))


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
