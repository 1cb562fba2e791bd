"""What version 0.1.0 wrote still opens, and what its manual showed still runs."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tifffile
from images import is_within, rms
from safetensors.numpy import save_file

import napari_denoise as nd
from napari_denoise import cli
from napari_denoise.io.files import read_images

FOLDER = Path(__file__).with_name("0.1.0")
ROOT = Path(__file__).parents[2]
INPUT = tifffile.imread(FOLDER / "input.tif")
MANUAL = json.loads((FOLDER / "manual.json").read_text())


@pytest.mark.parametrize(
    ("name", "change"), [("tv.mrc", 0.01), ("bm3d.tif", 0.1), ("wavelet.ome.zarr", 0.3)]
)
def test_a_result_opens_and_its_recipe_makes_it_again(name, change):
    """The filters of bm3d and wavelet have improved since, as the changelog says."""
    stored = np.squeeze(read_images(FOLDER / name)[0].data)
    again = nd.denoise(INPUT, nd.Recipe.load(FOLDER / name))
    assert rms(again - stored) < change * rms(INPUT - stored)


@pytest.mark.filterwarnings("ignore:The weights differ")
@pytest.mark.parametrize("name", ["auto.json", "idip.json", "tv.mrc.recipe.json"])
def test_a_recipe_opens_whole_and_runs_with_its_settings(name):
    stored, recipe = json.loads((FOLDER / name).read_text()), nd.Recipe.load(FOLDER / name)
    used = json.loads(nd.denoise(INPUT, recipe, details=True).recipe.to_json())
    assert (used["method"], used["axes"]) == (stored["method"], stored["axes"])
    for key in ("parameters", "settings"):
        assert is_within(stored[key], used[key])
    assert json.loads(recipe.to_json())["learned"] == stored["learned"]
    assert recipe.noise[0].variances == tuple(stored["noise"][0]["variances"])


def test_a_dictionary_recipe_keeps_its_one_scale():
    stored = json.loads((FOLDER / "auto.json").read_text())
    stored |= {"method": "ksvd", "parameters": {"atoms": 36}}
    assert nd.Recipe.parse(json.dumps(stored)).denoiser == nd.KSVD(atoms=36, multiscale=False)


def test_a_model_opens(tmp_path):
    header = json.loads((FOLDER / "model-header.json").read_text())
    zeros = {name: np.zeros(shape, "f4") for name, shape in header["shapes"].items()}
    save_file(zeros, tmp_path / "old.safetensors", header["metadata"])
    # It predicts the noise, so with no weights it removes none.
    result = nd.denoise(INPUT[0], nd.LEMANet(weights=tmp_path / "old.safetensors", views=1))
    np.testing.assert_allclose(result, INPUT[0], atol=1e-3)


@pytest.mark.parametrize("page", MANUAL["python"])
def test_the_manuals_examples_run(page, tmp_path, monkeypatch):
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    today = "".join(each.read_text("utf-8") for each in pages)
    current = re.findall(r"```python\n(.*?)```", today, re.DOTALL)
    if set(MANUAL["python"][page]) <= set(current):
        pytest.skip("today's manual has the same examples, and test_docs.py runs them")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for block in MANUAL["python"][page]:
        exec(block, names)
    assert "nd" in names


@pytest.mark.parametrize("line", MANUAL["shell"])
def test_the_manuals_commands_are_understood(line, monkeypatch):
    _, command, *arguments = shlex.split(line, comments=True)
    monkeypatch.setattr(getattr(cli, command), "execute", lambda options: 0)
    assert cli.main([command, *arguments]) == 0
