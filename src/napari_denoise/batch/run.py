"""Many files with one recipe. A bad one is reported, and the rest go on."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from napari_denoise.batch.report import Outcome
from napari_denoise.batch.sources import Source, axes_of, find_sources, fingerprint
from napari_denoise.batch.streaming import stream
from napari_denoise.engine.job import Job
from napari_denoise.engine.pipeline import Cluster
from napari_denoise.errors import DenoiseError
from napari_denoise.io.files import image_stem, image_suffix, read_images
from napari_denoise.io.image import Image
from napari_denoise.io.overwriting import Inputs, refuse_existing
from napari_denoise.io.saving import save_image
from napari_denoise.recipe import Recipe
from napari_denoise.work import Step, Work, part, relayed


def _labelled(path: Path, label: str, suffix: str | None = None) -> Path:
    return path.with_name(f"{image_stem(path)}_{label}{suffix or image_suffix(path)}")


def _noted(name: str, step: Step) -> Step:
    return Step(step.fraction, note=name)


@dataclass
class Batch:
    recipe: Recipe
    output: Path
    """A file, or a folder."""
    suffix: str | None = None
    """The format within a folder. By default, the one nearest to each input's."""
    overwrite: bool = False
    details: bool = False
    cluster: Cluster | None = None
    outcomes: list[Outcome] = field(default_factory=list)

    def run(self, inputs: Sequence[str | Path]) -> Work[list[Outcome]]:
        sources = find_sources(inputs, self.output)
        self._is_folder = not image_suffix(self.output) and (
            self.output.is_dir() or not self.output.suffix
        )
        if len(sources) > 1 and not self._is_folder:
            raise DenoiseError(
                f"With several inputs the output must be a folder, not {self.output}."
            )
        self._inputs = Inputs(source.path for source in sources)
        self._written: dict[Path, Path] = {}
        self._covered: set[Path] = set()
        for done, source in enumerate(sources):
            if source.path.resolve() not in self._covered:
                work = part(self._run_file(source), done / len(sources), (done + 1) / len(sources))
                yield from relayed(work, partial(_noted, source.path.name))
        return self.outcomes

    def _run_file(self, source: Source) -> Work[None]:
        try:
            images = read_images(source.path)
        except DenoiseError as error:
            self.outcomes.append(Outcome(source.path, None, "failed", str(error)))
            return
        self._covered |= {path.resolve() for image in images for path in image.files}
        for number, image in enumerate(images):
            path = self.output
            if self._is_folder:
                path = self.output / f"{source.name}{self.suffix or image.suffix}"
            path = path if len(images) == 1 else _labelled(path, f"series{number}")
            began = time.monotonic()
            try:
                work = self._run_image(source.path, image, path)
                status, note = yield from part(
                    work, number / len(images), (number + 1) / len(images)
                )
            except Exception as error:  # whatever one file does, the rest must go on
                cause = error if isinstance(error, DenoiseError) else repr(error)
                status, note = "failed", f"{source.path}: {cause}"
            self.outcomes.append(Outcome(source.path, path, status, note, time.monotonic() - began))

    def _claim(self, path: Path, source: Path) -> None:
        self._inputs.protect_from(path)
        if (other := self._written.setdefault(path.resolve(), source)) != source:
            raise DenoiseError(f"It and {other} would both become {path}. Rename one.")

    def _run_image(self, source: Path, image: Image, path: Path) -> Work[tuple[str, str]]:
        self._claim(path, source)
        recipe, mark = self.recipe, fingerprint(source)
        if image_suffix(path) == ".png":
            recipe = Recipe.of(recipe, dtype="same")
        image = replace(image, axes=axes_of(image, recipe))
        job = Job(image.data, recipe.denoiser, image.axes, recipe.settings, details=self.details)
        if path.exists() and not self.overwrite:
            with suppress(DenoiseError):
                old, new = Recipe.load(path), Recipe().after(job)
                same = {"method", "parameters", "settings", "axes"}
                if old.source == mark and old.model_dump(include=same) == new.model_dump(
                    include=same
                ):
                    return "already done", ""
        refuse_existing(path, self.overwrite)
        cluster = None if self.details else self.cluster  # workers send back the result alone
        record = yield from stream(job, image, path, recipe, mark, cluster, resume=not self.details)
        if self.details:
            self._write_details(job, image, source, path, record)
        return "done", " ".join([image.axes, *job.findings()])

    def _write_details(
        self, job: Job, image: Image, source: Path, path: Path, record: Recipe
    ) -> None:
        details = {name: Image(figure, "YX") for name, figure in job.figures.items()}
        for name, series in job.intermediates.series.items():
            data, axes = (series, "I" + image.axes) if len(series) > 1 else (series[0], image.axes)
            details[name] = replace(image, data=data, axes=axes)
        for name, detail in details.items():
            own = _labelled(path, name.replace(" ", "_"), ".tif")
            self._claim(own, source)
            refuse_existing(own, self.overwrite)
            save_image(own, detail, record.to_json())
