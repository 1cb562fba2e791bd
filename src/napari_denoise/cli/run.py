"""Denoise TIFF and PNG files."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from napari_denoise.cli import flags
from napari_denoise.contract import Denoiser
from napari_denoise.engine.settings import Settings
from napari_denoise.errors import DenoiseError
from napari_denoise.io.image import Image
from napari_denoise.methods import METHODS

if TYPE_CHECKING:
    from napari_denoise.engine.job import Job


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", type=Path, nargs="+", metavar="INPUT")
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="A .tif or .png file, or a folder."
    )
    parser.add_argument("--method", choices=METHODS, default="auto", help="Default: auto.")
    parser.add_argument(
        "--details",
        action="store_true",
        help="Also write the method's samples, snapshots or atoms, as OUTPUT_NAME.tif.",
    )
    flags.add_axes(parser)
    flags.add_overwrite(parser)
    flags.add_flags(parser, Settings, skip=("noise",))
    flags.add_flags(parser.add_argument_group("parameters of the methods"), *METHODS.values())


def _method(options: argparse.Namespace) -> Denoiser:
    chosen = METHODS[options.method]
    for other in METHODS.values():
        for name in flags.given(options, other).keys() - chosen.model_fields.keys():
            raise DenoiseError(f"{flags.flag(name)} belongs to --method {other.name}.")
    return chosen(**flags.given(options, chosen))


def _outputs(inputs: list[Path], output: Path) -> list[Path]:
    if output.suffix and not output.is_dir():
        if len(inputs) > 1:
            raise DenoiseError(f"With several inputs the output must be a folder, not {output}.")
        return [output]
    outputs = [output / path.with_suffix(".tif").name for path in inputs]
    for number, path in enumerate(outputs):
        if (first := outputs.index(path)) < number:
            raise DenoiseError(f"{inputs[first]} and {inputs[number]} would both become {path}.")
    return outputs


def _numbered(output: Path, label: str) -> Path:
    suffix = "".join(output.suffixes[-2:]) if ".ome." in output.name else output.suffix
    return output.with_name(f"{output.name.removesuffix(suffix)}_{label}{suffix}")


def _write_details(job: "Job", image: Image, output: Path, options: argparse.Namespace) -> None:
    from napari_denoise.io.files import write_image

    details = {name: Image(figure, "YX") for name, figure in job.figures.items()}
    # Viewers have no axis for samples, so they get the first that is free.
    letter = next(letter for letter in "TZI" if letter == "I" or letter not in image.axes)
    for name, series in job.intermediates.series.items():
        data, axes = (series, letter + image.axes) if len(series) > 1 else (series[0], image.axes)
        details[name] = replace(image, data=data, axes=axes)
    for name, detail in details.items():
        path = _numbered(output, name.replace(" ", "_")).with_suffix(".tif")
        flags.check_output(path, options.inputs, options.overwrite)
        write_image(path, detail, job.record)
        print(path)
    for line in job.findings():
        print(line, file=sys.stderr)


def _denoise_file(
    source: Path, output: Path, method: Denoiser, options: argparse.Namespace
) -> None:
    from napari_denoise.engine.job import Job
    from napari_denoise.io.files import check_writable, is_png, read_images, write_image

    values = flags.given(options, Settings)
    settings = Settings(**values | {"dtype": "same"} if is_png(output) else values)
    images = read_images(source)
    for number, image in enumerate(images):
        path = output if len(images) == 1 else _numbered(output, f"series{number}")
        flags.check_output(path, options.inputs, options.overwrite)
        try:
            image = replace(image, axes=flags.axes_of(image, options))
            check_writable(path, image)
            job = Job(image.data, method, image.axes, settings, details=options.details)
            result = flags.with_progress(job.run(), f"{source.name} ({image.axes})")
        except DenoiseError as error:
            raise DenoiseError(f"{source}: {error}") from error
        write_image(path, replace(image, data=result), job.record)
        print(path)
        if options.details:
            _write_details(job, image, path, options)


def execute(options: argparse.Namespace) -> int:
    method, status = _method(options), 0
    for source, output in zip(
        options.inputs, _outputs(options.inputs, options.output), strict=True
    ):
        try:
            _denoise_file(source, output, method, options)
        except DenoiseError as error:
            print(f"error: {error}", file=sys.stderr)
            status = 1
    return status
