"""A magicgui form from a parameter model."""

from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from magicgui.widgets import CheckBox, ComboBox, Container, FileEdit, Label, LineEdit, SpinBox
from pydantic.fields import FieldInfo
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QComboBox, QSizePolicy

from napari_denoise.contract import Denoiser, Parameters
from napari_denoise.methods import METHODS


def text_label(label: str = "", tooltip: str | None = None) -> Label:
    """A label that wraps, and shows users' text as text."""
    widget = Label(label=label, tooltip=tooltip)
    widget.native.setTextFormat(Qt.TextFormat.PlainText)
    widget.native.setWordWrap(True)
    widget.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    policy = QSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    policy.setHeightForWidth(True)
    widget.native.setSizePolicy(policy)
    return widget


def narrow(box: ComboBox) -> ComboBox:
    """Stop a long entry from widening the dock."""
    box.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.native.setMinimumContentsLength(10)
    return box


def _control(field: FieldInfo) -> Any:
    kind, default = field.annotation, field.default
    if kind is bool:
        return CheckBox(value=default)
    if get_origin(kind) is Literal:
        return ComboBox(choices=get_args(kind), value=default)
    if isinstance(default, Denoiser):
        return narrow(ComboBox(choices=list(METHODS), value=default.name))
    if Path in get_args(kind):
        return FileEdit(value=default, filter="*.safetensors *.mat")
    if kind is int:
        limits = {
            key: getattr(rule, key)
            for rule in field.metadata
            for key in ("ge", "le")
            if hasattr(rule, key)
        }
        return SpinBox(min=limits["ge"], max=limits["le"], value=default)
    # A spin box would round small floats to zero, and has no way to say None.
    line = LineEdit(value="" if default is None else str(default))
    line.native.setPlaceholderText("automatic")
    return line


class Form(Container):
    def __init__(self, model: type[Parameters], skip: tuple[str, ...] = ()) -> None:
        self.model = model
        self.controls = {}
        for name, field in model.model_fields.items():
            if name not in skip:
                control = self.controls[name] = _control(field)
                control.label, control.tooltip = name.replace("_", " "), field.description
                if isinstance(control, CheckBox):
                    control.text = control.label
        super().__init__(widgets=list(self.controls.values()))
        self.margins = (0, 0, 0, 0)

    def parameters(self) -> Any:
        """The validated model. An empty box means the default."""
        values = {}
        for name, control in self.controls.items():
            value = control.line_edit.value if isinstance(control, FileEdit) else control.value
            if value != "":
                values[name] = value
        return self.model(**values)
