"""DICOM files and series. Only pixels and geometry are read, so no identifier can be written."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_denoise.errors import DenoiseError, optional
from napari_denoise.io import units
from napari_denoise.io.arrays import Framewise, whole_frames
from napari_denoise.io.image import Image

_LPS_TO_RAS = np.diag([-1, -1, 1, 1])
_AXIAL = (1, 0, 0, 0, 1, 0)


class _Frame(NamedTuple):
    path: Path
    number: int
    header: Any

    def get(self, keyword: str, default: Any = None) -> Any:
        """An enhanced file keeps its attributes in groups, for each frame or for all."""
        own = self.header.get("PerFrameFunctionalGroupsSequence", [])[self.number : self.number + 1]
        for groups in (*own, *self.header.get("SharedFunctionalGroupsSequence", [])):
            for group in groups:
                if group.VR == "SQ" and group.value and keyword in group.value[0]:
                    return group.value[0].get(keyword)
        value = self.header.get(keyword)
        return default if value in (None, "") else value

    @property
    def orientation(self) -> np.ndarray:
        """Unit vectors along a row, down a column, and across the slices."""
        across, down = np.reshape(self.get("ImageOrientationPatient", _AXIAL), (2, 3)).astype(float)
        return np.array([across, down, np.cross(across, down)])

    @property
    def position(self) -> np.ndarray:
        return np.array(self.get("ImagePositionPatient", (0, 0, 0)), float)

    @property
    def depth(self) -> float:
        return round(float(self.position @ self.orientation[2]), 3)

    @property
    def rescale(self) -> tuple[float, float]:
        return float(self.get("RescaleSlope", 1)), float(self.get("RescaleIntercept", 0))


def is_dicom(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def dicom_files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.iterdir()) if path.is_file() and is_dicom(path)]


def read(path: Path) -> list[Image]:
    """One file, or every series in a folder."""
    pydicom = optional("pydicom", "medical")
    paths = dicom_files(path) if path.is_dir() else [path]
    series: dict[Any, list[_Frame]] = defaultdict(list)
    for each in paths:
        header = pydicom.dcmread(each, stop_before_pixels=True)
        count = int(header.get("NumberOfFrames") or 1) if "Rows" in header else 0
        if count > each.stat().st_size:
            raise DenoiseError(f"its header claims {count:,} frames, more than it can hold")
        for frame in (_Frame(each, index, header) for index in range(count)):
            direction = tuple(frame.orientation.round(2).ravel())
            series[header.get("SeriesInstanceUID"), header.Rows, header.Columns, direction].append(
                frame
            )
    if not series:
        raise DenoiseError("it holds no DICOM image")
    return [_image(run) for frames in series.values() for run in _even_runs(frames)]


def _even_runs(frames: list[_Frame]) -> Iterator[list[list[_Frame]]]:
    """Slices by position, each with its repeats. A gap starts a new run: no format can hold one."""
    slices: dict[float, list[_Frame]] = defaultdict(list)
    for frame in sorted(frames, key=lambda f: (f.depth, int(f.get("InstanceNumber", 0)), f.number)):
        slices[frame.depth].append(frame)
    run: list[list[_Frame]] = []
    for depth, repeats in slices.items():
        step = run[1][0].depth - run[0][0].depth if len(run) > 1 else None
        is_uneven = step is not None and abs(depth - run[-1][0].depth - step) > 0.05 * step
        if run and (is_uneven or len(repeats) != len(run[0])):
            yield run
            run = []
        run.append(repeats)
    yield run


def _image(run: list[list[_Frame]]) -> Image:
    pixels = optional("pydicom.pixels", "medical")
    first, header = run[0][0], run[0][0].header
    has_places = first.get("ImagePositionPatient") is not None and (
        "PerFrameFunctionalGroupsSequence" in header or int(header.get("NumberOfFrames") or 1) == 1
    )
    gap = first.get("SpacingBetweenSlices", first.get("SliceThickness"))
    if not has_places and gap:  # frames with a slice gap and no positions are slices in order
        run = [[frame] for repeats in run for frame in repeats]
    stored = pixels.utils.pixel_dtype(header).newbyteorder("=")
    rescales = np.array([frame.rescale for repeats in run for frame in repeats])
    dtype = stored if (rescales == (1, 0)).all() else np.result_type(stored, np.float32)

    def read_frame(at: tuple[int, ...]) -> np.ndarray:
        frame = run[at[-1]][at[0] if len(at) > 1 else 0]
        values = pixels.pixel_array(frame.path, index=frame.number)
        slope, intercept = frame.rescale
        return values if (slope, intercept) == (1, 0) else values * slope + intercept

    if header.PhotometricInterpretation == "PALETTE COLOR":
        raise DenoiseError("it is a palette picture, whose values are no measurement")
    plane = (header.Rows, header.Columns, *[3] * (header.SamplesPerPixel == 3))
    shape = (*[len(run[0])] * (len(run[0]) > 1), len(run), *plane)
    axes = "T" * (len(run[0]) > 1) + "ZYXS"[: 1 + len(plane)]
    data = Framewise(shape, dtype, len(plane), whole_frames(read_frame))

    sizes = first.get("PixelSpacing", first.get("ImagerPixelSpacing"))
    down, across = map(float, sizes or (1, 1))
    step = first.orientation[2] * abs(float(gap or 1))
    if has_places and len(run) > 1:  # from the positions, which also hold a gantry's tilt
        step = (run[-1][0].position - first.position) / (len(run) - 1)
    affine = np.eye(4)
    affine[:3] = np.transpose(
        [across * first.orientation[0], down * first.orientation[1], step, first.position]
    )
    unit = "mm" if sizes or gap else units.UNKNOWN
    spacing = {"X": (across, unit), "Y": (down, unit), "Z": (float(np.linalg.norm(step)), unit)}
    if interval := header.get("FrameTime"):
        spacing["T"] = (float(interval), "ms")
    return Image(
        data, axes, spacing, geometry={"affine": (_LPS_TO_RAS @ affine).tolist()}, suffix=".nii.gz"
    )
