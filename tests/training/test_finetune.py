from dataclasses import replace

import numpy as np
import pytest
import tifffile
from images import cells, pair, rms, spots, white
from scipy import ndimage

import napari_denoise as nd
from napari_denoise.engine.stack import Stack
from napari_denoise.methods.lemanet import STACK_WEIGHTS
from napari_denoise.networks.files import read_model, save_network
from napari_denoise.networks.self_supervision import self_supervised
from napari_denoise.training.finetuning import validation
from napari_denoise.training.finetuning.crops import JUDGED_TURNS, gather_crops, is_still
from napari_denoise.training.finetuning.examples import random_batch, stack_example
from napari_denoise.training.finetuning.validation import Score
from napari_denoise.work import finish

STILL = np.broadcast_to(60 + 60 * cells((96, 96)), (16, 96, 96))


def hum(shape, seed):
    """Mains pick-up along the scan lines, which the shipped weights never saw."""
    phases = np.random.default_rng(seed).uniform(0, 0.6, (shape[0], 1)).cumsum(0)
    return 15 * np.sin(1.1 * np.arange(shape[1]) + phases) + 5 * white(shape, seed)


def test_pairs_teach_a_new_noise_whatever_their_exposure(tmp_path):
    truth, unseen = (100 * cells((256, 256), seed) for seed in (0, 1))
    model = nd.train(truth + hum(truth.shape, 0), 40 * truth + 7, steps=60)
    assert model.improved
    method = model.save(tmp_path / "hum.safetensors")
    noisy = unseen + hum(truth.shape, 1)
    assert rms(nd.denoise(noisy, method) - unseen) < 0.7 * rms(nd.denoise(noisy) - unseen)
    with pytest.raises(nd.DenoiseError, match="exists already"):
        model.save(tmp_path / "hum.safetensors")


def test_harmful_training_is_thrown_away(tmp_path, monkeypatch):
    from napari_denoise.training.finetuning import finetune

    monkeypatch.setattr(finetune, "_RATE", 0.05)
    noisy, _ = pair((192, 192))
    model = nd.train(noisy, steps=10)
    assert not model.improved
    method = model.save(tmp_path / "same.safetensors")
    np.testing.assert_array_equal(nd.denoise(noisy, method), nd.denoise(noisy))


@pytest.mark.parametrize("weights", [[[1, 0], [0, 0.8]], [[-0.6, 0, 1, 0, -0.6]]])
def test_noise_that_the_model_misses_does_no_harm(weights, tmp_path):
    truth = 100 * cells((256, 256))
    noisy = truth + 15 * ndimage.convolve(white(truth.shape), weights)
    model = nd.train(noisy, steps=100)
    method = model.save(tmp_path / "model.safetensors")
    assert rms(nd.denoise(noisy, method) - truth) <= rms(nd.denoise(noisy) - truth)


def echo(seed):
    return 15 * ndimage.convolve(white(STILL.shape, seed), [[[1, 0], [0, 0.8]]])


def test_a_still_movie_teaches_a_new_noise_and_keeps_its_events(tmp_path, monkeypatch):
    # The faintest events regain their height only after more steps than a test can afford.
    monkeypatch.setattr(validation, "_LEAST_KEPT", 0.75)
    model = nd.train(STILL + echo(0), axes="TYX", steps=50)
    assert model.improved
    method, noisy = model.save(tmp_path / "echo.safetensors"), STILL + echo(1)
    result = nd.denoise(noisy, method, axes="TYX")
    assert rms(result - STILL) < 0.8 * rms(nd.denoise(noisy, axes="TYX") - STILL)

    flash = np.zeros(STILL.shape)
    flash[8] = 60 * spots((96, 96), [(24, 24), (24, 72), (72, 24), (72, 72)], width=3)
    response = nd.denoise(noisy + flash, method, axes="TYX") - result
    assert np.sum(response * flash) > 0.8 * np.sum(flash**2)

    # With no neighbours, the network for stacks has no part.
    for image, settings in ((noisy[0], {}), (noisy[:2], {"axes": "TYX", "neighbours": 0})):
        np.testing.assert_array_equal(
            nd.denoise(image, method, **settings), nd.denoise(image, **settings)
        )


def test_a_target_is_in_none_of_its_inputs():
    # Each plane is marked by a pixel of its own.
    planes = np.eye(2 * 7).reshape(2, 7, 1, 2, 7)
    for seed in range(40):
        inputs, index, beside = stack_example(np.random.default_rng(seed), planes, None)
        target = beside.mean(0)
        assert not (inputs * target).any()
        distances = np.flatnonzero(target) - np.flatnonzero(inputs[index])
        assert set(distances) in ({-1}, {1}, {-1, 1})


def test_stillness_is_told_from_the_planes_alone():
    streaks = ndimage.convolve(white(STILL.shape), np.eye(5)[None])
    assert is_still(STILL + 10 * streaks)
    unrelated = np.array([20 * cells((96, 96), seed) for seed in range(16)])
    assert not is_still(unrelated + 10 * white(STILL.shape))


def blinks():
    return ndimage.gaussian_filter(400.0 * (white(STILL.shape, 3) > 3), (0, 1.3, 1.3))


def coarse():
    return 30 * ndimage.gaussian_filter(white(STILL.shape), (0, 0.7, 0.7))


def drifting():
    return np.array([np.roll(STILL[0], step, 1) for step in range(16)])


@pytest.mark.parametrize(
    ("noisy", "cause"),
    [
        (drifting() + coarse(), "specimen changes"),
        (STILL + 10 * white(STILL.shape) + 7 * white((96, 96), 2), "of their noise"),
        (STILL + echo(0) + 2 * blinks(), "spots light up"),
        ((STILL + coarse())[:4], "fewer than 6 planes"),
    ],
)
def test_planes_that_are_no_targets_leave_the_default(noisy, cause, tmp_path):
    model = nd.train(noisy, axes="TYX", steps=5)
    assert not model.improved
    assert cause in model.summary
    method = model.save(tmp_path / "same.safetensors")
    np.testing.assert_array_equal(
        nd.denoise(noisy, method, axes="TYX"), nd.denoise(noisy, axes="TYX")
    )


def exposed(truth, photons):
    return np.random.default_rng(0).poisson(truth) if photons else truth + 4 * white(truth.shape)


@pytest.mark.parametrize("photons", [False, True])
def test_a_changing_stack_with_white_noise_is_its_own_target(photons):
    model = nd.train(exposed(drifting()[:8] / 6, photons), axes="TYX", steps=2)
    assert (model.notes["mode"], model.notes["steps"]) == ("self-supervised", 2)
    assert type(model.network).__name__ == "FusionModule"


@pytest.mark.parametrize("photons", [False, True])
def test_a_noisy_target_is_unbiased_and_its_noise_is_not_in_the_input(photons):
    truth = np.full((4, 1, 128, 128), 16, np.float32)
    noisy = exposed(truth, photons).astype(np.float32)
    noise = nd.NoiseModel.photon(1) if photons else nd.NoiseModel.gaussian(4)
    tensors = self_supervised(np.random.default_rng(1), noisy, truth, (noise,))
    weights, target, given = (each.numpy() for each in tensors[:3])
    assert weights.mean() == pytest.approx(1, abs=0.03)
    assert np.mean(weights * target) / weights.mean() == pytest.approx(16, abs=0.1)
    assert np.mean(weights * (target - 16) * (given - 16)) == pytest.approx(0, abs=0.5)
    assert np.mean(weights * (given - 16) ** 2) == pytest.approx(17, rel=0.12)


def own_targets(noisy):
    crops = finish(gather_crops([Stack(noisy)], None, "cpu"))
    return [finish(crop.with_pilot()) for crop in crops]


@pytest.mark.parametrize("photons", [False, True])
def test_the_pixels_that_judge_are_never_targets(photons):
    crops = own_targets(exposed(drifting()[:8] / 6, photons))
    marked = [replace(c, noisy=c.noisy + np.float32(1e5) * (c.turns < JUDGED_TURNS)) for c in crops]
    network = read_model(STACK_WEIGHTS)[0]
    _, target, given, *_ = random_batch(np.random.default_rng(0), marked, network, exact=False)
    assert (given > 5e4).float().mean() == pytest.approx(0.25, abs=0.02)
    assert target.max() < 5e4


def test_a_specimen_is_learned_from_its_noisy_planes_alone(tmp_path):
    crystal = 1.5 * np.tile(white((4, 4), 1), (24, 24))
    truth = drifting()[:8] / 6 + [np.roll(crystal, (n, 2 * n), (0, 1)) for n in range(8)]
    noisy = exposed(truth, photons=True)
    method = nd.train(noisy, axes="TYX", steps=40).save(tmp_path / "crystal.safetensors")
    before, after = (rms(nd.denoise(noisy, each, axes="TYX") - truth) for each in ("auto", method))
    assert 20 * np.log10(before / after) > 0.1


def test_a_model_from_white_noise_still_takes_a_series_by_its_components(tmp_path):
    kinds = [60 + 60 * cells((96, 96), seed) for seed in range(3)]
    truth = np.random.default_rng(0).uniform(0, 1, (15, 3)) @ np.reshape(kinds, (3, -1))
    noisy = truth.reshape(15, 96, 96) + 15 * white((15, 96, 96))
    path = tmp_path / "model.safetensors"
    save_network(read_model(STACK_WEIGHTS)[0], path, {"mode": "self-supervised"})
    run = nd.denoise(noisy, nd.LEMANet(weights=path, views=1), axes="TYX", details=True)
    assert "principal components" in run.recipe.learned[0]["summary"]


def test_hidden_pixels_measure_the_true_difference_between_two_methods():
    truth = drifting()[:8] / 6
    noisy = exposed(truth, photons=True)
    crops = own_targets(noisy)
    scores = [finish(validation.score(method, crops)) for method in (None, nd.TV())]
    errors = [rms(nd.denoise(noisy, method) - truth) ** 2 for method in ("auto", "tv")]
    true_gain = (errors[1] - errors[0]) / truth.mean()
    assert scores[0].gain_over(scores[1]) == pytest.approx(true_gain, rel=0.25)


def test_a_changing_stack_trains_against_clean_planes_from_folders(tmp_path):
    truth = drifting()[:8]
    for name, movie in (("noisy", truth + 10 * white(truth.shape)), ("clean", truth)):
        (tmp_path / name).mkdir()
        for number, frame in enumerate(movie):
            tifffile.imwrite(tmp_path / name / f"t{number}.tif", frame.astype(np.float32))
    model = nd.train(tmp_path / "noisy", tmp_path / "clean", sequence="T", steps=2)
    assert (model.notes["mode"], model.notes["steps"], model.notes["planes"]) == ("pairs", 2, 8)
    assert type(model.network).__name__ == "FusionModule"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"errors": 0.999 + white((50,))}, "no clear gain"),
        ({"allowance": 0.6}, "no clear gain"),
        ({"kept": 0.7}, "brief events"),
    ],
)
def test_a_lower_error_alone_is_not_enough(change, cause):
    default = Score(np.ones(50), allowance=0, kept=0.9, preview=None)
    better = default._replace(errors=default.errors / 2)
    assert better.objection(default) is None
    assert cause in better._replace(**change).objection(default)


def photograph():
    return (pair((200, 200))[0][..., None] + 3 * white((200, 200, 3), 2)).astype(np.uint8)


@pytest.mark.parametrize(
    ("noisy", "clean", "cause"),
    [
        (white((70, 70)), None, "Too little"),
        (white((200, 200)), white((200, 201)), "its clean one"),
        ([white((200, 200))] * 2, [white((200, 200))], "2 noisy images but 1"),
        (pair((200, 200))[0], cells((200, 200), 5), "Check the pairs"),
        ([white((200, 200)), photograph()], None, "not on both"),
    ],
)
def test_bad_data_names_its_cause(noisy, clean, cause):
    with pytest.raises(nd.DenoiseError, match=cause):
        nd.train(noisy, clean, steps=1)
