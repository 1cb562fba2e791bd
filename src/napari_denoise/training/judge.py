"""Judging weights on held-out data."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from napari_denoise.networks.files import Network
from napari_denoise.networks.inference import network_inputs
from napari_denoise.networks.lemanet import blur
from napari_denoise.networks.trainer import relative_error
from napari_denoise.runtime.device import reduced_precision
from napari_denoise.training.examples import examples, window
from napari_denoise.training.patches import Cell
from napari_denoise.work import Step, Work


class Effect(NamedTuple):
    """What a network does to an image, in noise variances."""

    removed: float
    roughness: float


class Judge:
    """Errors on held-out cells, block by block, so that a gain can be told from chance."""

    def __init__(self, cells: list[Cell], device: torch.device) -> None:
        rng = np.random.default_rng(0)
        self.device = device
        self.cells = [
            window(cell, 0, 0, *(side - side % 32 for side in cell.noisy.shape[1:]))
            for cell in cells
        ]
        self.examples = [examples(rng, cell) for cell in self.cells]
        self.is_self_supervised = cells[0].clean is None
        self.is_white = all(model.spectrum is None for cell in cells for model in cell.noise)

    def _apply(self, network: Network, *inputs: Tensor) -> Tensor:
        with torch.no_grad(), reduced_precision(self.device):
            return network(*(tensor.to(self.device) for tensor in inputs)).cpu()

    def errors(self, network: Network) -> Work[np.ndarray]:
        """(doubts, blocks). With no clean images, the error rests on the noise model.

        So it is given for noise both weaker and stronger than estimated, and a gain must show
        in both. The estimate of correlated noise is the less sure.
        """
        doubts = (0.92, 1.08) if self.is_white else (0.9, 1.6)
        blocks = []
        for *inputs, target in self.examples:
            targets = [target]
            if self.is_self_supervised:
                targets = [target.mean(0, keepdim=True).lerp(target, doubt) for doubt in doubts]
            result = self._apply(network, *inputs)
            blocks.append([_block_means((result - each).square()) for each in targets])
            yield Step(0)
        return np.concatenate(blocks, 1)

    def effect(self, network: Network) -> Effect:
        """On a few of the cells, as they are."""
        rows = []
        for cell in self.cells[:: 1 + len(self.cells) // 5]:
            noisy, std, correlation = network_inputs(cell.noisy[None], cell.noise)
            result = self._apply(network, noisy, std, correlation)
            rows.append([relative_error(result, std, x).item() for x in (noisy, blur(result))])
        return Effect(*np.mean(rows, 0))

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


def sure_gain(errors: np.ndarray, before: np.ndarray) -> float:
    """The least fall in error under any doubt, less three standard errors."""
    gains = before - errors
    return float((gains.mean(1) - 3 * gains.std(1) / np.sqrt(gains.shape[1])).min())
