"""Nothing is replaced unasked, and an input never."""

from collections.abc import Iterable
from pathlib import Path

from napari_denoise.errors import DenoiseError
from napari_denoise.io.files import image_suffix


def _identity(path: Path) -> tuple[int, int]:
    """The same for every link to a file, and for every spelling of its name."""
    status = path.stat()
    return status.st_dev, status.st_ino


class Inputs:
    def __init__(self, paths: Iterable[Path]) -> None:
        self._paths = {path.resolve() for path in paths}
        self._identities = {_identity(path) for path in self._paths if path.exists()}

    def protect_from(self, output: Path) -> None:
        """A zarr is a folder, so the output may also lie within an input, or around one."""
        real = output.resolve()
        is_same = real in self._paths or (real.exists() and _identity(real) in self._identities)
        is_within = any(each in self._paths for each in real.parents if image_suffix(each))
        is_around = real.is_dir() and any(real in each.parents for each in self._paths)
        if is_same or is_within or is_around:
            raise DenoiseError(
                f"{output} is an input, and is never overwritten. Choose another output."
            )


def refuse_existing(output: Path, overwrite: bool) -> None:
    if output.exists() and not overwrite:
        raise DenoiseError(f"{output} exists already. Choose another name, or allow overwriting.")
