"""LEMANet (Li and Lei, "Image denoising based on local expectation-maximization attention")."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from napari_denoise.networks.attention import WINDOW, AttentionUnit
from napari_denoise.networks.filters import blur, enlarge, from_cells, halve, to_cells

Attention = Literal["local", "global", "none"]


def _wide_cells(image: Tensor) -> Tensor:
    return blur(halve(halve(halve(image))))


def _compress(values: Tensor, knee: float) -> Tensor:
    """Linear below the knee and a square root above, so any contrast is safe in bfloat16."""
    return values * (values.square() / knee**2 + 1).rsqrt().sqrt()


def conv(inputs: int, outputs: int, size: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = conv(channels, channels)
        self.second = conv(channels, channels)
        # Each block starts as the identity, so that depth adds no noise.
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


def _stage(channels: int, blocks: int) -> nn.Sequential:
    return nn.Sequential(*(Residual(channels) for _ in range(blocks)))


def _add_upsampled(fine: Tensor, coarse: Tensor) -> Tensor:
    """A pixel shuffle and a sum in one pass over channels-last memory."""
    batch, channels, rows, columns = fine.shape
    cells = coarse.permute(0, 2, 3, 1).reshape(batch, rows // 2, columns // 2, 2, 2 * channels)
    skip = fine.permute(0, 2, 3, 1).reshape(batch, rows // 2, 2, columns // 2, 2 * channels)
    total = skip + cells.transpose(2, 3)
    return total.reshape(batch, rows, columns, channels).permute(0, 3, 1, 2)


class EncoderDecoder(nn.Module):
    """A residual U-Net with no biases, on features at half the image's resolution.

    Parameters
    ----------
    widths
        Channels at a half, a quarter and an eighth of the resolution.
    blocks
        Residual blocks in each of the five stages, on the way down and up again.
    """

    def __init__(self, widths: Sequence[int], blocks: Sequence[int]) -> None:
        super().__init__()
        half, quarter, eighth = widths
        self.encode_half = _stage(half, blocks[0])
        self.to_quarter = nn.Conv2d(half, quarter, 2, stride=2, bias=False)
        self.encode_quarter = _stage(quarter, blocks[1])
        self.to_eighth = nn.Conv2d(quarter, eighth, 2, stride=2, bias=False)
        self.middle = _stage(eighth, blocks[2])
        self.from_eighth = conv(eighth, 4 * quarter, 1)
        self.decode_quarter = _stage(quarter, blocks[3])
        self.from_quarter = conv(quarter, 4 * half, 1)
        self.decode_half = _stage(half, blocks[4])

    def transform(self, half: Tensor, attend: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        half = self.encode_half(half)
        quarter = self.encode_quarter(self.to_quarter(half))
        quarter = _add_upsampled(quarter, self.from_eighth(self.middle(self.to_eighth(quarter))))
        if attend:
            quarter = attend(quarter)
        return self.decode_half(
            _add_upsampled(half, self.from_quarter(self.decode_quarter(quarter)))
        )


class LEMANetModule(EncoderDecoder):
    """Shallow features, an encoder-decoder with the attention unit inside, and reconstruction.

    It sees only differences of the image, divided by the noise level, and predicts the noise in
    those units. So it is exactly equivariant to gain and offset, and changes a pixel by no more
    than a multiple of its noise.

    Parameters
    ----------
    gated
        Two gates on the output let a pixel stay exactly as it is, or take the level around it;
        and the unit of noise is the ground's, not that of bright objects. Models of format 1
        have neither, and cannot be told that the noise level is exact.
    """

    def __init__(
        self,
        channels: int = 1,
        attention: Attention = "local",
        widths: Sequence[int] = (48, 96, 128),
        blocks: Sequence[int] = (2, 1, 2, 1, 2),
        gated: bool = False,
    ) -> None:
        super().__init__(widths, blocks)
        self.settings: dict[str, Any] = {"channels": channels, "attention": attention}
        self.settings |= {"widths": list(widths), "blocks": list(blocks), "gated": gated}
        self.alignment = 8 if attention == "none" else 4 * WINDOW
        self.gated, self.hint_count = gated, 3 if gated else 2
        self.largest_change = 64.0 if gated else 24.0
        self.shallow = conv(9 * channels + self.hint_count, widths[0])
        self.reconstruct = conv(widths[0], (12 if gated else 4) * channels)
        nn.init.zeros_(self.reconstruct.weight)
        self.attention = None
        if attention != "none":
            self.attention = AttentionUnit(widths[1], attention == "local")

    def noise_unit(self, std: Tensor) -> Tensor:
        if self.gated:
            return enlarge(_wide_cells(std.log()).mean(1, keepdim=True), 8).exp_()
        return enlarge(_wide_cells(std.square()).mean(1, keepdim=True), 8).sqrt_()

    def bands(
        self, noisy: Tensor, std: Tensor, hints: Tensor, unit: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The inputs, and the image less its wide mean. Both are cells, in noise units."""
        coarse = to_cells((noisy - enlarge(_wide_cells(noisy), 8)) / unit)
        # On strong structure the coarse band has too few bits left for the noise.
        fine = _compress(to_cells((noisy - blur(noisy)) / unit), 4)
        told = (3 * hints[:, : self.hint_count]).expand(len(noisy), -1, *fine.shape[2:])
        inputs = torch.cat([0.5 * _compress(coarse, 32), fine, halve(std / unit), told], 1)
        if self.gated:
            inputs = inputs.clamp_(-256, 256)
        return inputs.contiguous(memory_format=torch.channels_last), coarse

    def noise(self, features: Tensor, coarse: Tensor) -> Tensor:
        """From the shallow features to the noise, in its own units."""

        def attend(quarter: Tensor) -> Tensor:
            assert self.attention is not None
            return self.attention(quarter, halve(_compress(coarse, 32).mean(1, keepdim=True)))

        features = self.transform(features, None if self.attention is None else attend)
        noise = self.reconstruct(features).contiguous().float()
        limit = self.largest_change
        if self.gated:
            noise, change, flatten = noise.chunk(3, 1)
            flattened = (flatten - 4).sigmoid() * coarse.clamp(-limit, limit)
            noise = torch.addcmul(flattened, change.sigmoid(), noise, value=2)
        return from_cells(noise.clamp(-limit, limit))

    def forward(self, noisy: Tensor, std: Tensor, hints: Tensor) -> Tensor:
        """Denoise (batch, channels, y, x), given the noise's std in each pixel.

        `hints` is (batch, 3, 1, 1): the correlation of neighbours' noise down and across, and 1
        if the noise is known to be white and Gaussian, at exactly that level.
        """
        unit = self.noise_unit(std)
        inputs, coarse = self.bands(noisy, std, hints, unit)
        return noisy - unit * self.noise(self.shallow(inputs), coarse)
