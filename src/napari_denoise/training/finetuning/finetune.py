"""Fine-tune the default's network on a user's images, and keep the result only if it is better."""

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import torch

from napari_denoise.engine.stack import Stack
from napari_denoise.errors import DenoiseError
from napari_denoise.io.output.guard import check_output
from napari_denoise.io.output.partial import writing
from napari_denoise.methods.lemanet import (
    STACK_WEIGHTS,
    LEMANet,
    auto_weights,
    load_model,
    shipped_weights,
)
from napari_denoise.networks.files import Network, save_network
from napari_denoise.networks.fusion import FusionModule
from napari_denoise.networks.self_supervision import hides_pixels
from napari_denoise.networks.trainer import Trainer, follow, weighted_error
from napari_denoise.runtime.device import fit_on
from napari_denoise.training.finetuning.crops import Crop, gather_crops, split
from napari_denoise.training.finetuning.examples import HIDDEN_SHARE, random_batch
from napari_denoise.training.finetuning.obstacles import find_obstacle, has_independent_pixels
from napari_denoise.training.finetuning.options import TrainingOptions
from napari_denoise.training.finetuning.validation import Score, score
from napari_denoise.work import Preview, Step, Stop, Work, hold_progress

_RATE = 1e-4
_FIRST_CHECK, _LONGEST_UNCHECKED = 50, 400
"""In steps. The time between checks on the held-out crops doubles from the one to the other."""


def check_model_path(path: Path, overwrite: bool) -> Path:
    """Make sure that a model can be saved there, before time is spent on training it."""
    path = path.expanduser()
    check_output(path, overwrite=overwrite)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
    return path


@dataclass(frozen=True)
class TrainedModel:
    network: Network
    """The best weights found, or the starting ones if none were better."""
    improved: bool
    summary: str
    notes: dict[str, Any]

    def save(self, path: str | Path, overwrite: bool = False) -> LEMANet:
        """Write a .safetensors file, and give the method that uses it."""
        path = check_model_path(Path(path), overwrite)
        save_network(self.network, path, self.notes)
        return LEMANet(weights=path, views=1)


def finetune(
    noisy: Sequence[Stack],
    clean: Sequence[Any] | None,
    options: TrainingOptions,
    stop: Stop | None = None,
) -> Work[TrainedModel]:
    """Setting `stop` ends the training early, with the best weights so far."""
    return fit_on(options.device, partial(_finetune, noisy, clean, options, stop), is_tile=False)


def _starting_network(start: str | Path, crops: list[Crop]) -> tuple[Network, dict[str, Any]]:
    """A copy of it, and the notes on how it is to be used."""
    colours, is_stack = crops[0].noisy.shape[2], bool(crops[0].origin.reach)
    if isinstance(start, Path):
        network, digest, notes = load_model(start.expanduser())
        if not notes.get("unchanged"):
            if network.settings["channels"] != colours:
                raise DenoiseError(f"{start} is for another number of colours than these images.")
            if isinstance(network, FusionModule) and not is_stack:
                raise DenoiseError(f"{start} is for stacks of alike planes, and these are not.")
            notes = {"exact": notes.get("exact", False), "unchanged": False}
            return deepcopy(network), {"start_sha256": digest, **notes}
    origins = {crop.origin for crop in crops}
    choices = {auto_weights(origin.sample) for origin in origins}
    path, exact = choices.pop() if len(choices) == 1 else (shipped_weights(colours), False)
    if is_stack and colours == 1:
        path, exact = STACK_WEIGHTS, False
    network, digest, _ = load_model(path)
    return deepcopy(network), {"start_sha256": digest, "exact": exact, "unchanged": True}


def _peak_rate(crops: list[Crop]) -> float:
    """Scoring only hidden pixels is like a smaller batch, which wants smaller steps."""
    hides = any(c.mode == "self-supervised" and hides_pixels(c.origin.sample.noise) for c in crops)
    return _RATE * (HIDDEN_SHARE**0.5 if hides else 1)


def _score(network: Network, notes: dict[str, Any], held_out: list[Crop]) -> Work[Score]:
    """Through a file, so that what is judged is just what the user would run."""
    with TemporaryDirectory() as folder:
        path = Path(folder) / "candidate.safetensors"
        save_network(network, path, notes | {"unchanged": False})
        return (yield from score(LEMANet(weights=path, views=1), held_out))


def _finetune(
    noisy: Sequence[Stack],
    clean: Sequence[Any] | None,
    options: TrainingOptions,
    stop: Stop | None,
    device: torch.device,
) -> Work[TrainedModel]:
    crops = yield from gather_crops(noisy, clean, str(device))
    start, notes = _starting_network(options.start, crops)
    if clean is None and has_independent_pixels(crops):
        for number, crop in enumerate(crops):
            crops[number] = yield from crop.with_pilot()
    notes |= {"mode": crops[0].mode, "steps": 0, "seed": options.seed, "held_out_gain": 0.0}
    notes["planes"] = sum(stack.plane_count * len(stack.channels) for stack in noisy)
    if obstacle := find_obstacle(crops):
        summary = f"The starting weights stay. {obstacle} Train with clean images instead."
        return TrainedModel(start, False, summary, notes)

    began, (training, held_out) = time.monotonic(), split(crops)
    rivals = [(yield from hold_progress(score(None, held_out)))]
    if not notes["unchanged"]:
        rivals.append((yield from hold_progress(_score(start, notes, held_out))))
    network, average = deepcopy(start).to(device), deepcopy(start).to(device)
    trainer, rng = Trainer(network), np.random.default_rng(options.seed)
    best: tuple[Network, Score] | None = None
    fraction, next_check, peak_rate = 0.0, _FIRST_CHECK, _peak_rate(training)
    while fraction < 1:
        batch = random_batch(rng, training, network, notes["exact"])
        rate = peak_rate * min((trainer.steps_taken + 1) / 10, 1, 2 * (1 - fraction))
        trainer.step(partial(weighted_error, network, *batch), rate)
        # Noisy targets shake the weights. Their mean over the last fifth of the steps is steadier.
        follow(average, network, min(1, 5 / trainer.steps_taken))
        fraction = options.fraction_done(trainer.steps_taken, time.monotonic() - began)
        fraction = 1 if stop and stop.is_set() else fraction
        yield Step(fraction)
        if fraction == 1 or trainer.steps_taken == next_check:
            next_check += min(next_check, _LONGEST_UNCHECKED)
            latest = yield from hold_progress(_score(average, notes, held_out), fraction)
            objections = [text for rival in rivals if (text := latest.objection(rival))]
            if not objections and (best is None or latest.gain_over(best[1]) > 0):
                best = deepcopy(average).cpu(), latest
            losses = {"held-out error, change": -latest.gain_over(rivals[-1])}
            yield Preview(fraction, losses=losses, image=latest.preview)

    notes["steps"] = steps = trainer.steps_taken
    if best is None:
        summary = f"The starting weights stay: after {steps} steps, {objections[0]}."
        return TrainedModel(start, False, summary, notes)
    gain = min(best[1].gain_over(rival) for rival in rivals)
    summary = (
        f"Better than the default: the held-out error fell by {gain:.1%} of the noise variance "
        f"in {steps} steps."
    )
    return TrainedModel(best[0], True, summary, notes | {"held_out_gain": gain, "unchanged": False})
