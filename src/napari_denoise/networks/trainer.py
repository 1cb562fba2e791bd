"""The one optimisation step behind every fit: shipped weights, fine-tuning and image priors."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from napari_denoise.runtime.device import reduced_precision, training_format

_NARROW = 32 * 3 * 3
"""Kernels with more inputs than this take smaller steps, which change their output no more. With
no normalisation, weights that wander further are silenced by their units' dying."""


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring every singular value near 1, by the Newton-Schulz steps of Muon (Jordan 2024)."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    result = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    with reduced_precision(matrices.device):
        for _ in range(5):
            gram = result @ result.mT
            polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
            result = torch.baddbmm(result, polynomial, result, beta=3.4445)
    return result.float()


def learning_rate(peak: float, step: int, steps: float) -> float:
    """A short warm-up, a plateau, and a linear fall to zero over the last 60%."""
    return peak * min((step + 1) / min(50, 1 + steps / 10), 1, (steps - step) / (0.6 * steps))


def weighted_error(
    network: Callable[..., Tensor], weights: Tensor, target: Tensor, *inputs: Tensor
) -> Tensor:
    """The mean squared error in units of each patch's noise variance, less that of doing nothing.

    That takes most of noisy targets' own variance out of a plotted curve.
    """
    noisy, variance = inputs[0], inputs[1].square().mean((1, 2, 3), keepdim=True)
    gained = (network(*inputs) - target).square() - (noisy - target).square()
    return (weights * gained / variance).mean()


@torch.no_grad()
def follow(average: nn.Module, network: nn.Module, weight: float) -> None:
    """Move a running average of the weights, which is steadier than the weights themselves."""
    for mean, latest in zip(average.parameters(), network.parameters(), strict=True):
        mean.lerp_(latest, weight)


class Trainer:
    """Orthogonalised momentum for the wide kernels, and Adam for the rest.

    It reaches a given loss in several times fewer steps than Adam alone, which is what makes
    training on a CPU possible.
    """

    def __init__(self, network: nn.Module, weight_decay: float = 0, momentum: float = 0.95) -> None:
        self.device = next(network.parameters()).device
        self.network = network.to(memory_format=training_format(self.device))  # type: ignore[call-overload]
        self.weight_decay, self.momentum = weight_decay, momentum
        self.steps_taken = 0
        self._kernels: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
        self._means: dict[tuple[int, ...], Tensor] = {}
        others = []
        for name, weight in network.named_parameters():
            if weight.ndim == 4 and min(len(weight), weight[0].numel()) >= 16:
                groups = getattr(network.get_submodule(name.rpartition(".")[0]), "groups", 1)
                self._kernels[groups, *weight.shape].append(weight)
            else:
                others.append(weight)
        self._adam = torch.optim.Adam([{"params": others}], betas=(0.9, 0.99), eps=1e-10)

    def save(self, checkpoint: Path, seconds: float = 0) -> None:
        """Write, whole or not at all, what `resume` needs, with the time spent so far."""
        state = {"network": self.network.state_dict(), "adam": self._adam.state_dict()}
        state |= {"means": self._means, "steps": self.steps_taken, "seconds": seconds}
        torch.save(state, checkpoint.with_suffix(".partial"))
        checkpoint.with_suffix(".partial").replace(checkpoint)

    def resume(self, checkpoint: Path) -> float:
        """Go on from the checkpoint if there is one, and give the seconds spent so far."""
        if not checkpoint.exists():
            return 0
        state = torch.load(checkpoint, self.device, weights_only=True)
        self.network.load_state_dict(state["network"])
        self._adam.load_state_dict(state["adam"])
        self._means, self.steps_taken = state["means"], state["steps"]
        return state["seconds"]

    def step(self, loss_of_network: Callable[[], Tensor], rate: float) -> float:
        """One update, and the loss before it. `rate` is about a narrow kernel's RMS change."""
        return self.update(loss_of_network, rate).item()

    def update(self, loss_of_network: Callable[[], Tensor], rate: float) -> Tensor:
        """As `step`, without waiting for the device."""
        self.network.zero_grad()
        with torch.enable_grad(), reduced_precision(self.device):
            loss = loss_of_network()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.steps_taken += 1
        self._adam.param_groups[0]["lr"] = rate
        # A rare example overflows, and must cost one step rather than the whole run.
        for weight in self._adam.param_groups[0]["params"]:
            if weight.grad is not None:
                weight.grad.nan_to_num_()
        self._adam.step()
        for shape in self._kernels:
            self._update_kernels(shape, rate)
        return loss.detach()

    @torch.no_grad()
    def _update_kernels(self, shape: tuple[int, ...], rate: float) -> None:
        """Kernels of one shape are orthogonalised as one batch."""
        groups, alike = shape[0], self._kernels[shape]
        gradients = torch.stack([w.grad.permute(0, 2, 3, 1) for w in alike if w.grad is not None])
        gradients.nan_to_num_()
        mean = self._means.setdefault(shape, torch.zeros_like(gradients))
        directions = gradients.lerp(mean.lerp_(gradients, 1 - self.momentum), self.momentum)
        updates = orthogonalise(directions.reshape(len(alike) * groups, shape[1] // groups, -1))
        updates *= rate * (max(updates.shape[1:]) * min(1, _NARROW / updates.shape[2])) ** 0.5
        decay = 1 - rate * self.weight_decay
        for weight, update in zip(alike, updates.reshape(gradients.shape), strict=True):
            weight.mul_(decay).sub_(update.permute(0, 3, 1, 2))
