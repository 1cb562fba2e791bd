"""LEMANet (Li and Lei, "Image denoising based on local expectation-maximization attention")."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from napari_denoise.networks.attention import WINDOW, AttentionUnit

Attention = Literal["local", "global", "none"]


def blur(image: Tensor) -> Tensor:
    """3x3 binomial filter. Sums of slices stay in float32 under autocast; a convolution won't."""
    padded = F.pad(image, (1, 1, 1, 1), mode="replicate")
    rows = torch.add(padded[..., :-2, :] + padded[..., 2:, :], padded[..., 1:-1, :], alpha=2)
    return torch.add(rows[..., :-2] + rows[..., 2:], rows[..., 1:-1], alpha=2) / 16


def _wide_blur(image: Tensor) -> Tensor:
    return F.interpolate(blur(F.avg_pool2d(image, 8)), scale_factor=8, mode="bilinear")


def _compress(values: Tensor, knee: float) -> Tensor:
    """Linear below the knee and a square root above, so any contrast is safe in bfloat16."""
    return values * (1 + (values / knee).square()).rsqrt().sqrt()


def _conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _conv(channels, channels)
        self.second = _conv(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


def _stage(channels: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(channels) for _ in range(blocks)))


class LEMANetModule(nn.Module):
    """Shallow features, an encoder-decoder with the attention unit inside, and reconstruction.

    It sees only differences of the image, divided by the noise level, and predicts the noise in
    those units. So it is exactly equivariant to gain and offset, and changes a pixel by no more
    than a multiple of its noise.
    """

    alignment = 4 * WINDOW
    largest_change = 24.0

    def __init__(self, channels: int = 1, attention: Attention = "local") -> None:
        super().__init__()
        self.settings: dict[str, Any] = {"channels": channels, "attention": attention}
        half, quarter, eighth = 48, 96, 128
        self.shallow = _conv(9 * channels + 2, half)
        self.encode_half = _stage(half, 2)
        self.to_quarter = nn.Conv2d(half, quarter, 2, stride=2, bias=False)
        self.encode_quarter = _stage(quarter, 1)
        self.to_eighth = nn.Conv2d(quarter, eighth, 2, stride=2, bias=False)
        self.middle = _stage(eighth, 2)
        self.from_eighth = _conv(eighth, 4 * quarter, 1)
        self.decode_quarter = _stage(quarter, 1)
        self.from_quarter = _conv(quarter, 4 * half, 1)
        self.decode_half = _stage(half, 2)
        self.reconstruct = _conv(half, 4 * channels)
        nn.init.zeros_(self.reconstruct.weight)
        self.attention = (
            None if attention == "none" else AttentionUnit(quarter, attention == "local")
        )

    def forward(self, noisy: Tensor, std: Tensor, correlation: Tensor) -> Tensor:
        """`correlation` is (batch, 2, 1, 1): of neighbours' noise, down and across."""
        unit = _wide_blur(std.square().mean(1, keepdim=True)).sqrt()
        coarse = _compress((noisy - _wide_blur(noisy)) / unit, 32)
        # On strong structure the coarse band has too few bits left for the noise.
        fine = _compress((noisy - blur(noisy)) / unit, 4)
        bands = [F.pixel_unshuffle(band, 2) for band in (0.5 * coarse, fine)]
        hint = (3 * correlation).expand(len(noisy), 2, *bands[0].shape[2:])
        inputs = torch.cat([*bands, F.avg_pool2d(std / unit, 2), hint], 1)

        half = self.encode_half(self.shallow(inputs.contiguous(memory_format=torch.channels_last)))
        quarter = self.encode_quarter(self.to_quarter(half))
        eighth = self.middle(self.to_eighth(quarter))
        quarter = _add_upsampled(quarter, self.from_eighth(eighth))
        if self.attention is not None:
            quarter = self.attention(quarter, F.avg_pool2d(coarse.mean(1, keepdim=True), 4))
        half = _add_upsampled(half, self.from_quarter(self.decode_quarter(quarter)))
        noise = F.pixel_shuffle(self.reconstruct(self.decode_half(half)).float(), 2)
        return noisy - unit * noise.clamp(-self.largest_change, self.largest_change)


def _add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """A pixel shuffle and a sum in one pass over channels-last memory."""
    batch, channels, rows, columns = fine.shape
    cells = coarse.permute(0, 2, 3, 1).reshape(batch, rows // 2, columns // 2, 2, 2 * channels)
    skip = fine.permute(0, 2, 3, 1).reshape(batch, rows // 2, 2, columns // 2, 2 * channels)
    total = skip + cells.transpose(2, 3)
    return total.reshape(batch, rows, columns, channels).permute(0, 3, 1, 2)
