"""What changes from plane to plane: movement, brightness, transients and particles.

A batch is (clips, planes, y, x). `times` numbers each plane along the main axis, from 0; planes
beside that axis, as in a hyperstack, repeat a time.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from napari_denoise.synthetic.draws import Draws, clip_mean, gaussian_blur

_PIXELS_A_CELL = 320
_PIXELS_A_PARTICLE = 64
_MODES = 4


def _combine(courses: Tensor, maps: Tensor) -> Tensor:
    """The sum of (clips, maps, y, x), weighted for each plane by (clips, planes, maps)."""
    return (courses @ maps.flatten(2)).unflatten(2, maps.shape[2:])


def _courses(draws: Draws, count: int, times: Tensor, modes: int) -> Tensor:
    """Time courses of about unit size, from slow to unrelated: (clips, planes, modes)."""
    pace = draws.log_uniform(count, 0.02, 5) * (0.5 * draws.normal(count, 1, modes, 3)).exp()
    phase = 2 * torch.pi * draws.unit(count, 1, modes, 3)
    return 0.8 * torch.sin(pace * times[:, None, None] + phase).sum(3)


def resampled(clips: Tensor, shift: Tensor | float, zoom: Tensor | float = 1) -> Tensor:
    """Enlarged by `zoom`, and moved by (clips, planes, 2, y, x) pixels."""
    size = clips.shape[-1]
    at = torch.arange(size, device=clips.device) - (size - 1) / 2
    grid = torch.stack(torch.meshgrid(at, at, indexing="xy"))[None] / zoom
    grid = (grid[:, None] + shift).expand(*clips.shape[:2], 2, size, size) * (2 / size)
    moved = F.grid_sample(
        clips.flatten(0, 1)[:, None],
        grid.flatten(0, 1).movedim(1, 3),
        "bicubic",
        "reflection",
        False,
    )
    return moved.reshape(clips.shape)


def rotated(clips: Tensor, angle: Tensor, zoom: Tensor) -> Tensor:
    """About the centre, and enlarged by `zoom`."""
    at = torch.arange(clips.shape[-1], device=clips.device) - (clips.shape[-1] - 1) / 2
    places = torch.complex(*torch.meshgrid(at, at, indexing="xy"))
    shift = places * (torch.exp(1j * angle) - 1) / zoom
    return resampled(clips, torch.stack([shift.real, shift.imag], 2), zoom)


def moved(draws: Draws, clips: Tensor, times: Tensor) -> Tensor:
    """Under drift, jitter and a deformation that changes."""
    count, _, size, _ = clips.shape
    drift = draws.either(0.45, draws.log_uniform(count, 0.01, 2.5), 0) * draws.normal(
        count, 1, 2, 1
    )
    jitter = draws.either(0.3, draws.log_uniform(count, 0.08, 2.5), 0)
    shift = drift * (times - times.float().mean())[:, None, None]
    shift = shift + jitter * _courses(draws, count, 20 * times, 2)[..., None]
    fields = draws.field(draws.log_uniform(count, 5, 50), 2 * _MODES, size)
    fields = fields * draws.either(0.6, draws.log_uniform(count, 0.15, 3), 0)
    warp = _combine(_courses(draws, count, times, _MODES), fields.reshape(count, _MODES, 2, -1))
    return resampled(clips, shift[..., None] + warp.unflatten(3, (size, size)))


def with_changing_contrast(draws: Draws, clips: Tensor, times: Tensor) -> Tensor:
    """Regions brighten and dim in a few patterns, as in diffusion or perfusion series."""
    count, _, size, _ = clips.shape
    anatomy = gaussian_blur(clips.mean(1, keepdim=True), draws.uniform(count, 0.3, 1.5))
    anatomy = anatomy / (anatomy.amax((2, 3), keepdim=True) + 1e-6)
    tissues = torch.cos(
        6 * (anatomy * draws.unit(count, 2 * _MODES, 1, 1)) + draws.normal(count, 2 * _MODES, 1, 1)
    )
    fields = draws.field(draws.log_uniform(count, 0.8, 12), 2 * _MODES, size)
    maps = tissues * torch.where(draws.unit(count, 2 * _MODES, 1, 1) < 0.7, fields, 1)
    strength = draws.log_uniform(count, 0.03, 0.3) * draws.unit(count, 2 * _MODES, 1, 1)
    hurry = torch.where(
        draws.chance(count, 0.5)[..., 0],
        _courses(draws, count, 50 * times, 2 * _MODES),
        _courses(draws, count, times, 2 * _MODES),
    )
    # A few volumes are unlike all others, as those with no diffusion weighting are.
    is_odd = (draws.unit(count, len(times), 1, 1) < 0.06)[:, times] & draws.chance(count, 0.4)
    return clips * (_combine(hurry, strength * maps) + is_odd * (0.6 + 0.5 * tissues[:, :1])).exp()


def with_changing_light(draws: Draws, clips: Tensor, times: Tensor) -> Tensor:
    """Under bleaching or absorption, and flicker."""
    count = len(clips)
    fading = (
        draws.either(0.3, draws.log_uniform(count, 0.001, 0.04), 0)
        * draws.normal(count, 1, 1, 1).sign()
    )
    flicker = draws.either(0.25, draws.log_uniform(count, 0.005, 0.2), 0)
    change = fading * (times - times.float().mean())[:, None, None]
    return clips * (change + flicker * _courses(draws, count, 20 * times, 1)[..., None]).exp()


def active_cells(draws: Draws, clips: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
    """The clips with cells at rest in them, and the transients that those cells add."""
    count, planes, size, _ = clips.shape
    most = 1 + size**2 // _PIXELS_A_CELL
    at = torch.arange(size, device=draws.device)

    def each(spread: float) -> Tensor:
        return (spread * draws.normal(count, most, 1, 1)).exp()

    down = (at[:, None] - size * draws.unit(count, most, 1, 1)) * each(0.12)
    across = (at - size * draws.unit(count, most, 1, 1)) * each(0.12)
    radius = draws.log_uniform(count, 2, 9) * each(0.15)
    outline = draws.either(0.6, draws.uniform(count, 0, 0.2), 0) * draws.field(
        radius[:, :1], 1, size
    )
    distance = torch.hypot(down, across) / radius + outline
    softness = draws.log_uniform(count, 0.02, 0.3)
    nucleus = draws.either(0.4, draws.uniform(count, 0.2, 0.8), 0)
    cells = torch.sigmoid((1 - distance) / softness)
    cells = cells * (1 - nucleus * torch.sigmoid((0.55 - distance) / softness))
    cells = cells * (draws.unit(count, most, 1, 1) < draws.log_uniform(count, 0.15, 1))
    ground = clip_mean(clips)
    ground = (clips + draws.either(0.5, draws.uniform(count, 0.3, 1), 0) * (ground - clips)) + 0.02
    resting = cells * each(0.3) * clip_mean(ground) * draws.log_uniform(count, 0.3, 5)

    # Spikes begin before the clip does, so that it may start in the midst of a transient.
    lag = times[:, None] + 20 - torch.arange(planes + 20, device=draws.device)
    rise = draws.either(0.25, draws.log_uniform(count, 0.4, 3), 0.01)[:, 0]
    decay = draws.log_uniform(count, 0.7, 25)[:, 0]
    response = (lag >= 0) * torch.exp(-lag.abs() / decay) * (1 - torch.exp(-(lag.abs() + 1) / rise))
    rate = draws.log_uniform(count, 0.012, 0.07)[:, 0]
    spikes = (draws.unit(count, planes + 20, most) < rate) * (
        0.6 * draws.normal(count, planes + 20, most)
    ).exp()
    traces = response @ spikes * draws.log_uniform(count, 0.25, 2)[:, 0]
    shown = draws.either(0.85, torch.ones_like(nucleus), 0)
    return ground + shown * resting.sum(1, keepdim=True), _combine(traces, resting)


def particles(draws: Draws, count: int, times: Tensor, size: int) -> Tensor:
    """Spots of height near 1 that rest, diffuse, travel or blink. Some are a single pixel."""
    most = size**2 // _PIXELS_A_PARTICLE
    shape = (count, 1, most, 2)
    speed = draws.either(0.55, draws.log_uniform(count, 0.2, 5), 0)
    heading = F.normalize(
        draws.normal(*shape) + draws.either(0.3, 9 * draws.normal(count, 1, 1, 2), 0), dim=3
    )
    walk = draws.normal(count, len(times), most, 2).cumsum(1)[:, times]
    travel = speed * heading * (0.25 * draws.normal(*shape[:3], 1)).exp() * times[:, None, None]
    travel = travel + draws.either(0.5, draws.log_uniform(count, 0.1, 2.5), 0) * walk
    is_mobile = draws.unit(*shape[:3], 1) < draws.uniform(count, 0.4, 2)
    places = (size * draws.unit(*shape) + is_mobile * travel) % size
    width = draws.either(0.25, draws.uniform(count, 0.3, 0.7), draws.log_uniform(count, 0.7, 2.4))
    is_pixel = draws.chance(count, 0.1)
    places, width = torch.where(is_pixel, places.round(), places), torch.where(is_pixel, 0.2, width)
    at = torch.arange(size, device=draws.device)
    down, across = (
        torch.exp(-0.5 * ((at - each[..., None]) / width) ** 2) for each in places.unbind(3)
    )
    height = (draws.uniform(count, 0, 0.6) * draws.normal(*shape[:3], 1)).exp()
    height = height * (draws.unit(*shape[:3], 1) < draws.log_uniform(count, 0.02, 1.3))
    phase = draws.log_uniform(count, 0.05, 3) * times[:, None, None] + 7 * draws.unit(*shape[:3], 1)
    is_on = phase.sin() > draws.either(0.25, draws.uniform(count, -0.7, 0.9), -2)
    return (down * height * is_on).mT @ across
