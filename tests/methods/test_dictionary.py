import numpy as np
import pytest
from images import blurred, pair, rms, white
from scipy import stats

import napari_denoise as nd
from napari_denoise.methods.dictionary.bpfa import BetaProcess
from napari_denoise.methods.dictionary.bregman import Bregman, solve_image
from napari_denoise.methods.dictionary.kernels import gibbs_codes, matching_pursuit
from napari_denoise.methods.dictionary.ksvd import KSingularValues
from napari_denoise.methods.dictionary.patches import PatchSpace
from napari_denoise.methods.dictionary.scales import halved, halved_power
from napari_denoise.noise.simulate import coloured_noise
from napari_denoise.work import finish


def unit_rows(shape, seed):
    rows = white(shape, seed)
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("f4")


def planted(atoms, count, sigma):
    rng = np.random.default_rng(0)
    codes = (rng.random((count, len(atoms))) < 0.15) * rng.normal(0, 10, (count, len(atoms)))
    return (codes @ atoms + sigma * white((count, atoms.shape[1]), 9)).astype("f4")


def best_matches(atoms, learner):
    found = learner.atoms / np.linalg.norm(learner.atoms, axis=1, keepdims=True)
    return np.abs(atoms @ found.T).max(1)


def dense_gradients(height, width):
    across = np.kron(np.eye(height), np.diff(np.eye(width), axis=0))
    return np.vstack([across, np.kron(np.diff(np.eye(height), axis=0), np.eye(width))])


def test_q1_agrees_with_a_dense_solve():
    noisy, fields = white((6, 9)), [white((6, 8), 2), white((5, 9), 3)]
    gradients, stacked = dense_gradients(6, 9), np.concatenate(fields, None)
    matrix = 0.2 * np.eye(54) + 3 * gradients.T @ gradients
    expected = np.linalg.solve(matrix, 0.2 * noisy.ravel() + 3 * gradients.T @ stacked)
    np.testing.assert_allclose(solve_image(noisy, fields, "gradient", 0.2, 3).ravel(), expected)


def test_bregman_steps_reach_the_minimum():
    noisy, coded = white((6, 9)), [white((6, 8), 2), white((5, 9), 3)]
    solver = Bregman(noisy, "gradient", v2=3)
    for _ in range(150):
        solver.step(coded, v1=0.2)
    np.testing.assert_allclose(
        solver.image, solve_image(noisy, coded, "gradient", 0.2, 1), atol=1e-6
    )


def test_gibbs_draws_follow_the_exact_posterior():
    """Two correlated atoms have four supports, whose posterior is known in closed form."""
    atoms, patch = np.array([[1, 0], [0.8, 0.6]]), np.array([2.0, 1.0])
    prior, weight_variance, count = 0.2, 4, 40_000
    exact = []
    for support in ([], [0], [1], [0, 1]):
        covariance = np.eye(2) + weight_variance * atoms[support].T @ atoms[support]
        chance = prior ** len(support) * (1 - prior) ** (2 - len(support))
        exact.append(chance * stats.multivariate_normal.pdf(patch, cov=covariance))
    codes = np.zeros((count, 2), "f4")
    gibbs_codes(
        np.tile(atoms @ patch, (count, 1)).astype("f4"),
        (atoms @ atoms.T).astype("f4"),
        np.full(2, np.log(prior / (1 - prior))),
        np.zeros(count, "f4"),
        np.full(2, 1 / weight_variance),
        1.0,
        np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64),
        30,
        0,
        codes,
    )
    found = np.bincount((codes != 0) @ [1, 2]) / count
    np.testing.assert_allclose(found, exact / np.sum(exact), atol=0.01)


def test_the_sampler_recovers_planted_atoms_their_count_and_the_noise():
    atoms = unit_rows((10, 36), 1)
    learner = BetaProcess(nd.BPFA(), unit_rows((24, 36), 2), 36)
    learner.start(planted(atoms, 2000, sigma=0.5))
    rng = np.random.default_rng(0)
    for _ in range(600):
        finish(learner.sweep(rng))
    assert best_matches(atoms, learner).min() > 0.98
    assert learner.noise_std == pytest.approx(0.5, rel=0.03)
    assert (learner.usage > 0.02).sum() == pytest.approx(10, abs=2)


def test_omp_gives_the_least_squares_fit_on_the_right_atoms():
    atoms, patch = unit_rows((40, 36), 1), 0.01 * white(36)
    patch = (patch + [5, -3, 2] @ atoms[[4, 17, 30]]).astype("f4")[None]
    codes = matching_pursuit(patch @ atoms.T, atoms @ atoms.T, (patch**2).sum(1), 0.1, 10)[0]
    assert np.flatnonzero(codes).tolist() == [4, 17, 30]
    expected = np.linalg.lstsq(atoms[[4, 17, 30]].T, patch[0])[0]
    np.testing.assert_allclose(codes[[4, 17, 30]], expected, rtol=1e-4)


def test_ksvd_recovers_planted_atoms():
    atoms = unit_rows((10, 36), 1)
    learner = KSingularValues(nd.KSVD(sparsity=3), unit_rows((16, 36), 2), 36)
    learner.start(planted(atoms, 2000, sigma=1))
    for _ in range(25):
        finish(learner.sweep(np.random.default_rng(0)))
    assert (best_matches(atoms, learner) > 0.98).sum() >= 8  # it has local minima


def test_whitening_undoes_the_colour_of_differenced_noise():
    space = PatchSpace(4, np.full((8, 8), 9.0), axis=-1, whiten=True)
    patches = space.draw(np.random.default_rng(0), np.diff(3 * white((1, 300, 300))), 50_000)
    np.testing.assert_allclose(np.cov(patches.T), np.eye(16), atol=0.04)


@pytest.mark.parametrize("domain", ["gradient", "image"])
def test_bpfa_finds_the_noise_level_even_when_told_a_wrong_one(domain):
    noisy, truth = pair(sigma=20)
    result = nd.denoise(noisy, nd.BPFA(domain=domain, atoms=36), sigma=10, details=True)
    assert result.recipe.learned[0]["noise_std"] == pytest.approx(20, rel=0.05)
    assert rms(result.image - truth) < 7
    assert result.figures["atoms"].shape[0] == 6 * 8


def test_bpfa_does_not_fit_its_atoms_to_correlated_noise():
    truth = pair()[1]
    noisy = truth + 15 * blurred(truth.shape)
    ours, peer = (
        rms(nd.denoise(noisy, m) - truth) for m in (nd.BPFA(training_patches=2000), "bm3d")
    )
    assert ours < 1.15 * peer


def test_a_stack_shares_one_dictionary():
    steps = []
    method = nd.KSVD(sweeps=3, training_patches=500)
    result = nd.denoise([pair((40, 40))[0]] * 5, method, axes="TYX", progress=steps.append)
    assert sum(bool(step.losses) for step in steps) == 3
    np.testing.assert_allclose(result[0], result[4], atol=1e-3)


def test_halved_noise_has_the_predicted_variance():
    assert halved_power(np.ones((8, 8))) == pytest.approx(0.25)
    power = np.exp(-np.add.outer(np.arange(8) / 2, np.arange(8) / 6))
    noise = coloured_noise(np.random.default_rng(0), power, (4, 256, 256))
    assert halved_power(power).mean() == pytest.approx(halved(noise).var(), rel=0.1)


def test_the_second_scale_keeps_more_of_faint_wide_lines():
    truth = np.tile(1.5 * np.exp(-0.5 * ((np.arange(127) % 20 - 10) / 2) ** 2), (97, 1))
    methods = (nd.BPFA(training_patches=2000, atoms=36, multiscale=m) for m in (False, True))
    one, two = (rms(nd.denoise(truth + white(truth.shape), m, sigma=1) - truth) for m in methods)
    assert two < 0.9 * one
