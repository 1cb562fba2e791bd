"""The one optimisation step behind every fit: shipped weights, fine-tuning and image priors."""

from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from napari_denoise.runtime.device import reduced_precision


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


def learning_rate(peak: float, step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a linear fall to zero over the last 60%."""
    return peak * min((step + 1) / min(50, 1 + steps / 10), 1, (steps - step) / (0.6 * steps))


def relative_error(result: Tensor, std: Tensor, target: Tensor) -> Tensor:
    """Each patch's squared error, in units of its noise variance."""
    return (result - target).square().mean((1, 2, 3)) / std.square().mean((1, 2, 3))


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
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.device = next(network.parameters()).device
        self.weight_decay, self.momentum = weight_decay, momentum
        self.steps_taken = 0
        self.state: dict[str, Tensor] = {}
        self._kernels: dict[tuple[int, ...], list[tuple[str, Tensor]]] = defaultdict(list)
        self._others: list[tuple[str, Tensor]] = []
        for name, weight in network.named_parameters():
            self.state[f"mean.{name}"] = torch.zeros_like(weight)
            if weight.ndim == 4 and min(len(weight), weight[0].numel()) >= 16:
                groups = getattr(network.get_submodule(name.rpartition(".")[0]), "groups", 1)
                self._kernels[groups, *weight.shape].append((name, weight))
            else:
                self._others.append((name, weight))
                self.state[f"square.{name}"] = torch.zeros_like(weight)

    def step(self, loss_of_network: Callable[[], Tensor], rate: float) -> float:
        """One update. `rate` is about the RMS change of each weight."""
        self.network.zero_grad()
        with torch.enable_grad(), reduced_precision(self.device):
            loss = loss_of_network()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        self.steps_taken += 1
        with torch.no_grad():
            for (groups, *_), alike in self._kernels.items():
                self._update_kernels(alike, groups, rate)
            for name, weight in self._others:
                self._update_other(name, weight, rate)
        return loss.item()

    def _update_kernels(self, alike: list[tuple[str, Tensor]], groups: int, rate: float) -> None:
        directions = []
        for name, weight in alike:
            assert weight.grad is not None
            mean = self.state[f"mean.{name}"].lerp_(weight.grad, 1 - self.momentum)
            directions.append(weight.grad.lerp(mean, self.momentum).permute(0, 2, 3, 1))
        stacked = torch.stack(directions)
        updates = orthogonalise(
            stacked.reshape(len(alike) * groups, stacked.shape[1] // groups, -1)
        )
        size = rate * max(updates.shape[1:]) ** 0.5
        for (_, weight), update in zip(alike, updates.reshape(stacked.shape), strict=True):
            weight.mul_(1 - rate * self.weight_decay).sub_(update.permute(0, 3, 1, 2), alpha=size)

    def _update_other(self, name: str, weight: Tensor, rate: float) -> None:
        if weight.grad is None:
            return
        mean = self.state[f"mean.{name}"].lerp_(weight.grad, 0.1)
        square = self.state[f"square.{name}"].lerp_(weight.grad.square(), 0.01)
        correction = (1 - 0.99**self.steps_taken) ** 0.5 / (1 - 0.9**self.steps_taken)
        weight.addcdiv_(mean, square.sqrt() + 1e-10, value=-rate * correction)
