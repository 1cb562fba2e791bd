import numpy as np
import pytest
from images import blurred, cells, poisson, white

import napari_denoise as nd
from napari_denoise.noise.simulate import noise_like
from napari_denoise.synthetic import scenes

SPECIMEN = cells((256, 256))


def test_photon_noise_gives_gain_and_intercept():
    image = 100 + 2.5 * (poisson(2 + 60 * SPECIMEN) + 1.5 * white(SPECIMEN.shape))
    noise = nd.estimate_noise(image)
    intensities = np.array([110, 170, 250])
    expected = np.sqrt(2.5 * (intensities - 100) + (2.5 * 1.5) ** 2)
    np.testing.assert_allclose(noise.std(intensities), expected, rtol=0.05)
    assert noise.gain == pytest.approx(2.5, rel=0.05)
    assert noise.intercept == pytest.approx(-250 + 3.75**2, rel=0.07)
    assert noise.spectrum is None


@pytest.mark.parametrize(("width", "correlation"), [(0.5, 0.26), (0.8, 0.67)])
def test_correlated_noise(width, correlation):
    noise = nd.estimate_noise(200 * SPECIMEN + 20 * blurred(SPECIMEN.shape, width))
    assert noise.std(100) == pytest.approx(20, rel=0.1)
    assert noise.correlation == pytest.approx((correlation, correlation), abs=0.08)


def test_stripes_are_measured_and_reported():
    noise = nd.estimate_noise(200 * SPECIMEN + 10 * white((256, 256)) + 8 * white((256, 1), 5))
    assert noise.row_std == pytest.approx(8, rel=0.2)
    assert noise.column_std == 0
    assert noise.std(100) == pytest.approx(np.hypot(10, 8), rel=0.15)
    assert "row stripes" in noise.describe()


def test_straight_layers_are_not_stripes():
    layers = 100.0 * (np.arange(256) // 20 % 2)[:, None]
    assert nd.estimate_noise(layers + 5 * white((256, 256))).row_std == 0


def test_speckle_follows_the_intensity():
    image = (20 + 200 * SPECIMEN) * np.random.default_rng(0).gamma(16, 1 / 16, SPECIMEN.shape)
    np.testing.assert_allclose(
        nd.estimate_noise(image).std([30, 100, 200]), [7.5, 25, 50], rtol=0.12
    )


def test_rician_noise_is_weaker_in_the_dark():
    image = np.hypot(50 * SPECIMEN + 10 * white((256, 256)), 10 * white((256, 256), 2))
    np.testing.assert_allclose(nd.estimate_noise(image).std([13, 48]), [6.7, 9.9], rtol=0.1)


@pytest.mark.parametrize("damage", ["padding", "saturation", "hot pixels", "missing", "texture"])
def test_is_not_misled_by(damage):
    image = 100 + 200 * SPECIMEN + 10 * white(SPECIMEN.shape)
    if damage == "padding":
        image[np.hypot(*np.indices(image.shape) - 128) > 100] = -2000
    elif damage == "saturation":
        image = np.minimum(image, 270)
    elif damage == "hot pixels":
        image[5::40, 7::40] = 65535
    elif damage == "missing":
        image[:50], image[100, 100] = np.nan, np.inf
    else:
        image[:, :128] += 40 * blurred((256, 128), 1.2, seed=7)
    np.testing.assert_allclose(nd.estimate_noise(image).std([110, 200]), 10, rtol=0.08)


def test_channels_must_be_picked():
    image = white((2, 96, 96)) * [[[1]], [[5]]]
    assert nd.estimate_noise(image, axes="CYX", channel=1).std(0) == pytest.approx(5, rel=0.05)
    with pytest.raises(nd.DenoiseError, match="channel=0 to 1"):
        nd.estimate_noise(image, axes="CYX")


def test_a_model_survives_json():
    noise = nd.estimate_noise(SPECIMEN + 0.1 * blurred(SPECIMEN.shape))
    assert nd.NoiseModel.model_validate_json(noise.model_dump_json()) == noise


def test_noise_shared_by_the_colours_is_found_and_can_be_drawn_again():
    image = 100 * np.dstack([SPECIMEN] * 3) + 6 * white((256, 256, 1)) + 6 * white((256, 256, 3), 2)
    noise = nd.denoise(image, nd.TV(iterations=2), details=True).recipe.noise
    assert noise[0].colour_correlation == pytest.approx((1, 0.5, 0.5), abs=0.05)
    draw = noise_like(np.random.default_rng(0), noise, np.moveaxis(image, -1, 0))
    np.testing.assert_allclose(np.cov(draw.reshape(3, -1)), 36 + 36 * np.eye(3), rtol=0.12)


@pytest.mark.parametrize("seed", [10, 11, 18], ids=["filaments", "fine filaments", "membranes"])
def test_a_crowded_specimen_is_not_correlated_noise(seed):
    rng = np.random.default_rng([8, seed])
    mean = 5 + 100 * scenes.random_scene(rng, 512)
    noise = nd.estimate_noise(rng.poisson(mean))
    assert noise.std(np.median(mean)) == pytest.approx(np.sqrt(np.median(mean)), rel=0.1)
    assert max(noise.correlation) < 0.1
