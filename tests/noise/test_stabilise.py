import numpy as np
import pytest
from images import poisson

import napari_denoise as nd
from napari_denoise.noise.simulate import coloured_noise
from napari_denoise.noise.stabilise import Stabiliser, _Lookup


def test_photon_noise_gets_the_anscombe_transform():
    counts = np.array([1.0, 10, 100, 10_000])
    stable = Stabiliser(nd.NoiseModel.photon(1)).forward(counts)
    np.testing.assert_allclose(np.diff(stable), np.diff(2 * np.sqrt(counts + 3 / 8)), rtol=0.01)


@pytest.mark.parametrize("photons", [0.3, 1, 3, 30, 3000])
def test_the_inverse_is_unbiased(photons):
    stabiliser = Stabiliser(nd.NoiseModel.photon(2, -200))
    stable = stabiliser.forward(100.0 + 2 * poisson(np.full(400_000, photons)))
    found = (stabiliser.inverse(stable.mean(keepdims=True)) - 100) / 2
    assert found == pytest.approx(photons, rel=0.015)


def test_simulated_noise_has_the_spectrum_asked_for():
    power = np.outer(np.ones(8), np.exp(-0.1 * np.arange(8) ** 2))
    noise = coloured_noise(np.random.default_rng(0), 4 * power / power.mean(), (256, 256))
    assert noise.std() == pytest.approx(2, rel=0.03)
    assert np.mean(noise[1:] * noise[:-1]) == pytest.approx(0, abs=0.1)
    assert np.mean(noise[:, 1:] * noise[:, :-1]) / 4 == pytest.approx(np.exp(-0.39), abs=0.05)


def test_the_lookup_agrees_with_plain_interpolation():
    given = 7 + np.sinh(np.linspace(-12, 15, 200))
    wanted = np.arcsinh(given - 7)
    values = 7 + np.sinh(np.random.default_rng(0).uniform(-20, 20, 5000))
    values[0] = 7
    found = _Lookup(given, wanted, 7)(values)
    np.testing.assert_allclose(found, np.interp(values, given, wanted), atol=5e-3)
    assert np.median(np.abs(found - np.interp(values, given, wanted))) < 1e-6
