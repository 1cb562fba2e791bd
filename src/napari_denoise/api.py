"""The Python interface."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from napari_denoise.contract import Denoiser
from napari_denoise.engine.axes import check_image, guess_plane
from napari_denoise.engine.settings import Settings, SettingsKeywords
from napari_denoise.engine.stack import Stack
from napari_denoise.errors import DenoiseError
from napari_denoise.noise.model import NoiseModel
from napari_denoise.recipe import Recipe
from napari_denoise.training.options import TrainingOptions
from napari_denoise.work import Step, finish

if TYPE_CHECKING:
    from napari_denoise.batch.report import Outcome
    from napari_denoise.checks.assess import Report
    from napari_denoise.checks.compare import Trial
    from napari_denoise.training.finetune import TrainedModel


@dataclass(frozen=True)
class Result:
    image: Any
    intermediates: dict[str, np.ndarray]
    """Such as DIP's "snapshots" and IDIP's "samples": the image's shape behind one more axis."""
    figures: dict[str, np.ndarray]
    """Pictures of what a method learned."""
    recipe: Recipe
    """Method, parameters, noise models, seed and version."""


def denoise(
    image: Any,
    method: str | Denoiser | Recipe = "auto",
    *,
    axes: str | None = None,
    progress: Callable[[Step], object] | None = None,
    details: bool = False,
    **settings: Unpack[SettingsKeywords],
) -> Any:
    """Denoise an image or a stack, plane by plane and channel by channel.

    Parameters
    ----------
    image
        Integers or floats in two dimensions or more. It is never changed. Arrays on disk are
        read a block at a time, and a dask array gives a dask array.
    method
        A name such as "bm3d", a method with parameters such as `BM3D(profile="fast")`, or a
        `Recipe`.
    axes
        One letter for each dimension, such as "TZCYX". Guessed if not given.
    progress
        Called with each `Step`. Raise an exception from it to cancel.
    details
        Give a `Result`, with the method's intermediate images and the recipe of the run.
    sigma, noise
        The noise, if you know it: white and Gaussian in the image's units, or a model (one for
        all channels, or one for each). Otherwise it is estimated for each channel.
    strength
        1 suits the noise as estimated or given. Less leaves some of it, and more smooths further.
    neighbours
        Also use this many planes on either side, along T or else Z.
    remove_hot_pixels
        Replace hot pixels. By default they stay as they are, and don't spread.
    dtype
        "float" gives float32, or float64 where that would lose the input's precision. "same"
        rounds and clips to the input's type.
    tile
        Use tiles no larger than this, to save memory.
    device
        Where networks run: "auto", "cpu", "cuda", "cuda:1" or "mps".
    seed
        Seed of every random choice.

    Returns
    -------
    An array with the input's shape, in its units; or with `details`, a `Result`.
    """
    from napari_denoise.engine.job import Job

    recipe, is_dask = Recipe.of(method, axes, **settings), hasattr(image, "__dask_graph__")
    axes = axes or recipe.axes_for(np.shape(image))
    denoiser = method if isinstance(method, Denoiser) else recipe.denoiser
    job = Job(image, denoiser, axes, recipe.settings, details=details and not is_dask)
    result: Any
    if is_dask:
        from napari_denoise.engine.lazy import denoise_lazily

        finish(job.prepare(), progress)
        result = denoise_lazily(image, job.plan, job.plan.grid(job.settings.tile))
    else:
        result = finish(job.run(), progress)
    if job.intermediates.note:
        warnings.warn(job.intermediates.note, stacklevel=2)
    if not details:
        if recipe.learned:
            recipe.after(job)  # warns if the weights have changed
        return result
    return Result(result, job.intermediates.series, job.figures, recipe.after(job))


def denoise_files(
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    method: str | Denoiser | Recipe = "auto",
    *,
    axes: str | None = None,
    format: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Callable[[Step], object] | None = None,
    **settings: Unpack[SettingsKeywords],
) -> "list[Outcome]":
    """Denoise files, folders or patterns into a file or a folder, as `napari-denoise run` does.

    Memory stays bounded, and after an interruption the same call resumes. Work goes to the dask
    `scheduler`, to that many local `workers`, or to the active dask client if there is one.

    A bad file does not stop the others. It gives a warning, and an outcome that has `failed`;
    if every file fails, that is an error.
    """
    from napari_denoise.batch.run import Batch
    from napari_denoise.engine.cluster import connect

    recipe, suffix = Recipe.of(method, axes, **settings), format and f".{format.lstrip('.')}"
    with connect(scheduler, workers) as cluster:
        batch = Batch(recipe, Path(output).expanduser(), suffix, overwrite, cluster=cluster)
        outcomes = finish(
            batch.run([inputs] if isinstance(inputs, str | Path) else inputs), progress
        )
    errors = [outcome.note for outcome in outcomes if outcome.failed]
    if errors and len(errors) == len(outcomes):
        raise DenoiseError("\n".join(errors))
    for error in errors:
        warnings.warn(error, stacklevel=2)
    return outcomes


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


def assess(
    noisy: Any, denoised: Any, *, axes: str | None = None, noise: NoiseModel | None = None
) -> "Report":
    """Check a result from any tool, with no ground truth: `report.ok`, `report.findings`.

    What was removed should be as large as the noise, hold no structure, and average zero at
    every intensity and in every plane.
    """
    from napari_denoise.checks.assess import assess
    from napari_denoise.engine.survey import survey_noise

    source = Stack(noisy, axes)
    if np.shape(denoised) != source.shape:
        raise DenoiseError(f"The result has shape {np.shape(denoised)}, the image {source.shape}.")
    models = finish(survey_noise(source, Settings(noise=noise)))
    return finish(assess(source, Stack(denoised, source.axes), models))


def compare(
    image: Any,
    methods: Sequence[str | Denoiser] = ("auto", "bm3d", "nl-means", "tv", "wavelet"),
    *,
    strengths: Sequence[float] = (1,),
    reference: Any = None,
) -> "list[Trial]":
    """Run methods on one grey or RGB plane, and rank them by an error estimated with no truth.

    Each trial has its `image`, `recipe`, `seconds` and `estimated_error`, and with a `reference`
    its `psnr` and `ssim`, which play no part in the ranking.
    """
    from napari_denoise.checks.compare import compare
    from napari_denoise.engine.survey import survey_noise

    image = np.asarray(image)
    if image.shape[2:] not in ((), (3,)):
        raise DenoiseError(f"Compare takes one grey or RGB plane; this has shape {image.shape}.")
    noise = finish(survey_noise(Stack(image, "YXS"[: image.ndim]), Settings()))
    recipes = [Recipe.of(method, strength=each) for method in methods for each in strengths]
    return finish(
        compare(image, tuple(noise), recipes, None if reference is None else np.asarray(reference))
    )
