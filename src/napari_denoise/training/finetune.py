"""Fine-tune LEMANet on a user's images, and keep the result only if it is better."""

import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from napari_denoise.errors import DenoiseError
from napari_denoise.methods.lemanet import LEMANet
from napari_denoise.networks.files import Network, save_network
from napari_denoise.networks.inference import load, network_inputs
from napari_denoise.networks.lemanet import LEMANetModule, blur
from napari_denoise.networks.recorruption import recorrupted
from napari_denoise.networks.trainer import Trainer, follow, relative_error
from napari_denoise.runtime.device import choose_device, reduced_precision
from napari_denoise.training.options import TrainingOptions
from napari_denoise.training.patches import PATCH, Cell, gather_cells
from napari_denoise.work import Step, Stop, Work, part

_RATE = {"pairs": 1e-4, "self-supervised": 4e-5}
_CHECK_EVERY = 25


def check_model_path(path: Path, overwrite: bool) -> Path:
    """Make sure that a model can be saved there, before time is spent on training it."""
    path = path.expanduser()
    if path.is_dir() or (path.exists() and not overwrite):
        raise DenoiseError(f"{path} exists already. Choose another name.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise DenoiseError(f"Cannot write {path}: {error}.") from error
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
        return LEMANet(weights=path)


def _window(cell: Cell, top: int, left: int, height: int, width: int) -> Cell:
    area = np.s_[:, top : top + height, left : left + width]
    clean = None if cell.clean is None else cell.clean[area]
    return Cell(cell.noisy[area], clean, cell.noise, cell.offset, cell.scale)


def _examples(rng: Generator, cell: Cell) -> list[Tensor]:
    """The network's inputs, then its targets."""
    if cell.clean is None:
        return recorrupted(rng, cell.noisy[None], cell.noise)
    return [
        *network_inputs(cell.noisy[None], cell.noise),
        torch.from_numpy(cell.clean[None].copy()),
    ]


def _random_batch(rng: Generator, cells: list[Cell], device: torch.device) -> list[Tensor]:
    patches = []
    for _ in range(4 if cells[0].clean is None else 8):
        cell = cells[rng.integers(len(cells))]
        top, left = (int(rng.integers(side - PATCH + 1)) for side in cell.noisy.shape[1:])
        # No transposes: the noise may be correlated along rows only.
        flips = [axis for axis in (2, 3) if rng.random() < 0.5]
        patches.append(
            [t.flip(flips) for t in _examples(rng, _window(cell, top, left, PATCH, PATCH))]
        )
    return [torch.cat(tensors).to(device) for tensors in zip(*patches, strict=True)]


class _Judge:
    """Errors on held-out cells, block by block, so that a gain can be told from chance."""

    def __init__(self, cells: list[Cell], device: torch.device) -> None:
        rng = np.random.default_rng(0)
        self.device = device
        self.cells = [
            _window(cell, 0, 0, *(side - side % 32 for side in cell.noisy.shape[1:]))
            for cell in cells
        ]
        self.examples = [_examples(rng, cell) for cell in self.cells]

    def _apply(self, network: Network, *inputs: Tensor) -> Tensor:
        with torch.no_grad(), reduced_precision(self.device):
            return network(*(tensor.to(self.device) for tensor in inputs)).cpu()

    def errors(self, network: Network) -> Work[np.ndarray]:
        blocks = []
        for *inputs, target in self.examples:
            blocks.append(_block_means((self._apply(network, *inputs) - target).square()))
            yield Step(0)
        return np.concatenate(blocks)

    def hidden_pixel_errors(self, network: Network) -> Work[np.ndarray]:
        """How well it predicts pixels it cannot see. This needs white noise, but no model of it."""
        blocks = []
        for cell in self.cells:
            noisy = torch.from_numpy(cell.noisy[None].copy())
            hidden = torch.zeros_like(noisy, dtype=torch.bool)
            hidden[..., 2::4, 2::4] = True
            masked = torch.where(hidden, (4 * blur(noisy) - noisy) / 3, noisy)
            result = self._apply(network, *network_inputs(masked.numpy(), cell.noise))
            blocks.append(_block_means((result - noisy).square() * hidden))
            yield Step(0)
        return np.concatenate(blocks)

    def preview(self, network: Network) -> np.ndarray:
        """A held-out cell beside its denoised self, in the image's units."""
        cell = self.cells[0]
        inputs = network_inputs(cell.noisy[None], cell.noise)
        pair = torch.cat([inputs[0], self._apply(network, *inputs)], 3)
        return pair[0].numpy() * cell.scale + cell.offset


def _block_means(values: Tensor) -> np.ndarray:
    return torch.nn.functional.avg_pool2d(values.mean((0, 1))[None], 16).numpy().ravel()


def _is_clearly_below(errors: np.ndarray, others: np.ndarray) -> bool:
    gain = others - errors
    return bool(gain.mean() > 3 * gain.std() / np.sqrt(len(gain)))


def finetune(
    noisy: Sequence[Any],
    clean: Sequence[Any] | None,
    axes: Sequence[str | None],
    options: TrainingOptions,
    stop: Stop | None = None,
) -> Work[TrainedModel]:
    """Setting `stop` ends the training early, with the best weights so far."""
    began = time.monotonic()
    device = choose_device(options.device)
    cells, held_out = yield from gather_cells(noisy, clean, axes)
    path = LEMANet(weights=options.start).weights_file(cells[0].noise)
    start, digest = load(path, LEMANetModule)
    if start.settings["channels"] != len(cells[0].noisy):
        raise DenoiseError(f"{path} is for another number of colours than these images have.")
    start = deepcopy(start).to(device)
    network, average, best = deepcopy(start), deepcopy(start), start
    trainer, judge = Trainer(network), _Judge(held_out, device)
    first_errors = best_errors = yield from judge.errors(start)
    mode = "self-supervised" if clean is None else "pairs"

    def loss(inputs: Tensor, std: Tensor, correlation: Tensor, target: Tensor) -> Tensor:
        return relative_error(network(inputs, std, correlation), std, target).mean()

    fraction, rng = 0.0, np.random.default_rng(options.seed)
    # Judging costs about a third of a step for each patch's worth of pixels.
    interval = max(_CHECK_EVERY, 4 * len(held_out))
    while fraction < 1:
        rate = _RATE[mode] * min(1, (trainer.steps_taken + 1) / 10)
        trainer.step(partial(loss, *_random_batch(rng, cells, device)), rate)
        follow(average, network, max(0.02, 2 / (trainer.steps_taken + 1)))
        fraction = options.fraction_done(trainer.steps_taken, time.monotonic() - began)
        fraction = 1 if stop and stop.is_set() else fraction
        yield Step(fraction)
        if trainer.steps_taken % interval == 0 or fraction == 1:
            errors = yield from part(judge.errors(average), fraction, fraction)
            if errors.mean() < best_errors.mean():
                best, best_errors = deepcopy(average), errors
            losses = {"held-out error, change": float(errors.mean() - first_errors.mean())}
            yield Step(fraction, losses=losses, preview=judge.preview(best))

    improved = _is_clearly_below(best_errors, first_errors)
    is_white = all(abs(c) < 0.1 for cell in held_out for n in cell.noise for c in n.correlation)
    if improved and clean is None and is_white:
        # Recorruption takes heavy-tailed noise for signal. This second opinion does not.
        before = yield from part(judge.hidden_pixel_errors(start), 1, 1)
        after = yield from part(judge.hidden_pixel_errors(best), 1, 1)
        improved = bool(after.mean() < before.mean())
    gain = float(first_errors.mean() - best_errors.mean()) if improved else 0.0
    notes = {"mode": mode, "steps": trainer.steps_taken, "seed": options.seed}
    notes |= {"start_sha256": digest, "held_out_gain": gain}
    summary = (
        f"Better than the starting weights: the held-out error fell by {gain:.1%} of the noise "
        f"variance in {trainer.steps_taken} steps."
        if improved
        else f"No clear gain on held-out data in {trainer.steps_taken} steps, so the starting "
        "weights stay."
    )
    return TrainedModel((best if improved else start).cpu(), improved, summary, notes)
