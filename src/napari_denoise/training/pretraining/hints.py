"""What an imperfect estimate of the noise would tell a network."""

import torch
from torch import Tensor

from napari_denoise.noise.model import BLOCK, DCT
from napari_denoise.synthetic.draws import Draws, clip_mean

_KNOTS = 12
_SAMPLE = 2**14


class Curves:
    """Each clip's true noise level against intensity, measured on its noise."""

    def __init__(self, target: Tensor, noise: Tensor) -> None:
        every = target[0].numel() // _SAMPLE | 1
        target, squares = (each.flatten(1)[:, None, None, ::every] for each in (target, noise**2))
        self.typical = clip_mean(squares.sqrt()) ** 2 + 1e-16
        self._darkest = target.amin(3, keepdim=True)
        # Knots are spaced by the log of intensity, so that beads leave some for their ground.
        self._knee = target.median(3, keepdim=True).values - self._darkest + 1e-3
        self._span = torch.ones_like(self._knee)
        self._span = self._position(target).amax(3, keepdim=True) / (_KNOTS - 1) + 1e-3
        knots = torch.arange(_KNOTS, device=target.device)[:, None]
        weights = torch.softmax(-2 * (self._position(target) - knots) ** 2, 3)
        self._log_variance = ((weights * squares).sum(3)[:, 0] + 1e-16).log()

    def _position(self, intensity: Tensor) -> Tensor:
        return torch.log1p((intensity - self._darkest).clamp(min=0) / self._knee) / self._span

    def std(self, intensity: Tensor) -> Tensor:
        position = self._position(intensity).clamp(max=_KNOTS - 1.001).flatten(1)
        below, above = (self._log_variance.gather(1, position.long() + n) for n in (0, 1))
        return (0.5 * below.lerp(above, position % 1)).exp().reshape(intensity.shape)


def correlation(noise: Tensor, std: Tensor) -> Tensor:
    """Of neighbours' noise, down and across: (clips, 2, 1, 1)."""
    unit = noise[:, :4] / std[:, :4]
    pairs = unit[:, :, 1:] * unit[:, :, :-1], unit[..., 1:] * unit[..., :-1]
    return torch.cat([clip_mean(pair) for pair in pairs], 1) / (clip_mean(unit**2) + 1e-12)


def equivalent_white_std(unit_noise: Tensor) -> Tensor:
    """As `noise.model.equivalent_white_std`, measured on the noise itself."""
    blocks = unit_noise.unfold(2, BLOCK, BLOCK).unfold(3, BLOCK, BLOCK).flatten(1, 3)
    lowest = torch.from_numpy(DCT[:3]).to(blocks)
    return clip_mean((lowest @ blocks @ lowest.T) ** 2).sqrt()


def misjudged_correlation(draws: Draws, true: Tensor) -> Tensor:
    """An estimate takes weak correlation for none, and sometimes structure for correlation."""
    count = len(true)
    found = true * draws.either(
        0.92, (0.92 * draws.log_normal(count, 0.12)).clamp(max=1.05), draws.uniform(count, 0, 1)
    )
    found = found + 0.02 * draws.normal(*true.shape)
    is_weak = true.abs().amax(1, keepdim=True) < draws.uniform(count, 0.04, 0.1)
    return torch.where(is_weak, draws.either(0.1, draws.log_uniform(count, 0.04, 0.6), 0), found)


def misjudged_std(draws: Draws, std: Tensor, true_correlation: Tensor, target: Tensor) -> Tensor:
    """Mostly close. Correlated noise is often read too low, and sharp structure too high."""
    count = len(std)
    typical = clip_mean(std.log()).exp()
    slope = draws.either(
        0.93, 0.98 + 0.12 * draws.normal(count, 1, 1, 1), draws.uniform(count, 0, 2)
    )
    # An error of slope is bounded: the curve is measured at both of its ends.
    bent = ((slope - 1) * (std / typical).log().clamp(-1.5, 1.5)).exp()
    coarseness = true_correlation.amax(1, keepdim=True).clamp(0, 1)
    spread = draws.either(0.87, 0.04 + 0.3 * coarseness, 0.35)
    error = (spread * draws.normal(count, 1, 1, 1) - 0.25 * coarseness**2).exp()
    error = error * draws.either(0.03, draws.log_uniform(count, 1.2, 5), 1)
    detail = clip_mean(target[:, :4].diff(2).abs()).minimum(20 * typical)
    taken_for_noise = draws.either(0.12, detail * draws.log_uniform(count, 0.1, 1), 0)
    return torch.hypot(std * bent * error, taken_for_noise)
