"""The one error that users are meant to see."""

from importlib import import_module
from typing import Any


class DenoiseError(ValueError):
    """Input that cannot be denoised. The message gives the cause and the remedy."""


def optional(module: str, extra: str) -> Any:
    """Import a library that only an extra installs."""
    try:
        return import_module(module)
    except (ImportError, OSError) as error:
        raise DenoiseError(
            f"The {module} package cannot be loaded ({error}). "
            f"Install the extra 'napari-denoise[{extra}]'."
        ) from error
