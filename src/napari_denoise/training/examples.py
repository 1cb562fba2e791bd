"""A user's cells as a network's inputs and targets."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from napari_denoise.networks.inference import network_inputs
from napari_denoise.networks.recorruption import recorrupted
from napari_denoise.training.patches import PATCH, Cell


def window(cell: Cell, top: int, left: int, height: int, width: int) -> Cell:
    area = np.s_[:, top : top + height, left : left + width]
    clean = None if cell.clean is None else cell.clean[area]
    return Cell(cell.noisy[area], clean, cell.noise, cell.offset, cell.scale)


def examples(rng: Generator, cell: Cell) -> list[Tensor]:
    """The network's inputs, then its targets."""
    if cell.clean is None:
        return recorrupted(rng, cell.noisy[None], cell.noise)
    return [
        *network_inputs(cell.noisy[None], cell.noise),
        torch.from_numpy(cell.clean[None].copy()),
    ]


def random_batch(rng: Generator, cells: list[Cell], device: torch.device) -> list[Tensor]:
    patches = []
    for _ in range(4 if cells[0].clean is None else 8):
        cell = cells[rng.integers(len(cells))]
        top, left = (int(rng.integers(side - PATCH + 1)) for side in cell.noisy.shape[1:])
        # No transposes: the noise may be correlated along rows only.
        flips = [axis for axis in (2, 3) if rng.random() < 0.5]
        patches.append(
            [t.flip(flips) for t in examples(rng, window(cell, top, left, PATCH, PATCH))]
        )
    return [torch.cat(tensors).to(device) for tensors in zip(*patches, strict=True)]
