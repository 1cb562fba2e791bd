import subprocess
import sys

import numpy as np
import pytest
import tifffile
from images import pair, rms
from PIL import Image

import napari_denoise as nd
from napari_denoise.cli import main

NOISY = np.array([pair((48, 56), seed=seed)[0] for seed in range(3)]).astype(np.uint16)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    metadata = {"axes": "ZYX", "spacing": 0.4, "unit": "um"}
    tifffile.imwrite("in.tif", NOISY, imagej=True, resolution=(8, 8), metadata=metadata)
    return tmp_path


def run(command):
    return main(command.split())


def test_run_gives_pythons_pixels_and_keeps_the_calibration():
    assert run("run in.tif -o out.tif --method bm3d --profile fast --sigma 10") == 0
    expected = nd.denoise(NOISY, nd.BM3D(profile="fast"), axes="ZYX", sigma=10)
    with tifffile.TiffFile("out.tif") as file:
        np.testing.assert_array_equal(file.asarray(), expected)
        assert (file.series[0].axes, file.pages[0].resolution) == ("ZYX", (8, 8))
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (0.4, "um")


def test_png_keeps_its_bit_depth():
    Image.fromarray(NOISY[0]).save("in.png")
    assert run("run in.png -o out.png") == 0
    with Image.open("out.png") as file:
        np.testing.assert_array_equal(file, nd.denoise(NOISY[0], dtype="same"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.tif -o in.tif --overwrite", "never overwritten"),
        ("in.tif -o .", "never overwritten"),
        ("in.tif -o old.tif", "exists already"),
        ("in.tif -o out.png", "A PNG holds one plane"),
        ("in.tif -o out.gif", "not of a supported format"),
        ("in.tif -o out.tif --axes YX", "don't fit"),
        ("in.tif -o out.tif --profile fast", "belongs to --method bm3d"),
        ("in.tif -o out.tif --sigma much", "sigma"),
        ("in.tif old.tif -o out.tif", "must be a folder"),
        ("absent.tif -o out.tif", "absent.tif"),
    ],
)
def test_refusals_name_the_cause_and_touch_nothing(folder, capsys, arguments, cause):
    (folder / "old.tif").write_text("precious")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert run(f"run {arguments}") == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_bad_file_does_not_stop_the_rest(folder):
    (folder / "bad.tif").write_text("not an image")
    assert run("run bad.tif in.tif -o results --method tv") == 1
    assert [path.name for path in (folder / "results").iterdir()] == ["in.tif"]


def test_every_series_is_written():
    with tifffile.TiffWriter("two.ome.tif") as file:
        file.write(NOISY[0])
        file.write(NOISY[1])
    assert run("run two.ome.tif -o out.ome.tif --method tv") == 0
    assert rms(tifffile.imread("out_series1.ome.tif") - nd.denoise(NOISY[1], "tv")) == 0


def test_details_are_written_beside_the_result():
    assert run("run in.tif -o out.tif --method idip --iterations 1 --internal tv --details") == 0
    samples = tifffile.imread("out_samples.tif")
    assert samples.shape == (4, 3, 48, 56)
    np.testing.assert_allclose(samples.mean(0), tifffile.imread("out.tif"), atol=1e-3)


def test_noise_is_printed_and_drawn(capsys, folder):
    assert run("noise in.tif -o noise.png") == 0
    assert (folder / "noise.png").read_bytes().startswith(b"\x89PNG")
    assert float(capsys.readouterr().out.split("std ")[1].split()[0]) == pytest.approx(10, rel=0.1)


def test_a_trained_model_can_be_run():
    tifffile.imwrite("big.tif", pair((192, 192))[0])
    assert run("train big.tif -o mine.safetensors --steps 2") == 0
    assert run("run big.tif -o out.tif --method lemanet --weights mine.safetensors") == 0
    assert rms(tifffile.imread("out.tif") - pair((192, 192))[1]) < 3


def test_demo_without_a_display_writes_a_picture():
    assert run("demo -o demo.png") == 0
    with Image.open("demo.png") as file:
        noisy, denoised = np.split(np.asarray(file, float)[::2, ::2], 2, axis=1)
    assert rms(np.diff(denoised, 2, axis=0)) < 0.3 * rms(np.diff(noisy, 2, axis=0))


def test_importing_and_help_load_nothing_heavy():
    script = """
import contextlib, sys
from napari_denoise.cli import main
with contextlib.suppress(SystemExit):
    main(["run", "--help"])
assert not {"torch", "numba", "napari", "qtpy", "scipy"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
