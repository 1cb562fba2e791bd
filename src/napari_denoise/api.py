"""The Python interface."""

import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from napari_denoise.checks.report import Report
from napari_denoise.contract import Denoiser
from napari_denoise.engine.axes import guess_plane
from napari_denoise.engine.mask import Mask
from napari_denoise.engine.request import SettingsKeywords
from napari_denoise.engine.stack import Stack, is_xarray
from napari_denoise.errors import DenoiseError
from napari_denoise.noise.model import NoiseModel
from napari_denoise.recipe import Recipe, request_for
from napari_denoise.training.finetuning.options import TrainingOptions
from napari_denoise.work import Step, finish

if TYPE_CHECKING:
    from napari_denoise.batch.report import Outcome
    from napari_denoise.comparison import Trial
    from napari_denoise.training.finetuning.finetune import TrainedModel


@dataclass(frozen=True)
class Result:
    """What `denoise` gives with `details=True`.

    Attributes
    ----------
    image
        The denoised image.
    intermediates
        Such as DIP's "snapshots" and IDIP's "samples": the image's shape behind one more axis.
    figures
        Pictures of what a method learned.
    recipe
        Method, parameters, noise models, seed and version.
    verdict
        Whether what was removed looks like noise, as from `assess`. A dask result has none, since
        it has not been computed.
    """

    image: Any
    intermediates: dict[str, np.ndarray]
    figures: dict[str, np.ndarray]
    recipe: Recipe
    verdict: Report | None = None


def denoise(
    image: Any,
    method: str | Denoiser | Recipe = "auto",
    *,
    axes: str | None = None,
    mask: Any = None,
    progress: Callable[[Step], object] | None = None,
    details: bool = False,
    **settings: Unpack[SettingsKeywords],
) -> Any:
    """Denoise an image or a stack, plane by plane and channel by channel.

    Parameters
    ----------
    image
        Integers or floats in two dimensions or more. It is never changed. Arrays on disk are
        read a block at a time, a dask array gives a dask array, and an xarray an xarray.
    method
        A name such as "bm3d", a method with parameters such as `BM3D(profile="fast")`, or a
        `Recipe`.
    axes
        One letter for each dimension, such as "TZCYX". If not given, they come from the names of
        an xarray's dimensions, or are guessed.
    mask
        True, or any label but 0, where the image is to be denoised. The rest comes back unchanged,
        and is left out of the noise estimate. It has the image's shape, or lacks its channels, its
        time, or all but the plane.
    progress
        Called with each `Step`. Raise an exception from it to cancel.
    details
        Give a `Result`, with the verdict, the recipe and the method's intermediate images.
    sigma, noise
        The noise, if you know it: white and Gaussian in the image's units, or a model (one for
        all channels, or one for each). Otherwise it is estimated for each channel.
    strength
        1 suits the noise as estimated or given. Less leaves some of it, and more smooths further.
    neighbours
        "auto" lets `auto` and `lemanet` use the planes around each one, where that helps. 0 is
        slice by slice. A number is the most planes to use on either side, also for `bm3d` and
        `ffdnet`.
    remove_hot_pixels
        Replace hot pixels. By default they stay as they are, and don't spread.
    remove_stripes
        Remove offsets of whole rows or columns, and ripples, where the estimate finds them.
    dtype
        "float" gives float32, or float64 where that would lose the input's precision. "same"
        rounds and clips to the input's type, and dithers where rounding would shift the mean.
    tile
        Use tiles no larger than this, to save memory.
    device
        Where networks run: "auto", "cpu", "cuda", "cuda:1" or "mps".
    seed
        Seed of every random choice.

    Returns
    -------
    array or Result
        The input's shape, in its units; or with `details`, a `Result`.
    """
    from napari_denoise.engine.sinks import DaskGraph, InMemory
    from napari_denoise.run import run

    request = request_for(method, axes, mask, **settings)
    source = request.open(image)
    is_dask = hasattr(source.array, "__dask_graph__")
    sink = DaskGraph() if is_dask else InMemory()
    computed = details and not is_dask
    done = finish(run(source, request, sink, verdict=computed, details=computed), progress)
    result = done.result
    if is_xarray(image):
        result = type(image)(result, image.coords, image.dims, image.name, image.attrs)
    if done.intermediates.note:
        warnings.warn(done.intermediates.note, stacklevel=2)
    if details:
        return Result(result, done.intermediates.series, done.figures, done.recipe, done.verdict)
    return result


def denoise_files(
    inputs: str | Path | Sequence[str | Path],
    output: str | Path,
    method: str | Denoiser | Recipe = "auto",
    *,
    axes: str | None = None,
    mask: Any = None,
    format: str | None = None,
    sequence: str | None = None,
    overwrite: bool = False,
    scheduler: str | None = None,
    workers: int | None = None,
    progress: Callable[[Step], object] | None = None,
    **settings: Unpack[SettingsKeywords],
) -> "list[Outcome]":
    """Denoise files, folders or patterns into a file or a folder, as `napari-denoise run` does.

    Memory stays bounded, and after an interruption the same call resumes. A bad file does not
    stop the others. It gives a warning; if every file fails, that is an error.

    Parameters
    ----------
    inputs
        Files, folders or patterns such as "raw/*.czi".
    output
        A file, or a folder.
    method, axes, mask, progress, **settings
        As for `denoise`. Without `axes`, each file's own are used.
    format
        For a folder, such as "ome.zarr". By default, the one nearest to each input's.
    sequence
        "T" or "Z": join numbered files into one image along that axis.
    overwrite
        Replace results that exist.
    scheduler, workers
        Work goes to that dask scheduler, to that many local workers, or to the active dask client
        if there is one.

    Returns
    -------
    list of Outcome
        For each image: its `source`, `output`, `status`, `note` and `verdict`, and whether it
        has `failed`.
    """
    from napari_denoise.batch.run import Batch
    from napari_denoise.runtime.cluster import connect

    request, suffix = (
        request_for(method, axes, mask, **settings),
        format and f".{format.lstrip('.')}",
    )
    with connect(scheduler, workers) as client:
        batch = Batch(
            request,
            output,
            suffix,
            overwrite,
            client=client,
            sequence=sequence and sequence.upper(),
        )
        outcomes = finish(
            batch.run([inputs] if isinstance(inputs, str | Path) else inputs), progress
        )
    errors = [outcome.note for outcome in outcomes if outcome.failed]
    skipped = [f"{each.source}: {each.note}" for each in outcomes if each.status == "skipped"]
    if errors and len(errors) + len(skipped) == len(outcomes):
        raise DenoiseError("\n".join(errors))
    for error in errors + skipped:
        warnings.warn(error, stacklevel=2)
    return outcomes


def estimate_noise(
    image: Any, *, axes: str | None = None, channel: int | None = None, mask: Any = None
) -> NoiseModel:
    """Estimate the noise of one channel from the image alone.

    Parameters
    ----------
    image, mask
        As for `denoise`. Only a sample of the image is read.
    axes
        Without these or `channel`, every plane of a plain array counts as the same channel.
    channel
        Picks one of the channels or colours. Without it, RGB colours are pooled.

    Returns
    -------
    NoiseModel
        In the image's units.
    """
    from napari_denoise.engine.sampling import estimate_channel, models_of
    from napari_denoise.runtime.blas import serial_blas

    if axes is None and channel is None and not is_xarray(image):
        axes = guess_plane(np.shape(image)).replace("?", "I")
    stack = Stack(image, axes).masked(None if mask is None else Mask.of(mask))
    places = [(each, colour) for each in stack.channels for colour in range(len(each.colours))]
    if channel is None and prod(stack.layout.sizes("C")) == 1:
        pooled = stack.channels[0]._replace(colours=range(len(places)))
        return finish(estimate_channel(stack, pooled, pool_colours=True))[0].noise[0]
    if channel is None or not 0 <= channel < len(places):
        raise DenoiseError(
            f"The axes {stack.axes} have {len(places)} channels. "
            f"Pick one with channel=0 to {len(places) - 1}."
        )
    own, colour = places[channel]
    with serial_blas():  # as in a run, so that the sums round alike
        return models_of(finish(estimate_channel(stack, own)))[colour]


def train(
    noisy: Any,
    clean: Any = None,
    *,
    axes: str | None = None,
    sequence: str | None = None,
    minutes: float = 2,
    steps: int | None = None,
    start: str | Path = "shipped",
    device: str = "auto",
    seed: int = 0,
    progress: Callable[[Step], object] | None = None,
) -> "TrainedModel":
    """Fine-tune the default method's network on your own images or stacks.

    A quarter of the data is held out, and the new weights are kept only if they beat the default
    there.

    Parameters
    ----------
    noisy
        An array, a file, a folder or a pattern, or a list of them.
    clean
        A longer, or simply a second, exposure of each. Without it, each plane is its own target
        under white noise. Under other noise, a stack's planes are trained against each other.
    sequence
        As for `denoise_files`.
    minutes, steps
        How long to train. A number of steps can be repeated exactly.
    start
        The weights to start from: "shipped", or the path of a model that you saved.
    axes, device, seed, progress
        As for `denoise`.

    Returns
    -------
    TrainedModel
        With `improved` and a `summary`. `save("mine.safetensors")` gives the method for `denoise`.
    """
    from napari_denoise.training.finetuning.finetune import finetune

    options = TrainingOptions(minutes=minutes, steps=steps, start=start, device=device, seed=seed)
    stacks, targets = training_images(noisy, clean, axes, sequence)
    return finish(finetune(stacks, targets, options), progress)


def training_images(
    noisy: Any, clean: Any, axes: str | None, sequence: str | None
) -> tuple[list[Stack], list[Any] | None]:
    """The noisy stacks and the clean arrays that `train` is given, as arrays or as paths."""
    from napari_denoise.batch.sources import find_sources

    def opened(given: Any) -> Iterator[tuple[Any, Any]]:
        """Each array, with the image of the file that it is from."""
        items = given if isinstance(given, list | tuple) else [given]
        for is_path, group in groupby(items, lambda item: isinstance(item, str | Path)):
            if not is_path:
                yield from ((array, None) for array in group)
                continue
            for source in find_sources(
                list(group), Path(os.devnull), sequence and sequence.upper()
            ):
                if not source.is_unreadable:
                    yield from ((image.data, image) for image in source.read(axes))

    stacks = [Stack(array, axes, file and file.axes, file=file) for array, file in opened(noisy)]
    return stacks, None if clean is None else [array for array, _ in opened(clean)]


def assess(
    noisy: Any,
    denoised: Any,
    *,
    axes: str | None = None,
    mask: Any = None,
    noise: NoiseModel | None = None,
) -> Report:
    """Check a result from any tool, with no ground truth: `report.ok`, `report.findings`.

    What was removed should be as large as the noise, hold no structure, and average zero at
    every intensity and in every plane.

    Parameters
    ----------
    noisy, denoised
        Arrays of one shape, in the same units.
    axes, mask, noise
        As for `denoise`.

    Returns
    -------
    Report
        Its `findings` are sentences, and it is `ok` if there are none. Its `faults` add what to do
        about each, and where it lies.
    """
    from napari_denoise.checks.assess import assess
    from napari_denoise.engine.sampling import estimate_channels

    source = Stack(noisy, axes).masked(None if mask is None else Mask.of(mask))
    if np.shape(denoised) != source.shape:
        raise DenoiseError(f"The result has shape {np.shape(denoised)}, the image {source.shape}.")
    channels = finish(estimate_channels(source, noise))
    return finish(assess(source, Stack(denoised, source.axes), channels))


def compare(
    image: Any,
    methods: Sequence[str | Denoiser] = ("auto", "bm3d", "nl-means", "tv", "wavelet"),
    *,
    axes: str | None = None,
    strengths: Sequence[float] = (1,),
    reference: Any = None,
) -> "list[Trial]":
    """Run methods on a plane or a small stack, and rank them by an error estimated with no truth.

    Where the specimen keeps still, a stack's results are ranked by how well they agree with the
    planes on either side, less what a method gains from having seen those.

    Parameters
    ----------
    image
        One channel, grey or RGB. Each method runs on all of it twice, and every result is kept.
    axes
        As for `denoise`. Without them, (y, x, 3) is RGB.
    methods, strengths
        Each method is tried at each strength.
    reference
        A clean image, which plays no part in the ranking.

    Returns
    -------
    list of Trial
        Best first. Each has its `label`, `image`, `recipe`, `seconds` and `estimated_error`, and
        with a `reference` its `psnr` and `ssim`.
    """
    from napari_denoise.comparison import compare
    from napari_denoise.engine.sampling import estimate_channels, models_of

    stack = Stack(image, axes or ("YXS" if np.shape(image)[2:] == (3,) else None))
    if prod(stack.layout.sizes("C")) > 1 or stack.layout.sizes("S") not in ([], [1], [3]):
        raise DenoiseError(
            f"Compare takes one grey or RGB channel; this has shape {stack.shape} and axes "
            f"{stack.axes}. Pick a channel, or give the axes."
        )
    noise = models_of(finish(estimate_channels(stack)))
    requests = [request_for(method, strength=each) for method in methods for each in strengths]
    clean = None if reference is None else np.asarray(reference)
    return finish(compare(np.asarray(stack.array), noise, requests, clean, stack.axes))
