"""One job into one file, in bounded memory."""

import hashlib
from dataclasses import replace
from pathlib import Path

from napari_denoise.engine.job import Job
from napari_denoise.engine.pipeline import Cluster
from napari_denoise.io.image import Image
from napari_denoise.io.saving import Saving, writing
from napari_denoise.recipe import Recipe
from napari_denoise.work import Work, part


def stream(
    job: Job,
    image: Image,
    path: Path,
    recipe: Recipe,
    source: str | None,
    cluster: Cluster | None = None,
    resume: bool = False,
) -> Work[Recipe]:
    """With `resume` and the source's fingerprint, an interrupted run is taken up the next time."""
    saving = Saving(path, replace(image, axes=job.source.axes), job.dtype)
    learning = yield from job.prepare()
    record = recipe.after(job).model_copy(update={"source": source})
    if source and resume:
        # The blocks are a part of it, since another device may cut the image into others.
        work = record.to_json() + repr(job.plan.grid(job.settings.tile).spans)
        saving.resume(hashlib.sha256(work.encode()).hexdigest())
    try:
        with writing(path):
            yield from part(job.fill(saving.open(), saving.done, saving.note, cluster), learning, 1)
            saving.complete(record.to_json())
    except BaseException:
        if not (resume and saving.done):
            saving.discard()
        raise
    return record
