"""The Python interface."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from napari_denoise.contract import Denoiser
from napari_denoise.engine.axes import check_image, guess_plane
from napari_denoise.engine.settings import Settings
from napari_denoise.engine.stack import Stack
from napari_denoise.errors import DenoiseError
from napari_denoise.methods import resolve
from napari_denoise.noise.model import NoiseModel
from napari_denoise.training.options import TrainingOptions
from napari_denoise.work import Step, finish

if TYPE_CHECKING:
    from napari_denoise.training.finetune import TrainedModel


@dataclass(frozen=True)
class Result:
    image: np.ndarray
    intermediates: dict[str, np.ndarray]
    """Such as DIP's "snapshots" and IDIP's "samples": the image's shape behind one more axis."""
    figures: dict[str, np.ndarray]
    """Pictures of what a method learned."""
    record: dict[str, Any]
    """Method, parameters, noise models, seed and version, as JSON."""


def denoise(
    image: Any,
    method: str | Denoiser = "auto",
    *,
    axes: str | None = None,
    sigma: float | None = None,
    noise: NoiseModel | Sequence[NoiseModel] | None = None,
    remove_hot_pixels: bool = False,
    dtype: Literal["float", "same"] = "float",
    device: str = "auto",
    seed: int = 0,
    tile: int | None = None,
    progress: Callable[[Step], object] | None = None,
    details: bool = False,
) -> Any:
    """Denoise an image or a stack, plane by plane and channel by channel.

    Parameters
    ----------
    image
        Integers or floats in two dimensions or more. It is never changed. Lazy arrays (dask,
        zarr, memory maps) are read a tile at a time.
    method
        A name such as "bm3d", or a method with parameters such as `BM3D(profile="fast")`.
    axes
        One letter for each dimension, such as "TZCYX". Guessed if not given.
    sigma, noise
        The noise, if you know it: white and Gaussian in the image's units, or a model (one for
        all channels, or one for each). Otherwise it is estimated for each channel.
    remove_hot_pixels
        Replace hot pixels. By default they stay as they are, and don't spread.
    dtype
        "float" gives float32, or float64 where that would lose the input's precision. "same"
        rounds and clips to the input's type.
    device
        Where networks run: "auto", "cpu", "cuda", "cuda:1" or "mps".
    seed
        Seed of every random choice.
    tile
        Use tiles no larger than this, to save memory.
    progress
        Called with each `Step`. Raise an exception from it to cancel.
    details
        Give a `Result`, with the method's intermediate images and the record of the run.

    Returns
    -------
    An array with the input's shape, in its units; or with `details`, a `Result`.
    """
    from napari_denoise.engine.job import Job

    settings = Settings(
        sigma=sigma,
        noise=noise,
        remove_hot_pixels=remove_hot_pixels,
        dtype=dtype,
        device=device,
        seed=seed,
    )
    job = Job(image, resolve(method), axes, settings, largest_tile=tile, details=details)
    result = finish(job.run(), progress)
    if not details:
        return result
    if job.intermediates.note:
        warnings.warn(job.intermediates.note, stacklevel=2)
    return Result(result, job.intermediates.series, job.figures, job.record)


def estimate_noise(
    image: Any, *, axes: str | None = None, channel: int | None = None
) -> NoiseModel:
    """Estimate the noise of one channel from the image alone.

    Without `axes`, every plane counts as the same channel. If the axes have channels or colours,
    `channel` picks one; without it, RGB colours are pooled.
    """
    from napari_denoise.engine.survey import sample_channel
    from napari_denoise.noise.estimate import estimate

    image = image if hasattr(image, "shape") else np.asarray(image)
    check_image(image)
    if axes is None and channel is None:
        axes = guess_plane(image.shape).replace("?", "I")
    stack = Stack(image, axes)
    choices = [
        each._replace(colours=range(n, n + 1)) for each in stack.channels for n in each.colours
    ]
    if channel is None and len(stack.channels) == 1:
        chosen = stack.channels[0]
    elif channel is not None and 0 <= channel < len(choices):
        chosen = choices[channel]
    else:
        raise DenoiseError(
            f"The axes {stack.axes} have {len(choices)} channels. "
            f"Pick one with channel=0 to {len(choices) - 1}."
        )
    sample = finish(sample_channel(stack, chosen))
    return estimate(sample.reshape(-1, *sample.shape[2:]))


def train(
    noisy: Any,
    clean: Any = None,
    *,
    axes: str | None = None,
    minutes: float = 2,
    steps: int | None = None,
    start: str | Path = "shipped",
    device: str = "auto",
    seed: int = 0,
    progress: Callable[[Step], object] | None = None,
) -> "TrainedModel":
    """Fine-tune LEMANet on your own images.

    `noisy` is an array or a list of arrays. `clean` holds a longer, or simply a second, exposure
    of each; without it, training is self-supervised. A quarter of the data is held out, and the
    new weights are kept only if they beat the starting ones there.

    `train(stack).save("mine.safetensors")` gives the method to pass to `denoise`.
    """
    from napari_denoise.training.finetune import finetune

    options = TrainingOptions(minutes=minutes, steps=steps, start=start, device=device, seed=seed)
    noisy, clean = (
        images if images is None or isinstance(images, list | tuple) else [images]
        for images in (noisy, clean)
    )
    return finish(finetune(noisy, clean, [axes] * len(noisy), options), progress)
