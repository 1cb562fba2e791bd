"""Learn the dictionaries once from a channel's sample, then code every tile with them."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from napari_denoise.contract import Kernel
from napari_denoise.methods.dictionary import BPFA, DictionaryMethod
from napari_denoise.methods.dictionary.bregman import DIRECTIONS, Bregman
from napari_denoise.methods.dictionary.learner import Learner
from napari_denoise.methods.dictionary.patches import SEED_PERIOD, PatchSpace
from napari_denoise.methods.gaussian import Stabilised
from napari_denoise.methods.padding import at_least
from napari_denoise.noise.residual import within_noise
from napari_denoise.work import Step, Work, part, quietly, relayed

_IN_USE = 1e-3
"""An atom counts as in use if this share of the patches uses it."""


class ColourModel:
    """For each outer iteration, one dictionary for each direction."""

    def __init__(self, method: DictionaryMethod, channel: Stabilised, colour: int) -> None:
        self._method, self._calibration = method, channel.calibration
        self._sample = at_least(channel.sample[:, colour], method.patch + 1)
        self._given_std = float(np.sqrt(channel.power[colour].mean()))
        self.spaces = [
            PatchSpace(method.patch, channel.power[colour], axis, method.whiten)
            for axis in DIRECTIONS[method.domain]
        ]
        self.stages: list[list[Learner]] = []

    @property
    def noise_std(self) -> float:
        """As the first iteration found it, relative to the noise model."""
        return float(np.mean([learner.noise_std for learner in self.stages[0]]))

    def learn(self) -> Work[None]:
        method, rng = self._method, np.random.default_rng(self._calibration.seed)
        learners = [
            method.learner()(method, space.first_atoms(method.atoms), space.dimensions)
            for space in self.spaces
        ]
        solver = Bregman(self._sample, method.domain, method.penalty)
        for iteration in range(method.iterations):
            if iteration:
                yield from quietly(
                    self._advance(solver, learners, 1), iteration / method.iterations
                )
                learners = [copy(learner) for learner in learners]
            for learner, space, field in zip(learners, self.spaces, solver.fields, strict=True):
                learner.start(space.draw(rng, field, method.training_patches))
            self.stages.append(learners)
            for sweep in range(method.sweeps):
                fraction = (iteration + sweep / method.sweeps) / method.iterations
                errors = []
                for learner in learners:
                    errors.append((yield from quietly(learner.sweep(rng), fraction)))
                yield Step(fraction, losses={"patch error": float(np.mean(errors))})
                if self._calibration.stop.is_set():
                    return

    def _advance(self, solver: Bregman, learners: list[Learner], stride: int) -> Work[None]:
        coded = []
        for space, learner, field in zip(self.spaces, learners, solver.fields, strict=True):
            planes = []
            for plane in field:
                planes.append(
                    (yield from space.rebuild(plane, learner, self._calibration.seed, stride))
                )
            coded.append(np.array(planes))
        contrast = self._sample.std() / (self.noise_std * self._given_std)
        # G'G averages 4 for the two gradients, and 1 for the image.
        v1 = self._method.fidelity * len(coded) ** 2 * float(np.clip(contrast, 1, 20))
        for _ in range(self._method.bregman_steps):
            solver.step(coded, v1)

    def denoise(self, planes: np.ndarray, stride: int) -> Work[np.ndarray]:
        """Each outer iteration but the last gives a preview."""
        method, (height, width) = self._method, planes.shape[1:]
        solver = Bregman(at_least(planes, method.patch + 1), method.domain, method.penalty)
        for done, learners in enumerate(self.stages):
            fraction = done / len(self.stages)
            if done:
                yield Step(fraction, preview=solver.image[:, :height, :width])
            yield from quietly(self._advance(solver, learners, stride), fraction)
        return solver.image[:, :height, :width]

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


class DictionaryModel:
    def __init__(self, method: DictionaryMethod, channel: Stabilised) -> None:
        self._method, self._channel = method, channel
        self._colours = [ColourModel(method, channel, n) for n in range(len(channel.power))]
        self.record: dict[str, Any] = {}
        self.figures: dict[str, np.ndarray] = {}

    def learn(self, shown: np.ndarray) -> Work[np.ndarray]:
        count = len(self._colours)
        for done, model in enumerate(self._colours):
            yield from part(model.learn(), done / count, (done + 1) / count)
        self._report(self._colours[0])
        # A quick look, from a few of the patches.
        return (yield from quietly(self.run(shown, stride=self._method.patch - 2), 1))

    def _report(self, model: ColourModel) -> None:
        in_use = [int((learner.usage >= _IN_USE).sum()) for learner in model.stages[0]]
        summary = f"{' + '.join(map(str, in_use))} atoms in use"
        self.record["atoms_in_use"] = in_use
        if isinstance(self._method, BPFA):
            self.record["noise_std"] = model.noise_std * self._channel.calibration.scale
            summary += f"; inferred noise std {self.record['noise_std']:.4g}"
        self.record["summary"] = summary + "."
        if self._method.show_atoms:
            self.figures["atoms"] = model.mosaic()

    def run(self, tiles: np.ndarray, stride: int = 1) -> Work[np.ndarray]:
        result, count = tiles.copy(), len(self._colours)
        # BPFA's own noise level stands where it finds more than the model says.
        power = self._channel.power * min(max(self._colours[0].noise_std, 1), 3) ** 2
        for colour, model in enumerate(self._colours):

            def in_place(step: Step, colour: int = colour) -> Step:
                if step.preview is None:
                    return step
                result[:, colour] = step.preview
                return replace(step, preview=within_noise(result, tiles, power))

            work = relayed(model.denoise(tiles[:, colour], stride), in_place)
            result[:, colour] = yield from part(work, colour / count, (colour + 1) / count)
        return within_noise(result, tiles, power)


def dictionary_kernel(method: DictionaryMethod, channel: Stabilised) -> Kernel:
    model = DictionaryModel(method, channel)
    return Kernel(
        model.run,
        margin=SEED_PERIOD,
        alignment=SEED_PERIOD,
        tile=640,
        batch_pixels=2**16,
        record=model.record,
        learn=model.learn,
        learning_pixels=method.training_patches * method.sweeps // 4,
        figures=model.figures,
    )
