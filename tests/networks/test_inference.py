import numpy as np
import pytest
import torch
from images import cells, pair, rms, white

import napari_denoise as nd
from napari_denoise.networks import inference
from napari_denoise.networks.attention import EMAttention
from napari_denoise.networks.lemanet import LEMANetModule
from napari_denoise.networks.trainer import orthogonalise
from napari_denoise.runtime import device
from napari_denoise.work import finish


@pytest.mark.parametrize(("local", "reaches"), [(True, False), (False, True)])
def test_only_global_em_reaches_beyond_its_window(local, reaches):
    torch.manual_seed(0)
    attention, features = EMAttention(8, local), torch.randn(1, 8, 16, 16)
    changed, edges = features.clone(), torch.zeros(1, 1, 16, 16)
    changed[..., :8, :8] += 1
    difference = (attention(changed, edges) - attention(features, edges)).abs()
    assert difference[..., :8, :8].max() > 0.01
    assert (difference[..., 8:, :].max() > 1e-4) == reaches


@pytest.mark.parametrize("view", range(8))
def test_views_can_be_undone(view):
    image = torch.arange(6).reshape(2, 3)
    assert torch.equal(inference.orient(inference.orient(image, view), view, back=True), image)


def test_orthogonalising_evens_the_singular_values():
    matrix = torch.from_numpy(white((1, 16, 64)) * np.geomspace(1, 30, 16)[:, None]).float()
    values = torch.linalg.svdvals(orthogonalise(matrix))
    assert 0.6 < values.min() < values.max() < 1.25


@pytest.mark.parametrize("sigma", [3, 400, 3000])
def test_bfloat16_costs_under_a_fiftieth_of_a_decibel(sigma, monkeypatch):
    truth = 5000 + 40_000 * cells((192, 192))
    noisy = np.rint(truth + sigma * white(truth.shape))
    errors = []
    for is_fast in (True, False):
        monkeypatch.setattr(device, "has_fast_bfloat16", lambda _, answer=is_fast: answer)
        errors.append(rms(nd.denoise(noisy, device="cpu") - truth))
    assert abs(20 * np.log10(errors[0] / errors[1])) < 0.02


def test_a_missing_operator_falls_back_to_the_cpu_and_says_so(monkeypatch):
    class Picky(LEMANetModule):
        def forward(self, noisy, std, correlation):
            if not noisy.is_cpu:
                raise NotImplementedError("aten::something")
            return noisy + 1

    runner = inference.Runner(Picky(), [nd.NoiseModel.gaussian(1)], "cpu", reduced=False)
    runner.device = torch.device("meta")
    with pytest.warns(UserWarning, match="using the CPU"):
        assert (finish(runner(np.zeros((1, 1, 9, 9), "f4"))) == 1).all()


def test_the_devices_out_of_memory_error_is_survived(monkeypatch):
    forward = LEMANetModule.forward

    def cramped(self, noisy, *rest):
        if noisy.numel() > 192**2:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return forward(self, noisy, *rest)

    monkeypatch.setattr(LEMANetModule, "forward", cramped)
    noisy, truth = pair((300, 300))
    assert rms(nd.denoise(noisy) - truth) < 3
