"""LEMANet as a method."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field

from napari_denoise.contract import Apply, Block, ChannelSample, Denoiser, Kernel, slice_by_slice
from napari_denoise.noise.model import NoiseModel
from napari_denoise.weights import SHIPPED
from napari_denoise.work import Work, subtask

if TYPE_CHECKING:
    from napari_denoise.networks.files import Network
    from napari_denoise.networks.inference import Runner

STACK_WEIGHTS = SHIPPED / "auto-stacks.safetensors"
_STRONG = 64
"""Noise is strong if the image's range is less than so many times its standard deviation."""


class LEMANet(Denoiser):
    """An encoder-decoder with local expectation-maximisation attention (Li and Lei).

    It takes the noise model as a hint, and judges the kind and the correlation of the noise from
    the image itself. It is larger and slower than Auto's network. On a stack it is Auto, averaged
    over its views.
    """

    name = "lemanet"
    title = "LEMANet"
    citation = "Li and Lei 2020"
    can_use_neighbours = True

    weights: Literal["shipped"] | Path = Field(
        "shipped", description="'shipped', or the path of a model that you trained."
    )
    views: Literal[1, 2, 4, 8] = Field(
        8, description="Flipped copies to average. Each takes as long again; eight gain 0.1 dB."
    )

    def fit(self, sample: ChannelSample) -> Work[Kernel]:
        if isinstance(self.weights, Path):
            return _fit_model(sample, self.weights.expanduser(), self.views)
        return fit_network(sample, shipped_weights(len(sample.noise), large=True), self.views)


def shipped_weights(colours: int, large: bool = False) -> Path:
    """The network for single planes. Grey ones have a compact and a large one."""
    if colours == 3:
        return SHIPPED / "auto-colour.safetensors"
    return SHIPPED / ("lemanet-grey.safetensors" if large else "auto-grey.safetensors")


def auto_weights(sample: ChannelSample) -> tuple[Path, bool]:
    """Auto's network for single planes, and whether it is to be told that the noise is exact."""
    noise = sample.noise[0]
    # The network for plain noise trusts its level, which is hard to estimate for faint noise.
    is_strong = np.ptp(sample.crops, (1, 2, 3)).max() < _STRONG * noise.std(0)
    if len(sample.noise) == 1 and (noise.exact or (noise.is_plain and is_strong)):
        return SHIPPED / "auto-gaussian.safetensors", True
    return shipped_weights(len(sample.noise)), False


def fit_auto(sample: ChannelSample, views: int, fusion: Path = STACK_WEIGHTS) -> Work[Kernel]:
    """The default method, with the fusion network in that file."""
    path, exact = auto_weights(sample)
    return fit_network(as_exact(sample) if exact else sample, path, views, fusion)


def as_exact(sample: ChannelSample) -> ChannelSample:
    """The sample, with its noise declared to be known exactly."""
    noise = tuple(model.model_copy(update={"exact": True}) for model in sample.noise)
    return replace(sample, noise=noise)


def load_model(path: Path) -> tuple["Network", str, dict[str, Any]]:
    """A network for single planes or for stacks, its file's SHA-256, and its notes."""
    from napari_denoise.networks.files import read_notes
    from napari_denoise.networks.fusion import FusionModule
    from napari_denoise.networks.inference import load
    from napari_denoise.networks.lemanet import LEMANetModule

    return *load(path, LEMANetModule, FusionModule), read_notes(path)


def _fit_model(sample: ChannelSample, path: Path, views: int) -> Work[Kernel]:
    """A user's network, in the place of the one that it was trained from."""
    from napari_denoise.networks.fusion import FusionModule

    network, _, notes = load_model(path)
    if notes.get("unchanged"):  # training found nothing better than the default
        return fit_auto(sample, views)
    if isinstance(network, FusionModule):
        return fit_auto(sample, views, path)
    return fit_network(as_exact(sample) if notes.get("exact") else sample, path, views)


def suits_bfloat16(sample: ChannelSample) -> bool:
    """Where structure stands far above the noise, eight bits cannot hold both."""
    return bool(np.ptp(sample.crops, (2, 3)).mean() < 1000)


def fit_network(
    sample: ChannelSample, path: Path, views: int, fusion: Path = STACK_WEIGHTS
) -> Work[Kernel]:
    """The LEMANet in that file, behind the fusion network if neighbouring planes help."""
    from napari_denoise.methods.neighbours.choice import fit_to_stack
    from napari_denoise.networks.fusion import FusionModule
    from napari_denoise.networks.inference import Runner, load

    reduced = suits_bfloat16(sample)
    runner, digest = _runner(path, sample.noise, sample.device, reduced, views)
    kernel = Kernel(
        slice_by_slice(runner),
        margin=32,
        alignment=runner.network.alignment,
        tile=768,
        batch_pixels=runner.batch_pixels,
        record={"weights_sha256": digest},
    )
    if sample.neighbours and sample.sequences:
        network, digest = load(fusion, FusionModule)
        merger = Runner(network, sample.noise, sample.device, reduced, views)
        own_denoiser = path.parent == SHIPPED and len(sample.noise) == 1
        kernel = yield from fit_to_stack(
            kernel, sample, runner, merger, own_denoiser, _least_share(fusion)
        )
        if kernel.reach:
            kernel = replace(kernel, record={**kernel.record, "fusion_sha256": digest})
    apply = kernel.apply
    # A user's network may have learned a noise that the noise model does not describe.
    if path.parent == SHIPPED and fusion == STACK_WEIGHTS:
        apply = partial(_within_noise, apply, sample.noise)
    return replace(kernel, apply=_at_strength(apply, sample))


def _least_share(fusion: Path) -> float:
    """A user's fusion network won on held-out data, which is surer than an estimate.

    Unless it was trained under white noise, the noise model cannot judge it at all.
    """
    from napari_denoise.networks.files import read_notes

    if fusion == STACK_WEIGHTS:
        return 0
    return 0.5 if read_notes(fusion).get("mode") == "self-supervised" else 1


def _within_noise(apply: Apply, noise: tuple[NoiseModel, ...], block: Block) -> Work[np.ndarray]:
    """A network may take fine texture for noise. Where it removes far too much, that goes back."""
    from napari_denoise.noise.residual import restore_texture

    result = yield from apply(block)
    noisy = block.planes[block.wanted]
    for batch in Block(result).batches():
        for colour, model in enumerate(noise):
            restore_texture(result[batch][:, colour], noisy[batch][:, colour], model)
    return result


def _at_strength(apply: Apply, sample: ChannelSample) -> Apply:
    """The network judges the noise for itself, and would overrule a false level.

    So below 1, a part of what it removed goes back. Above 1, its result is smoothed again, for
    white noise that is declared exact and as strong as the excess.
    """
    if sample.strength == 1:
        return apply
    if sample.strength < 1:
        return partial(_weakened, apply, sample.strength)
    excess = sample.amplified((sample.strength**2 - 1) ** 0.5).noise
    noise = [model.model_copy(update={"spectrum": None, "exact": True}) for model in excess]
    smoother = _runner(shipped_weights(1), noise, sample.device, reduced=False, views=1)[0]
    return partial(_smoothed, apply, smoother)


def _weakened(apply: Apply, strength: float, block: Block) -> Work[np.ndarray]:
    noisy = block.planes[block.wanted]
    return noisy + strength * ((yield from apply(block)) - noisy)


def _smoothed(apply: Apply, smoother: "Runner", block: Block) -> Work[np.ndarray]:
    result = yield from subtask(apply(block), 0, 0.5)
    batches = list(Block(result).batches())
    for done, batch in enumerate(batches, len(batches)):
        shares = done / (2 * len(batches)), (done + 1) / (2 * len(batches))
        result[batch] = yield from subtask(smoother(result[batch]), *shares)
    return result


def _runner(
    path: Path, noise: Sequence[NoiseModel], device: str, reduced: bool, views: int
) -> tuple["Runner", str]:
    from napari_denoise.networks.inference import Runner, load
    from napari_denoise.networks.lemanet import LEMANetModule

    network, digest = load(path, LEMANetModule)
    return Runner(network, noise, device, reduced, views), digest
