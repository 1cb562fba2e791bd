import numpy as np
import pytest
import tifffile
import torch
from images import cells
from PIL import Image

from napari_denoise.networks.files import read_model
from napari_denoise.networks.fusion import GROUPS
from napari_denoise.synthetic import camera, corruption
from napari_denoise.synthetic.draws import Draws
from napari_denoise.training import noise_estimate, pretrain
from napari_denoise.training.pretraining import corpus, noise_examples, tasks

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for name in corpus._PICTURES:
        (folder / name).mkdir()
        for seed in range(2):
            picture = (255 * cells((64, 64), seed)).astype(np.uint8)
            Image.fromarray(picture).save(folder / name / f"{seed}.png")
    (folder / "volumes").mkdir()
    for name in ("mri", "brain"):
        tifffile.imwrite(folder / "volumes" / f"{name}.tif", cells((8, 64, 64)))
    return folder


@pytest.mark.parametrize(
    "what", ["fusion stacks", "ffdnet gaussian --channels 3 --weight-decay 0 --rate 1e-4"]
)
def test_a_resumed_run_learns_and_ends_like_an_unbroken_one(data, what, monkeypatch):
    monkeypatch.setattr(pretrain, "REPORT_SECONDS", 0)

    def run(name):
        command = f"{what} --steps 32 --batch 8 --patch 16 --scenes 2 --device cpu"
        paths = ["--data", str(data), "--output", str(data / f"{what[:6]}-{name}.safetensors")]
        return pretrain.pretrain(pretrain.parse([*command.split(), *paths]))

    losses = [loss for _, loss in run("whole")]
    assert losses[-1] < losses[0]
    assert next(run("broken"))[0] == 16
    assert [step for step, _ in run("broken")] == [32]
    whole, broken = (read_model(path)[0] for path in data.glob(f"{what[:6]}-*.safetensors"))
    torch.testing.assert_close(whole.state_dict(), broken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("source", [*tasks._DETECTORS, camera.colour_camera])
def test_a_target_is_the_mean_of_its_exposures(source):
    clean = torch.tensor(cells((48, 48)), dtype=torch.float32).expand(100, 3, -1, -1)
    _, noise = source(Draws([0], CPU), clean)
    assert abs((noise / noise.std((1, 2, 3), keepdim=True)).mean()) < 0.01


def test_clipping_moves_the_target_with_the_mean():
    draws = Draws([0], CPU)
    target = torch.tensor(cells((48, 48)), dtype=torch.float32).repeat(200, 1, 1, 1)
    before, noisy = target.clone(), target + 0.3 * draws.normal(*target.shape)
    corruption.clip(draws, target, noisy, torch.full_like(target, 0.3))
    assert (target - before).abs().max() > 0.05
    assert (noisy - target).mean((1, 2, 3)).abs().max() < 0.025


def test_a_group_holds_the_planes_at_its_distances():
    draws = Draws([0], CPU)
    planes, times = tasks._stack_planes(draws)
    members = tasks._membership(draws, planes, times[8], 50).amax(0).bool()
    for chosen, (side, first, last) in zip(members, GROUPS, strict=True):
        assert (planes.times[chosen] - times[8]).tolist() == list(range(first, last + 1))
        assert (planes.beside[chosen] == side).all()


def test_the_noise_estimate_learns_and_keeps_its_examples(data, monkeypatch):
    monkeypatch.setattr(noise_examples, "_SIDES", {24: 1})

    def held_out_loss(steps):
        command = ["--examples", "2000", "--scenes", "2", "--steps", str(steps)]
        paths = ["--data", str(data), "--output", str(data / "noise.safetensors")]
        return noise_estimate.train(noise_estimate.parse(command + paths))

    briefly = held_out_loss(1)
    monkeypatch.delattr(noise_estimate, "noise_examples")
    assert held_out_loss(100) < 0.9 * briefly
