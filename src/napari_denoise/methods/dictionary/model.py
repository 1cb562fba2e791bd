"""Learn the dictionaries once from a channel's sample, then code every tile with them."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from napari_denoise.contract import ChannelSample, Kernel, slice_by_slice
from napari_denoise.methods.dictionary import BPFA, DictionaryMethod
from napari_denoise.methods.dictionary.bregman import DIRECTIONS, Bregman
from napari_denoise.methods.dictionary.learner import Learner
from napari_denoise.methods.dictionary.patches import SEED_PERIOD, PatchSpace
from napari_denoise.methods.dictionary.scales import halved, halved_power, with_coarse
from napari_denoise.methods.gaussian import Stabilised
from napari_denoise.noise.model import NoiseModel
from napari_denoise.noise.residual import restore_detail
from napari_denoise.padding import pad_to
from napari_denoise.work import Preview, Step, Work, hold_progress, map_steps, subtask

_IN_USE = 1e-3
"""An atom counts as in use if this share of the patches uses it."""


def _least_noise_std(noise: NoiseModel) -> float:
    """Real noise is never whitened exactly, and a learner would spend atoms on what is left.

    So it may infer little less than was measured, and correlated noise counts as a little more.
    """
    if noise.exact:
        return 0
    return 0.9 if noise.spectrum is None else 1.1


class ColourModel:
    """For each outer iteration, one dictionary for each direction."""

    def __init__(
        self, method: DictionaryMethod, sample: ChannelSample, crops: np.ndarray, power: np.ndarray
    ) -> None:
        self._method, self._sample = method, sample
        self._crops = pad_to(crops, method.patch + 1, mode="symmetric")
        self._given_std = float(np.sqrt(power.mean()))
        self.spaces = [
            PatchSpace(method.patch, power, axis, method.whiten)
            for axis in DIRECTIONS[method.domain]
        ]
        self.stages: list[list[Learner]] = []
        self._coarse = None
        if method.multiscale:
            # Gradients say little of low frequencies, which are all that is wanted here.
            changes = {"domain": "image", "multiscale": False, "iterations": 1}
            changes |= {"training_patches": method.training_patches // 4}
            self._coarse = ColourModel(
                method.model_copy(update=changes), sample, halved(crops), halved_power(power)
            )

    @property
    def noise_std(self) -> float:
        """As the first iteration found it, relative to the noise model."""
        return float(np.mean([learner.noise_std for learner in self.stages[0]]))

    def learn(self) -> Work[None]:
        if self._coarse:
            yield from map_steps(self._coarse.learn(), lambda step: Step(0))
        method, rng = self._method, np.random.default_rng(self._sample.seed)
        learners = [
            method.learner()(method, space.first_atoms(method.atoms), space.dimensions)
            for space in self.spaces
        ]
        for learner in learners:
            learner.least_noise_std = _least_noise_std(self._sample.noise[0])
        solver = Bregman(self._crops, method.domain, method.penalty)
        for iteration in range(method.iterations):
            if iteration:
                yield from hold_progress(
                    self._advance(solver, learners), iteration / method.iterations
                )
                learners = [copy(learner) for learner in learners]
            for learner, space, field in zip(learners, self.spaces, solver.fields, strict=True):
                learner.start(space.draw(rng, field, method.training_patches))
            self.stages.append(learners)
            for sweep in range(method.sweeps):
                fraction = (iteration + sweep / method.sweeps) / method.iterations
                errors = []
                for learner in learners:
                    errors.append((yield from hold_progress(learner.sweep(rng), fraction)))
                yield Step(fraction, losses={"patch error": float(np.mean(errors))})
                if self._sample.stop.is_set():
                    return

    def _advance(self, solver: Bregman, learners: list[Learner]) -> Work[None]:
        coded = []
        for space, learner, field in zip(self.spaces, learners, solver.fields, strict=True):
            coded.append((yield from space.rebuild(field, learner, self._sample.seed)))
        contrast = self._crops.std() / (self.noise_std * self._given_std)
        # G'G averages 4 for the two gradients, and 1 for the image.
        v1 = self._method.fidelity * len(coded) ** 2 * float(np.clip(contrast, 1, 20))
        for _ in range(self._method.bregman_steps):
            solver.step(coded, v1)

    def denoise(self, planes: np.ndarray) -> Work[np.ndarray]:
        """Each outer iteration but the last gives a preview."""
        method, (height, width) = self._method, planes.shape[1:]
        solver = Bregman(
            pad_to(planes, method.patch + 1, mode="symmetric"), method.domain, method.penalty
        )
        for done, learners in enumerate(self.stages):
            fraction = done / len(self.stages)
            if done:
                yield Preview(fraction, image=solver.image[:, :height, :width])
            yield from hold_progress(self._advance(solver, learners), fraction)
        result = solver.image[:, :height, :width]
        if self._coarse is None:
            return result
        coarse = yield from hold_progress(self._coarse.denoise(halved(planes)), 1)
        return with_coarse(result, coarse)

    def mosaic(self) -> np.ndarray:
        """The first iteration's atoms, most used first, each direction's beside the other's."""
        side, count = self._method.patch, self._method.atoms
        columns = int(np.ceil(np.sqrt(count)))
        panels = []
        for space, learner in zip(self.spaces, self.stages[0], strict=True):
            order = np.argsort(-learner.usage, kind="stable")
            atoms = space.pixels(learner.atoms)[order] * (learner.usage[order, None] >= _IN_USE)
            atoms /= np.abs(atoms).max(1, keepdims=True) + 1e-12
            cells = np.pad(atoms.reshape(-1, side, side), ((0, -count % columns), (0, 1), (0, 1)))
            panels.append(
                np.hstack(list(np.hstack(list(cells.reshape(-1, columns, side + 1, side + 1)))))
            )
        return np.hstack([np.pad(panel, ((0, 0), (0, side))) for panel in panels])[:, :-side]


def _denoise(models: list[ColourModel], power: np.ndarray, tiles: np.ndarray) -> Work[np.ndarray]:
    result = tiles.copy()
    for colour, model in enumerate(models):

        def in_place(step: Step, colour: int = colour) -> Step:
            if not isinstance(step, Preview):
                return step
            result[:, colour] = step.image
            return replace(step, image=restore_detail(result, tiles, power))

        work = map_steps(model.denoise(tiles[:, colour]), in_place)
        share = colour / len(models), (colour + 1) / len(models)
        result[:, colour] = yield from subtask(work, *share)
    return restore_detail(result, tiles, power)


def fit_dictionaries(method: DictionaryMethod, channel: Stabilised) -> Work[Kernel]:
    """Learn each colour's dictionaries. The record and the figure are of the first colour's."""
    models = [
        ColourModel(method, channel.sample, channel.crops[:, colour], power)
        for colour, power in enumerate(channel.power)
    ]
    for done, model in enumerate(models):
        yield from subtask(model.learn(), done / len(models), (done + 1) / len(models))
    first = models[0]
    in_use = [int((learner.usage >= _IN_USE).sum()) for learner in first.stages[0]]
    record: dict[str, Any] = {"atoms_in_use": in_use}
    summary = f"{' + '.join(map(str, in_use))} atoms in use"
    if isinstance(method, BPFA):
        record["noise_std"] = first.noise_std * channel.sample.scale
        summary += f"; inferred noise std {record['noise_std']:.4g}"
    # BPFA's own noise level stands where it finds more than the model says.
    power = channel.power * min(max(first.noise_std, 1), 3) ** 2
    kernel = Kernel(
        slice_by_slice(partial(_denoise, models, power)),
        margin=SEED_PERIOD,
        alignment=2 * SEED_PERIOD if method.multiscale else SEED_PERIOD,
        tile=640,
        batch_pixels=2**16,
        record=record | {"summary": summary + "."},
        figures={"atoms": first.mosaic()} if method.show_atoms else {},
    )
    return channel.wrap(kernel)
