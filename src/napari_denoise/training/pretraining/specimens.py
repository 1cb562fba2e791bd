"""Clean clips from the corpus: single planes, z-stacks, movies and hyperstacks."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from napari_denoise.synthetic import motion
from napari_denoise.synthetic.draws import Draws, clip_mean, gaussian_blur
from napari_denoise.training.pretraining.corpus import Corpus


class Planes(NamedTuple):
    """Where each plane of a clip lies."""

    times: Tensor
    """Along the main axis, from 0."""
    beside: Tensor
    """Along a second axis, on which the main one lies at 0."""
    beside_count: int = 0
    """How many planes lie off the main axis. They are the last."""


class Clips(NamedTuple):
    """Each is (clips, planes, y, x), or broadcasts to that."""

    clean: Tensor
    events: Tensor
    """The part of `clean` that is transients in cells."""
    own_noise: Tensor


def _sections(draws: Draws, corpus: Corpus, items: Tensor, planes: Planes, size: int) -> Tensor:
    """Travel through a volume, or fade from one picture to another, along either axis."""
    count, is_volume = len(items), corpus.is_volume(items)
    slices = draws.log_uniform(count, 0.6, 5)
    slices = draws.either(0.7, draws.either(0.6, slices.round(), slices), 1)
    creep = draws.either(0.4, draws.log_uniform(count, 0.004, 0.3), 0)
    is_z_stack = is_volume & draws.chance(count, 0.72)
    main = draws.either(
        0.95, torch.where(is_z_stack, slices, torch.where(is_volume, creep, creep / 2)), 17
    )
    second = torch.where(
        is_volume, draws.log_uniform(count, 0.7, 6), draws.log_uniform(count, 0.05, 1.5)
    )
    second = draws.either(0.9, torch.where(is_z_stack, 2 * creep, second), 17)
    depth = draws.uniform(count, 100, 1000).round()
    depth = depth + main * planes.times[:, None, None] + second * planes.beside[:, None, None]
    both = corpus.crops(draws, items, torch.cat([depth.long(), depth.long() + 1], 1), size)
    above, below = both.chunk(2, 1)
    return above.lerp(below, depth % 1)


def _turned(draws: Draws, clips: Tensor, most_zoom: float) -> Tensor:
    """Enlarged, and half of them rotated too."""
    angle = draws.either(0.5, draws.uniform(len(clips), -0.8, 0.8), 0)
    return motion.rotated(clips, angle, draws.log_uniform(len(clips), 1.02, most_zoom))


def _layer(
    draws: Draws, corpus: Corpus, shares: Mapping[str, float], count: int, planes: Planes, size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Clips that peak near 1, the noise that they hold already, and which are volumes."""
    items = corpus.choose(draws, shares, count)
    if len(planes.times) > 1:
        clips = _sections(draws, corpus, items, planes, size)
    else:
        clips = corpus.crops(draws, items, draws.uniform(count, 0, 1000).long(), size)
    for rows, _ in draws.some(count, 0.2):
        clips[rows] = _turned(draws, clips[rows], 2.5).clamp(min=0)
    for rows, chosen in draws.some(count, 0.1):
        clips[rows] = gaussian_blur(clips[rows], draws.uniform(chosen, 0.4, 1.5))
    clips = clips - draws.uniform(count, 0, 1) * clips.amin((1, 2, 3), keepdim=True)
    peak = clips.amax((1, 2, 3), keepdim=True)
    peak = peak.lerp(clip_mean(clips), draws.uniform(count, 0, 0.3)) + 0.1
    clips = (clips / peak) ** draws.either(0.5, draws.log_uniform(count, 0.8, 2.2), 1)
    clips = draws.either(0.93, clips, (1.2 - clips).clamp(min=0))
    return clips, corpus.own_noise[items, None, None, None] / peak, corpus.is_volume(items)


def _add_particles(draws: Draws, clips: Clips, times: Tensor, share: float) -> None:
    for rows, count in draws.some(len(clips.clean), share):
        ground = clips.clean[rows]
        ground = ground.lerp(
            0.3 * clip_mean(ground),
            draws.either(0.55, draws.uniform(count, 0.6, 1.2).clamp(max=1), 0),
        )
        # A few are beads, which outshine their ground many thousand times.
        height = draws.either(
            0.88, draws.log_uniform(count, 0.15, 3), draws.log_uniform(count, 3, 3e4)
        )
        clips.clean[rows] = ground + height * motion.particles(
            draws, count, times, ground.shape[-1]
        )


def specimens(
    draws: Draws, corpus: Corpus, shares: Mapping[str, float], count: int, planes: Planes, size: int
) -> Clips:
    """Anything a scientist might image, with `shares` of the corpus's kinds."""
    times = planes.times
    clean, own_noise, is_volume = _layer(draws, corpus, shares, count, planes, size)
    clips = Clips(draws.either(0.988, clean, clip_mean(clean)), torch.zeros_like(clean), own_noise)
    clean = clips.clean
    if len(times) == 1:
        _add_particles(draws, clips, times, 0.13)
        return clips
    for rows, _ in draws.some(count, 0.13):
        series = (times + planes.beside * int(draws.rng.choice([0, 7]))) % len(times)
        clean[rows] = motion.with_changing_contrast(draws, clean[rows], series)
    for rows, _ in draws.some(count, 0.26):
        resting, transients = motion.active_cells(draws, clean[rows], times)
        peak = resting.amax((1, 2, 3), keepdim=True) * draws.log_uniform(len(rows), 1, 12)
        clean[rows], clips.events[rows] = (resting + transients) / peak, transients / peak
    for rows, chosen in draws.some(count, 0.5):
        # Most z-stacks are of fixed specimens, and most recordings of transients are registered.
        has_events = clips.events[rows].amax((1, 2, 3), keepdim=True) > 0
        is_still = (is_volume[rows] | has_events) & draws.chance(chosen, 0.8)
        moved = motion.moved(draws, clean[rows], times).clamp(min=0)
        clean[rows] = torch.where(is_still, clean[rows], moved)
        clips.events[rows] *= is_still
    for rows, chosen in draws.some(count, 0.15):
        other = motion.moved(draws, _layer(draws, corpus, shares, chosen, planes, size)[0], times)
        clean[rows] += draws.log_uniform(chosen, 0.1, 0.8) * other.clamp(min=0)
    _add_particles(draws, clips, times, 0.16)
    if extra := planes.beside_count:
        for rows, _ in draws.some(count, 0.3):
            beside = motion.moved(draws, clean[rows, -extra:], 2 * planes.beside[-extra:])
            clean[rows, -extra:] = beside.clamp(min=0)
    return clips._replace(clean=motion.with_changing_light(draws, clean, times))


def photographs(draws: Draws, corpus: Corpus, count: int, colours: int, size: int) -> Tensor:
    """(count, colours, y, x) from 0 to 1, with soft areas and regular patterns, which are rare."""
    items = corpus.choose(draws, {"photo" if colours == 1 else "colour": 1}, count)
    order = torch.arange(colours, device=draws.device)[:, None, None]
    if colours == 3:
        order = draws.either(
            0.8, order.expand(count, 3, 1, 1), draws.unit(count, 3, 1, 1).argsort(1)
        )
    photos = corpus.crops(draws, items, order, size)
    for rows, _ in draws.some(count, 0.3):
        photos[rows] = _turned(draws, photos[rows], 2)
    for rows, chosen in draws.some(count, 0.4):
        curved = photos[rows].clamp(0, 1) ** draws.log_uniform(chosen, 0.6, 1.6)
        photos[rows] = curved.lerp(clip_mean(curved), draws.uniform(chosen, -0.3, 0.3))
    for rows, _ in draws.some(count, 0.1):
        photos[rows] = _behind_bars(draws, photos[rows])
    for rows, chosen in draws.some(count, 0.06):
        photos[rows] *= 1 + draws.uniform(chosen, 0.08, 0.5) * _gratings(draws, chosen, size)
    return draws.either(0.85, photos, 1 - photos).clamp(0, 1)


def _waves(draws: Draws, bend: Tensor, period: Tensor, size: int) -> Tensor:
    """Two sine waves at right angles, displaced by about `bend` pixels: (count, 2, y, x)."""
    count, at = len(bend), torch.arange(size, device=draws.device)
    angle = draws.either(0.7, draws.uniform(count, 0, torch.pi), draws.uniform(count, -0.1, 0.1))
    angle = angle + torch.arange(2, device=draws.device)[:, None, None] * torch.pi / 2
    bends = bend * draws.field(draws.uniform(count, 10, 30), 2, size)
    along = at[:, None] * angle.sin() + at * angle.cos() + bends
    return torch.sin(2 * torch.pi * (along / period + draws.unit(count, 2, 1, 1)))


def _gratings(draws: Draws, count: int, size: int) -> Tensor:
    """Patches of bent stripes or lattice around zero, like sarcomeres, crystals or cloth."""
    waves = _waves(draws, draws.log_uniform(count, 0.3, 6), draws.log_uniform(count, 2.6, 14), size)
    patches = draws.log_uniform(count, 1, 20) * (
        draws.field(draws.uniform(count, 15, 30), 1, size) + 0.4
    )
    return (waves[:, :1] + draws.chance(count, 0.3) * waves[:, 1:]) * patches.clamp(0, 1)


def _behind_bars(draws: Draws, photos: Tensor) -> Tensor:
    """Each is partly covered by long, sharp-edged strips of another, with less contrast."""
    count, size = len(photos), photos.shape[-1]
    period = draws.log_uniform(count, 7, 150) * (0.4 * draws.normal(count, 2, 1, 1)).exp()
    waves = _waves(draws, draws.log_uniform(count, 0.01, 3), period, size)
    threshold = 0.9 * draws.unit(count, 2, 1, 1)
    pixels_inside = (waves - threshold) * period / (2 * torch.pi)
    bars = torch.sigmoid(pixels_inside / draws.log_uniform(count, 0.15, 0.7))
    covered = bars[:, :1].maximum(draws.chance(count, 0.5) * bars[:, 1:])
    other = photos.roll(1, 0).mT
    other = other.lerp(draws.uniform(count, 0, 1), draws.uniform(count, 0.3, 1))
    return photos.lerp(other, covered)
