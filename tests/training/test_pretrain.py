import numpy as np
import pytest
import torch
from images import cells
from PIL import Image

from napari_denoise.networks.files import read_model
from napari_denoise.synthetic.camera import corrupt_colour
from napari_denoise.synthetic.coherent import log_speckle
from napari_denoise.synthetic.corruption import corrupt
from napari_denoise.training import noise_estimate, noise_examples, pretrain


@pytest.fixture
def data(tmp_path):
    for name in ("bsd400_grey", "bsd200_colour", "w2s_clean", "nuclei_cc0"):
        (tmp_path / name).mkdir()
        for seed in range(2):
            picture = (255 * cells((128, 128), seed)).astype(np.uint8)
            Image.fromarray(picture).save(tmp_path / name / f"{seed}.png")
    return tmp_path


@pytest.mark.parametrize("what", ["lemanet blind", "ffdnet gaussian --channels 3 --weight-decay 0"])
def test_a_resumed_run_learns_and_ends_like_an_unbroken_one(data, what, monkeypatch):
    monkeypatch.setattr(pretrain, "REPORT_EVERY", 8)

    def run(name):
        command = f"{what} --steps 24 --batch 2 --patch 32 --scenes 2 --device cpu"
        paths = ["--data", str(data), "--output", str(data / f"{name}.safetensors")]
        return pretrain.pretrain(pretrain.parse([*command.split(), *paths]))

    losses = [loss for _, loss in run("whole")]
    assert losses[-1] < losses[0]
    assert next(run("broken"))[0] == 8
    assert [step for step, _ in run("broken")] == [16, 24]
    whole, broken = (read_model(data / f"{name}.safetensors")[0] for name in ("whole", "broken"))
    torch.testing.assert_close(whole.state_dict(), broken.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("add_noise", "shape"),
    [(corrupt, (64, 64)), (corrupt_colour, (3, 64, 64)), (log_speckle, (64, 64))],
)
def test_generated_noise_has_zero_mean_and_about_its_stated_level(add_noise, shape):
    rng = np.random.default_rng(0)
    examples = [add_noise(rng, cells(shape)) for _ in range(150)]
    errors = [(e.noisy - e.target) / np.sqrt(np.mean(e.std**2)) for e in examples]
    assert abs(np.mean(errors)) < 0.01
    assert np.median([error.std() for error in errors]) == pytest.approx(1, abs=0.12)


def test_the_noise_estimate_learns_and_keeps_its_examples(data, monkeypatch):
    monkeypatch.setattr(noise_examples, "_SIDES", {64: 1})

    def held_out_loss(steps):
        command = ["--examples", "200", "--scenes", "2", "--steps", str(steps)]
        paths = ["--data", str(data), "--output", str(data / "noise.safetensors")]
        return noise_estimate.train(noise_estimate.parse(command + paths))

    briefly = held_out_loss(2)
    monkeypatch.delattr(noise_estimate, "noise_example")
    assert held_out_loss(60) < 0.9 * briefly
