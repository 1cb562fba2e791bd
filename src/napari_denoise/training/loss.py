"""Batches of examples, and the loss on them."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from napari_denoise.networks.trainer import relative_error
from napari_denoise.synthetic.corruption import Example


def to_batch(examples: Sequence[Example], device: torch.device) -> list[Tensor]:
    """The examples' fields, each (batch, channels, y, x)."""
    stacks = (np.array(arrays, np.float32) for arrays in zip(*examples, strict=True))
    return [
        torch.from_numpy(stack.reshape(len(stack), -1, *stack.shape[-2:])).to(device)
        for stack in stacks
    ]


def log_error(result: Tensor, std: Tensor, target: Tensor) -> Tensor:
    """Mean log of each patch's squared error, in units of its noise variance.

    Like PSNR, this weighs faint and strong noise alike. The floor stops flat patches, whose
    error can approach zero, from taking over.
    """
    return (relative_error(result, std, target) + 0.04).log().mean()
