import numpy as np
import pytest
from images import cells, pair, rms, white

import napari_denoise as nd
from napari_denoise.engine import intermediates
from napari_denoise.engine.request import Request, Settings
from napari_denoise.engine.sinks import InMemory
from napari_denoise.engine.stack import Stack
from napari_denoise.methods.idip.mixer import Mixer
from napari_denoise.run import run
from napari_denoise.work import Stop, finish


def test_dip_stops_near_its_best_without_the_truth():
    noisy, truth = pair((64, 64), sigma=25)
    request = Request(nd.DIP(iterations=3000, smoothing=0), Settings(sigma=25))
    sink, errors = InMemory(), []
    work = run(Stack(noisy), request, sink, details=True)
    done = finish(work, lambda step: step.losses and errors.append(rms(sink.live - truth)))
    assert len(errors) < 100
    assert rms(done.result - truth) < 1.1 * min(errors)
    snapshots = done.intermediates.series["snapshots"]
    assert snapshots.shape == (12, 64, 64)
    assert rms(snapshots[0] - truth) == pytest.approx(errors[0], rel=1e-3)
    assert rms(snapshots[-1] - truth) == pytest.approx(errors[-1], rel=1e-3)


@pytest.mark.parametrize(
    "method", [nd.DIP(iterations=10), nd.IDIP(iterations=3), nd.IDIP(start="random", iterations=10)]
)
def test_the_seed_decides_the_result(method):
    noisy, _ = pair((64, 64))
    first, again, other = (nd.denoise(noisy, method, seed=s, device="cpu") for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_stopping_dip_keeps_the_fit_and_leaves_later_planes_as_they_were():
    noisy, truth = pair((64, 64))
    stack, stop = np.array([noisy, noisy]), Stop()
    work = run(Stack(stack, "TYX"), Request(nd.DIP()), InMemory(), stop=stop)
    checks = []

    def stop_at_tenth_check(step):
        checks.extend(step.losses.values())
        if len(checks) >= 20:
            stop.set()

    with pytest.warns(UserWarning, match="left noisy"):
        done = finish(work, stop_at_tenth_check)
    assert rms(done.result[0] - truth) < 7
    assert rms(done.result[1] - noisy) < 0.5
    assert done.recipe.stopped_early


def test_mixer_takes_the_given_share_with_a_new_mask_for_each_sample():
    mixed = Mixer(np.random.default_rng(0), 3, 0.25)(
        np.ones((1, 1, 64, 96)), np.zeros((1, 1, 64, 96))
    )
    assert mixed.mean((1, 2, 3, 4)).tolist() == [0.25] * 3
    assert (mixed[0] * mixed[1]).mean() == pytest.approx(0.25**2, abs=0.02)


def test_idip_is_the_mean_of_half_its_samples_and_gives_its_priors():
    noisy, _ = pair()
    method = nd.IDIP(samples=6, iterations=3, internal="tv", external=nd.Wavelet(), extras=True)
    result = nd.denoise(noisy, method, details=True)
    series = result.intermediates
    assert series["samples"].shape == (3, 96, 96)
    np.testing.assert_allclose(series["samples"].mean(0), result.image, atol=1e-3)
    np.testing.assert_allclose(series["spread"][0], series["samples"].std(0), atol=1e-3)
    np.testing.assert_allclose(series["internal prior"][0], nd.denoise(noisy, "tv"), atol=1e-3)
    np.testing.assert_allclose(series["external prior"][0], nd.denoise(noisy, "wavelet"), atol=1e-3)


def test_the_result_is_the_same_whether_or_not_samples_are_kept():
    noisy, method = pair((48, 48))[0], nd.IDIP(iterations=1, samples=4)
    kept = nd.denoise(noisy, method, details=True).image
    np.testing.assert_array_equal(nd.denoise(noisy, method), kept)


def test_adapting_to_counts_of_photons_does_no_harm():
    truth = 1 + 6 * cells((64, 64))
    noisy = np.random.default_rng(0).poisson(truth)
    brief, long = (nd.IDIP(iterations=steps, samples=2) for steps in (1, 100))
    assert rms(nd.denoise(noisy, long) - truth) < 1.05 * rms(nd.denoise(noisy, brief) - truth)


def test_unet_fusion_reaches_the_mean_of_the_samples():
    method = nd.IDIP(start="random", iterations=30, fusion="unet")
    result = nd.denoise(pair((64, 64))[0], method, details=True)
    samples = result.intermediates["samples"]
    assert rms(result.image - samples.mean(0)) < 0.3 * rms(samples - samples.mean(0))


def test_a_stack_is_adapted_to_once():
    steps = []
    nd.denoise(white((6, 64, 64)), nd.IDIP(iterations=5), axes="ZYX", progress=steps.append)
    assert sum(bool(step.losses) for step in steps) == 5


def test_samples_of_a_large_stack_are_kept_for_one_plane(monkeypatch):
    monkeypatch.setattr(intermediates, "MOST_BYTES", 100_000)
    stack = white((8, 48, 48)).astype("f4")
    with pytest.warns(UserWarning, match=r"plane at \(0, 0, 0\) only"):
        result = nd.denoise(stack, nd.IDIP(iterations=1), axes="ZYX", details=True)
    assert result.intermediates["samples"].shape == (4, 1, 48, 48)
    np.testing.assert_allclose(
        result.intermediates["samples"].mean(0)[0], result.image[0], atol=1e-4
    )


def test_the_spread_is_large_where_the_error_is_and_of_its_size():
    truth = 60 + 120.0 * (cells((128, 128)) > 0.5)
    method = nd.IDIP(iterations=2, extras=True)
    result = nd.denoise(truth + 20 * white(truth.shape), method, sigma=20, details=True)
    spread, error = result.intermediates["spread"][0], result.image - truth
    unsure = spread > np.quantile(spread, 0.8)
    assert rms(error[unsure]) > 2 * rms(error[~unsure])
    assert 0.5 < rms(spread) / rms(error) < 2
