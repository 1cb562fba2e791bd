"""The mixes of images and noise that the shipped networks learn from."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_denoise.networks.ffdnet import STRONGEST
from napari_denoise.networks.filters import local_intensity
from napari_denoise.networks.fusion import BESIDE, GROUPS, REACH
from napari_denoise.synthetic import camera, corruption
from napari_denoise.synthetic.draws import Draws, clip_mean, gaussian_blur
from napari_denoise.training.pretraining import hints
from napari_denoise.training.pretraining.corpus import Corpus
from napari_denoise.training.pretraining.specimens import Planes, photographs, specimens

ANY_SPECIMEN = {
    "micrograph": 34,
    "scene": 19,
    "photo": 25,
    "volume": 9,
    "real volume": 4,
    "scan": 5,
    "real scan": 5,
}
_STACKED = {
    "micrograph": 30,
    "scene": 9,
    "photo": 13,
    "volume": 26,
    "real volume": 7,
    "scan": 2,
    "real scan": 12,
}
_MEDICAL = {"real scan": 60, "scan": 25, "volume": 8, "photo": 7}
_LAYERED = {"scan": 45, "photo": 15, "micrograph": 25, "real scan": 15}
_DETECTORS: dict[corruption.Source, tuple[float, float, Mapping[str, float] | None]] = {
    corruption.photons: (0.5, 0.22, None),
    corruption.additive: (0.24, 0.25, None),
    camera.one_camera_channel: (0.08, 0, None),
    corruption.tomographic: (0.06, 0, _MEDICAL),
    corruption.rician: (0.04, 0.25, _MEDICAL),
    corruption.log_speckle: (0.045, 0.15, _LAYERED),
    corruption.sparse_photons: (0.02, 0, None),
    corruption.speckle: (0.015, 0.4, None),
}
"""Each source's share of the clips; the share of those to correlate; what it usually images."""

_EVENT_WEIGHT = 30
"""How much more the bias counts at the rise of a transient than the error elsewhere."""
TARGETS = 16
"""Planes of a clip that become examples. Every other has planes beside it, on a second axis."""


class Examples(NamedTuple):
    """Each field's first axis counts the examples."""

    inputs: tuple[Tensor, ...]
    target: Tensor
    variance: Tensor
    """Of the noise in each pixel."""
    events: Tensor | None = None
    """The weight of each pixel's bias. With it, examples are pairs that differ in noise alone."""

    def rows(self, which: slice) -> "Examples":
        events = None if self.events is None else self.events[which]
        inputs = tuple(each[which] for each in self.inputs)
        return Examples(inputs, self.target[which], self.variance[which], events)


Task = Callable[[Draws, Corpus, int, int, int], Examples]
"""Gives `TARGETS` times that many examples, of that size and number of colours."""


def _joined(parts: list[Examples]) -> Examples:
    """In a new order, which mixes the parts evenly."""
    inputs = [torch.cat(each) for each in zip(*(part.inputs for part in parts), strict=True)]
    target, variance = torch.cat([p.target for p in parts]), torch.cat([p.variance for p in parts])
    order = (0.618034 * torch.arange(len(target), device=target.device) % 1).argsort()
    return Examples(tuple(each[order] for each in inputs), target[order], variance[order])


def exposures(
    draws: Draws, corpus: Corpus, count: int, planes: Planes, size: int, repeats: int = 1
) -> tuple[Tensor, Tensor, Tensor]:
    """Noisy clips, their targets and their events, with the planes `repeats` times over."""
    parts = []
    counts = draws.rng.multinomial(count, [share for share, _, _ in _DETECTORS.values()])
    for (source, (_, correlated, usual)), own in zip(_DETECTORS.items(), counts, strict=True):
        if own:
            shares = usual or (_STACKED if len(planes.times) > 1 else ANY_SPECIMEN)
            clips = specimens(draws, corpus, shares, int(own), planes, size)
            target, noise = source(draws, clips.clean.repeat(1, repeats, 1, 1))
            target = target.clone()
            # What noise the specimen holds would be taught as detail, unless far more covers it.
            lacking = (2 * clips.own_noise) ** 2 - clip_mean(noise**2)
            noise = noise + lacking.clamp(min=0).sqrt() * draws.normal(*noise.shape)
            corruption.correlate(draws, target, noise, correlated)
            parts.append((target, noise, clips.events))
    target, noise, events = (torch.cat(each) for each in zip(*parts, strict=True))
    std = hints.Curves(target, noise).std(target)
    if len(planes.times) > 1:
        corruption.share_between_planes(draws, noise)
    corruption.make_uneven(draws, noise)
    noisy = target + noise
    corruption.clip(draws, target, noisy, std)
    corruption.quantise(draws, noisy, std)
    for rows, chosen in draws.some(count, 0.04):
        step = clip_mean(std[rows].log()).exp() * draws.log_uniform(chosen, 0.3, 3)
        noisy[rows] = camera.compressed(draws, noisy[rows], step)
    return noisy, target, events


def _intensity(images: Tensor) -> Tensor:
    return F.interpolate(local_intensity(images), scale_factor=2)


def _blind(draws: Draws, noisy: Tensor, target: Tensor, wanted: Tensor | slice) -> Examples:
    """The `wanted` planes of each clip, with an estimate of their noise."""
    curves = hints.Curves(target, noisy - target)
    noisy, target = noisy[:, wanted], target[:, wanted]
    true_std = curves.std(target)
    correlation = hints.correlation(noisy - target, true_std)
    std = hints.misjudged_std(draws, curves.std(_intensity(noisy)), correlation, target)
    told = torch.cat([hints.misjudged_correlation(draws, correlation), 0 * correlation[:, :1]], 1)
    return Examples((noisy, std, told), target, true_std**2)


def one_plane(draws: Draws) -> Planes:
    origin = torch.zeros(1, dtype=torch.long, device=draws.device)
    return Planes(origin, origin)


def _known(draws: Draws, clean: Tensor) -> Examples:
    """White Gaussian noise of a level that is told exactly. A few of the maps are uneven."""
    count = len(clean)
    _, noise = corruption.known_gaussian(draws, clean)
    shade = (_intensity(clean.mean(1, keepdim=True)) + draws.log_uniform(count, 0.02, 1)).sqrt()
    shade = draws.either(0.07, shade, 1)
    std = (clip_mean(noise**2).sqrt() * shade).expand(clean.shape)
    told = torch.zeros(count, 3, 1, 1, device=draws.device)
    told[:, 2] = 1
    return Examples((clean + shade * noise, std, told), clean, std**2)


def colour(draws: Draws, corpus: Corpus, count: int, size: int) -> Examples:
    """Photographs and stained sections through a camera, and three unrelated channels."""
    clean = photographs(draws, corpus, count, 3, size)
    for rows, chosen in draws.some(count, 0.2):
        dyes = specimens(draws, corpus, ANY_SPECIMEN, 3 * chosen, one_plane(draws), size).clean
        dyes = dyes.clamp(0, 1).reshape(chosen, 3, size, size)
        absorbed = (0.05 + 1.15 * draws.unit(chosen, 3, 2)) @ dyes[:, :2].flatten(2)
        clean[rows] = draws.either(0.55, 0.95 * torch.exp(-absorbed).reshape(dyes.shape), dyes)
    target, noise = camera.colour_camera(draws, clean)
    for rows, _ in draws.some(count, 0.12):
        target[rows], noise[rows] = corruption.additive(draws, clean[rows])
    noisy = target + noise
    for rows, chosen in draws.some(count, 0.1):
        pair = exposures(draws, corpus, 3 * chosen, one_plane(draws), size)[:2]
        level = clip_mean((pair[0] - pair[1]).abs()) * draws.log_normal(3 * chosen, 0.4)
        noisy[rows], target[rows] = ((each / level).reshape(chosen, 3, size, size) for each in pair)
    grey = _blind(
        draws, noisy.reshape(-1, 1, size, size), target.reshape(-1, 1, size, size), slice(None)
    )
    std = grey.inputs[1].reshape(noisy.shape) * draws.log_normal(count, 0.2)
    told = grey.inputs[2].unflatten(0, (count, 3)).mean(1)
    return Examples((noisy, std, told), target, grey.variance.reshape(noisy.shape))


def _with_steep_edges(draws: Draws, examples: Examples) -> Examples:
    """Some get edges far above their noise, as between air, tissue and bone in CT."""
    (noisy, std, _), target, size = examples.inputs, examples.target, examples.target.shape[-1]
    for rows, count in draws.some(len(noisy), 0.05):
        field = draws.field(draws.log_uniform(count, 6, 30), 1, size) + draws.uniform(count, -1, 1)
        edge = gaussian_blur((field > 0).float(), draws.log_uniform(count, 0.1, 1.2))
        edge = edge * clip_mean(std[rows].log()).exp() * draws.log_uniform(count, 15, 200)
        noisy[rows] += edge
        target[rows] += edge
    return examples


def _planes(known: float) -> Task:
    """Single planes, that share of them with white noise of a known level."""

    def task(draws: Draws, corpus: Corpus, count: int, size: int, colours: int) -> Examples:
        parts, total = [], TARGETS * count
        if told := round(known * total):
            clean = photographs(draws, corpus, told, colours, size)
            for rows, chosen in draws.some(told, 0.25 * (1 - known)):
                others = specimens(
                    draws, corpus, ANY_SPECIMEN, chosen, one_plane(draws), size
                ).clean
                clean[rows] = others.clamp(0, 3).expand(-1, colours, -1, -1)
            parts.append(_known(draws, clean))
        if total > told and colours == 3:
            parts.append(colour(draws, corpus, total - told, size))
        elif total > told:
            noisy, target, _ = exposures(draws, corpus, total - told, one_plane(draws), size)
            parts.append(_blind(draws, noisy, target, slice(None)))
        return _with_steep_edges(draws, _joined(parts))

    return task


def _as_white(draws: Draws, corpus: Corpus, count: int, size: int, colours: int) -> Examples:
    """For FFDNet, which is told of any noise as white noise, on a scale of 0 to 1.

    From white noise alone it learns to overrule that level, and leaves correlated noise in.
    """
    total = TARGETS * count
    real = total // 8 if colours == 1 else 0
    parts = [_known(draws, photographs(draws, corpus, total - real, colours, size))]
    if real:
        noisy, target, _ = exposures(draws, corpus, real, one_plane(draws), size)
        (noisy, std, told), target, variance, _ = _blind(draws, noisy, target, slice(None))
        std = std * hints.equivalent_white_std((noisy - target) * variance.rsqrt())
        low, high = target.amin((1, 2, 3), keepdim=True), target.amax((1, 2, 3), keepdim=True)
        span = (high - low) * draws.log_uniform(real, 1, 2)
        span = span.maximum(std.amax((1, 2, 3), keepdim=True) / STRONGEST)
        low = low - draws.uniform(real, 0, 1) * (span - high + low)
        # Training in bfloat16 cannot see noise that is much fainter than this.
        variance = (variance / span**2).clamp(min=(4 / 255) ** 2)
        inputs = (noisy - low) / span, std / span, told
        parts.append(Examples(inputs, (target - low) / span, variance))
    return _joined(parts)


def _stack_planes(draws: Draws) -> tuple[Planes, Tensor]:
    """A clip in which the targets have most of their reach, and those targets' times."""
    length = 2 * REACH + TARGETS // 2
    targets = torch.arange(TARGETS, device=draws.device) + (length - TARGETS) // 2
    sides = torch.arange(-BESIDE, BESIDE + 1, device=draws.device)
    sides = torch.cat([sides[:BESIDE], sides[BESIDE + 1 :]])
    main = torch.arange(length, device=draws.device)
    times = torch.cat([main, targets[::2].repeat_interleave(len(sides))])
    beside = sides.repeat(TARGETS // 2)
    return Planes(times, torch.cat([0 * main, beside]), len(beside)), targets


def _membership(draws: Draws, planes: Planes, time: Tensor, count: int) -> Tensor:
    """Which planes are in each group around a target: (clips, groups, planes).

    Stacks begin and end anywhere, and users limit the reach.
    """
    along, beside = planes.times - time, planes.beside

    def extent(usual: int, cut: float) -> tuple[Tensor, Tensor]:
        limit = draws.either(0.15, draws.log_uniform(count, 1, usual + 1), usual).floor()
        is_short = draws.chance(count, 0.2)
        ends = []
        for _ in range(2):
            end = torch.where(
                is_short, draws.uniform(count, 0, 4), draws.log_uniform(count, 1, usual + 2) - 0.6
            )
            ends.append(torch.where(is_short | draws.chance(count, cut), end, usual).minimum(limit))
        return ends[0][:, 0], ends[1][:, 0]

    before, after = extent(REACH, 0.4)
    below, above = extent(BESIDE, 0.15)
    exists = (along >= -before) & (along <= after) & (beside >= -below) & (beside <= above)
    groups = [(along >= first) & (along <= last) & (beside == side) for side, first, last in GROUPS]
    return (torch.stack(groups) & exists).float()


def _stacks(draws: Draws, corpus: Corpus, count: int, size: int, colours: int) -> Examples:
    """Planes with their neighbours. Each clip is exposed twice, which shows a result's bias."""
    (planes, targets), clips = _stack_planes(draws), max(count // 2, 1)
    # Clips come sorted by their kind of noise, and every batch should have all kinds.
    order = draws.unit(clips).argsort()
    exposed = exposures(draws, corpus, clips, planes, size, repeats=2)
    noisy, target, events = (each[order] for each in exposed)
    blind = _blind(draws, noisy, target, torch.cat([targets, targets + len(planes.times)]))
    both = noisy.reshape(clips, 2, len(planes.times), size**2)
    # The planes in which something rises, and those just before.
    change = torch.maximum(*(events[:, targets + n] - events[:, targets + n - 1] for n in (0, 1)))
    change = change.clamp(min=0)
    batches = []
    for number, time in enumerate(targets):
        members = _membership(draws, planes, time, clips)
        counts = members.sum(2)
        means = (members / counts.clamp(min=1)[..., None])[:, None] @ both
        own, std, clean, variance = (
            each[:, number::TARGETS].reshape(2 * clips, 1, size, size)
            for each in (*blind.inputs[:2], blind.target, blind.variance)
        )
        told = blind.inputs[2].repeat_interleave(2, 0)
        # A change of a third of the noise from one plane to the next is a whole event.
        weight = (9 * change[:, number, None] ** 2 / variance[::2]).clamp(max=1) * _EVENT_WEIGHT
        means = means.reshape(2 * clips, -1, size, size)
        inputs: tuple[Tensor, ...] = own, std, told, means, counts.repeat_interleave(2, 0)
        batches.append(Examples(inputs, clean, variance, weight.repeat_interleave(2, 0)))
    inputs = tuple(torch.cat(each) for each in zip(*(b.inputs for b in batches), strict=True))
    fields = (torch.cat(each) for each in zip(*(b[1:] for b in batches), strict=True))
    return Examples(inputs, *fields)


TASKS: dict[str, Task] = {
    "gaussian": _planes(known=1),
    "mixed": _planes(known=0.75),
    "blind": _planes(known=0.15),
    "as-white": _as_white,
    "stacks": _stacks,
}
