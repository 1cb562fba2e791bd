"""Several methods on one region, ranked with no ground truth."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_denoise.engine.job import Job
from napari_denoise.engine.stack import Layout
from napari_denoise.errors import DenoiseError
from napari_denoise.noise.model import NoiseModel
from napari_denoise.noise.simulate import noise_like
from napari_denoise.recipe import Recipe
from napari_denoise.work import Work, part

_PROBE = 0.25


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    image: np.ndarray
    seconds: float
    estimated_error: float
    """The RMS error in the image's units, estimated with no reference."""
    psnr: float | None = None
    ssim: float | None = None

    @property
    def label(self) -> str:
        strength = self.recipe.settings.strength
        return self.recipe.denoiser.title + ("" if strength == 1 else f" x{strength:g}")


def _against(reference: np.ndarray, image: np.ndarray, is_colour: bool) -> tuple[float, float]:
    """PSNR and SSIM, with the reference's range as the peak."""
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    pair = np.nan_to_num(np.array([reference, image], float))
    peak = np.ptp(pair[0])
    ssim = structural_similarity(*pair, data_range=peak, channel_axis=-1 if is_colour else None)
    return float(peak_signal_noise_ratio(*pair, data_range=peak)), float(ssim)


def compare(
    noisy: np.ndarray,
    noise: tuple[NoiseModel, ...],
    recipes: Sequence[Recipe],
    reference: np.ndarray | None = None,
) -> Work[list[Trial]]:
    """On (y, x) or (y, x, 3), best first.

    The estimate is Stein's (SURE): the distance from the data, less the noise, plus twice the
    noise that the method keeps. A second run with a little known noise added measures that.
    """
    if reference is not None and reference.shape != noisy.shape:
        raise DenoiseError(f"The reference has shape {reference.shape}, the image {noisy.shape}.")
    if min(noisy.shape[:2]) < 16:
        raise DenoiseError(f"Comparing needs 16x16 pixels or more; this has shape {noisy.shape}.")
    layout, whole = (
        Layout(noisy.shape, "YXS"[: noisy.ndim]),
        tuple(slice(0, n) for n in noisy.shape),
    )
    valid = np.isfinite(noisy)
    planes = layout.to_planes(np.where(valid, noisy, 0).astype(float))
    probe = layout.from_planes(noise_like(np.random.default_rng(0), noise, planes), whole)
    variances = [model.std(plane) ** 2 for model, plane in zip(noise, planes[0], strict=True)]
    variance = layout.from_planes(np.array([variances]), whole)[valid].mean()
    trials = []
    for done, recipe in enumerate(recipes):
        results = []
        for turn, amount in enumerate((_PROBE, 0)):
            # Told of the added noise, or it would cross a method's thresholds and count against it.
            told = tuple(model.scaled(np.hypot(1, amount)) for model in noise)
            settings = Recipe.of(recipe, noise=told, dtype="float", neighbours=0).settings
            image = noisy + amount * probe
            start, began = (done + turn / 2) / len(recipes), time.perf_counter()
            work = Job(image, recipe.denoiser, layout.axes, settings).run()
            results.append((yield from part(work, start, start + 0.5 / len(recipes))))
        # The second run is the one timed, when loading and compiling are over.
        seconds = time.perf_counter() - began
        shaken, result = (each[valid].astype(float) for each in results)
        kept = np.mean(probe[valid] * (shaken - result)) / _PROBE
        error = np.mean((shaken - noisy[valid]) ** 2) - variance + 2 * kept
        scores = () if reference is None else _against(reference, results[1], noisy.ndim == 3)
        trials.append((error, Trial(recipe, results[1], seconds, max(error, 0) ** 0.5, *scores)))
    return [trial for _, trial in sorted(trials, key=lambda pair: pair[0])]
