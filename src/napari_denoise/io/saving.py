"""An output appears whole or not at all, and an interrupted one can be taken up again."""

import json
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from napari_denoise.errors import DenoiseError
from napari_denoise.io.files import sidecar, writer_for
from napari_denoise.io.image import Image

_JOURNAL_FORMAT = 1
_JOURNAL_SECONDS = 1.0


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _write_whole(path: Path, text: str) -> None:
    draft = path.with_name(path.name + ".partial")
    draft.write_text(text, "utf-8")
    draft.replace(path)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DenoiseError(f"Cannot write {path}: {error}.") from error


class Saving:
    """`NAME.partial` holds the pixels, and `NAME.journal` how many blocks of them are done."""

    def __init__(self, path: Path, image: Image, dtype: np.dtype) -> None:
        """Refuse at once what the format or the disk cannot hold."""
        self._output, self._work = writer_for(path, image, dtype), ""
        self._path, self._journal = path, path.with_name(path.name + ".journal")
        self._noted = time.monotonic()
        self.done = 0
        if path.is_dir() and not any((path / name).exists() for name in (".zgroup", "zarr.json")):
            raise DenoiseError(f"{path} is a folder of other things. Choose another output.")
        folder = next(parent for parent in path.absolute().parents if parent.exists())
        needed, free = prod(image.data.shape) * dtype.itemsize, shutil.disk_usage(folder).free
        if needed > free and not self._journal.exists():
            raise DenoiseError(
                f"{path} needs {needed / 1e9:,.1f} GB, and its disk has {free / 1e9:,.1f} GB free."
            )

    def resume(self, work: str) -> None:
        """Take up an earlier attempt, if `work` identified it too."""
        self._work = work
        with suppress(OSError, ValueError, LookupError):
            journal = json.loads(self._journal.read_text())
            is_same = (journal["format"], journal["work"]) == (_JOURNAL_FORMAT, work)
            self.done = journal["done"] if is_same and self._output.partial.exists() else 0

    def open(self) -> Any:
        if not self.done:
            self.discard()
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._output.create()
        return self._output.open()

    def note(self, done: int) -> None:
        if time.monotonic() - self._noted < _JOURNAL_SECONDS:
            return
        if self._output.partial.is_file():
            with self._output.partial.open("r+b") as file:
                os.fsync(file.fileno())
        journal = {"format": _JOURNAL_FORMAT, "work": self._work, "done": done}
        _write_whole(self._journal, json.dumps(journal))
        self._noted, self.done = time.monotonic(), done

    def complete(self, recipe: str | None) -> None:
        finished = self._output.complete(recipe)
        if recipe and not self._output.holds_recipe:
            # An old result must never stand beside the new recipe.
            _remove(self._path)
            _write_whole(sidecar(self._path), recipe)
        if finished.is_dir():
            _remove(self._path)
        finished.replace(self._path)
        self.discard()

    def discard(self) -> None:
        _remove(self._journal)
        _remove(self._output.partial)


def save_image(path: Path, image: Image, recipe: str | None = None) -> None:
    """Write an image that is already there, plane by plane."""
    data = image.data
    saving = Saving(path, image, np.dtype(data.dtype))
    with writing(path):
        try:
            sink = saving.open()
            counts = [
                1 if axis in "SYX" else n for axis, n in zip(image.axes, data.shape, strict=True)
            ]
            for place in np.ndindex(*counts):
                spans = zip(image.axes, place, data.shape, strict=True)
                index = tuple(
                    slice(0, n) if axis in "SYX" else slice(at, at + 1) for axis, at, n in spans
                )
                sink[index] = np.asarray(data[index])
            saving.complete(recipe)
        finally:
            saving.discard()
