"""Choosing how a network uses a stack's other planes, by trying on a few small pieces of it."""

from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from napari_denoise.contract import ChannelSample, Kernel, Reach, SequenceAxis
from napari_denoise.methods.neighbours.drift import drifts
from napari_denoise.methods.neighbours.fusion import Fusion
from napari_denoise.methods.neighbours.mixing import best_share, halfway
from napari_denoise.methods.neighbours.series import Series, covariance, may_be_series
from napari_denoise.networks.fusion import BESIDE, REACH
from napari_denoise.networks.inference import Runner
from napari_denoise.work import Step, Work

_RUNS, _RUN_PLANES, _RUN_SIDE = 4, 17, 128
_SLIGHT = 0.1
"""A share of the noise's variance. A second axis must remove more to be worth reading."""
_STILL = 1.25
"""Times the variance of a plain mean. If merging leaves no more, the planes show the same thing."""
_WORTH_MIXING = (0.4, 2 / 3)
"""Where the best share of fusion lies between these, it is mixed half and half with single planes.
That breaks even at 0.25 and 0.75, but the share is only an estimate, and mixing is slower."""
_WRITTEN = (32, 4)
"""Planes that a block writes along each axis, so that reading their context pays."""
_SERIES_LENGTHS, _SERIES_TILE = range(4, 161), 256
"""A series is read whole, so its length is bounded and its tiles are smaller."""


class _Axis(NamedTuple):
    """How merging along it does on `runs`, which are a few of (planes, colours, y, x)."""

    sequence: SequenceAxis
    runs: list[np.ndarray]
    fusion: Fusion
    variance_left: float
    """As a share of the noise's."""

    @property
    def is_still(self) -> bool:
        counts = [min(len(run), 2 * self.fusion.reach + 1) for run in self.runs]
        return bool(self.variance_left < _STILL * np.mean(np.divide(1, counts)))

    @property
    def is_useful(self) -> bool:
        return self.variance_left < 1 - _SLIGHT

    def reach(self, most: int, written: int) -> Reach:
        planes = min(most, self.fusion.reach, self.sequence.length - 1)
        return Reach(self.sequence.axis, planes, min(written, 4 * planes))


def _runs(sample: ChannelSample, axis: int, length: int, count: int) -> list[np.ndarray]:
    read = islice(sample.read_runs(axis, length), count)
    filled = [run[np.ptp(run, (1, 2, 3)) > 0] for run in read]  # an empty plane is no neighbour
    return [run for run in filled if len(run) > 1]


def _try_axis(sample: ChannelSample, sequence: SequenceAxis, fusion: Fusion) -> _Axis | None:
    """None if it has no planes to merge."""
    runs = [_centre(run, _RUN_SIDE) for run in _runs(sample, sequence.axis, _RUN_PLANES, _RUNS)]
    if not runs:
        return None
    # Slow drift shows only over the whole reach.
    for run in _runs(sample, sequence.axis, 2 * fusion.reach + 1, 1):
        fusion = replace(fusion, aligns=drifts(fusion.runner.tensor(run)))
    return _Axis(sequence, runs, fusion, float(np.mean([*map(fusion.variance_left, runs)])))


def _centre(run: np.ndarray, side: int) -> np.ndarray:
    top, left = (max(length - side, 0) // 2 for length in run.shape[2:])
    return run[..., top : top + side, left : left + side]


def _second_reach(axes: list[_Axis], main: _Axis) -> list[Reach]:
    others = [axis for axis in axes if axis is not main and axis.is_useful]
    return [axis.reach(BESIDE, _WRITTEN[1]) for axis in others[:1]]


def _described(kernel: Kernel, sample: ChannelSample, manner: str = "") -> Kernel:
    letters = {each.axis: each.letter for each in sample.sequences}
    used = {letters[reach.axis]: reach.planes for reach in kernel.reach}
    summary = "The planes are too unlike to help each other, so each was denoised on its own."
    if used:
        along = " and ".join(f"{count} along {letter}" for letter, count in used.items())
        summary = f"Used the planes on either side: up to {along}{manner}."
    return replace(kernel, record={**kernel.record, "neighbours": used, "summary": summary})


def _fused(
    single: Kernel, sample: ChannelSample, axes: list[_Axis], least_share: float
) -> Work[Kernel]:
    """Fusion along the first of the axes, single planes, or the mean of the two."""
    main, share = axes[0], 1.0
    if least_share < 1:
        middle = min(map(len, main.runs)) // 2
        wanted = slice(max(middle - 1, 0), middle + 2)
        share = yield from best_share(
            main.fusion.apply, single.apply, main.runs, wanted, sample.noise
        )
        # The estimate flatters fusion where planes share noise, as it misses a part of that.
        share -= sample.noise[0].shared_between_planes[0] / 2
    if max(share, least_share) <= _WORTH_MIXING[0]:
        return _described(single, sample)
    reach = main.reach(REACH, _WRITTEN[0]), *_second_reach(axes, main)
    kernel = replace(single, apply=main.fusion.apply, reach=reach)
    if share <= _WORTH_MIXING[1]:
        kernel = replace(kernel, apply=partial(halfway, single.apply, kernel.apply))
    return _described(kernel, sample, ", following their drift" if main.fusion.aligns else "")


def _as_series(
    rival: Kernel, sample: ChannelSample, axes: list[_Axis], runner: Runner
) -> Work[Kernel]:
    """Principal components along one of the axes if those do better, or else the rival."""
    for axis in axes:
        number, letter, length = axis.sequence
        is_possible = length in _SERIES_LENGTHS and not axis.fusion.aligns
        if not (is_possible and may_be_series(axis.runs, sample.noise[0])):
            continue
        whole = list(islice(sample.read_runs(number, length), 2))
        series = Series(runner, axis.fusion, covariance(whole))
        runs = [_centre(run, _RUN_SIDE // 2) for run in whole]
        share = yield from best_share(series.apply, rival.apply, runs, slice(None), sample.noise)
        if share > 0.5:
            reach = Reach(number, length - 1, length), *_second_reach(axes, axis)
            kernel = replace(rival, apply=series.apply, tile=_SERIES_TILE, reach=reach)
            kernel = replace(kernel, record={**kernel.record, "components": letter})
            return _described(kernel, sample, f", as principal components along {letter}")
    return rival


def fit_to_stack(
    single: Kernel,
    sample: ChannelSample,
    runner: Runner,
    merger: Runner,
    own_denoiser: bool,
    least_share: float,
) -> Work[Kernel]:
    """Fusion, single planes, their mean or principal components: whichever errs least.

    Parameters
    ----------
    single, runner
        The kernel for single planes, and its network.
    merger
        The fusion network.
    own_denoiser
        Whether that also denoises the planes that it has merged. If not, `runner` does.
    least_share
        Of fusion in the result, wherever it merges much. At 1, nothing else is tried.
    """
    limit = REACH if sample.neighbours == "auto" else sample.neighbours
    fusion, axes = Fusion(merger, None if own_denoiser else runner, limit), []
    for sequence in sample.sequences:
        if axis := _try_axis(sample, sequence, fusion):
            axes.append(axis)
        yield Step(0)
    if not axes:
        return _described(single, sample)
    axes.sort(key=lambda axis: axis.variance_left)
    least_share *= axes[0].is_useful
    # A still specimen needs no trial either, which would rest on the noise model, unless the
    # planes are alike only because they share their noise.
    is_still = axes[0].is_still and sample.noise[0].shared_between_planes[0] < _SLIGHT
    kernel = yield from _fused(single, sample, axes, 1 if is_still else least_share)
    if own_denoiser and sample.neighbours == "auto" and least_share < 1:
        kernel = yield from _as_series(kernel, sample, axes, runner)
    return kernel
