"""Print the estimated noise of each channel."""

import argparse
from pathlib import Path

from napari_denoise.cli import flags
from napari_denoise.engine.settings import Settings
from napari_denoise.work import finish


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, metavar="INPUT")
    flags.add_axes(parser)


def execute(options: argparse.Namespace) -> int:
    from napari_denoise.engine.stack import Stack
    from napari_denoise.engine.survey import survey_noise
    from napari_denoise.io.files import read_images

    for image in read_images(options.input):
        stack = Stack(image.data, flags.axes_of(image, options))
        print(f"{options.input.name}: axes {stack.axes}, shape {stack.shape}")
        for number, model in enumerate(finish(survey_noise(stack, Settings()))):
            print(f"  channel {number}: {model.describe()}")
    return 0
