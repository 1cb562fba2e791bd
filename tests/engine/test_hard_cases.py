"""Inputs that break other denoisers. The engine handles each once, for every method."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from images import cells, pair, poisson, rms, white

import napari_denoise as nd
from napari_denoise.contract import slice_by_slice
from napari_denoise.engine.plan import cast

pytestmark = pytest.mark.parametrize("method", ["auto", "bm3d"])


def test_ct_regions_keep_their_values(method):
    radius = np.hypot(*np.indices((256, 256)) - 128)
    truth = np.select([radius < 20, radius < 50, radius < 80], [3000, 40, -100], -1000)
    noisy = np.where(radius < 110, truth + 20 * white(truth.shape), -1024).round().astype(np.int16)
    result = nd.denoise(noisy, method)
    for low, high, value in [(0, 17, 3000), (23, 47, 40), (53, 77, -100), (83, 107, -1000)]:
        region = result[(radius >= low) & (radius < high)]
        assert region.mean() == pytest.approx(value, abs=2)
        assert region.std() < 15
    assert (result[radius > 140] == -1024).all()


def test_same_dtype_does_not_wrap_around(method):
    edge = np.where(np.arange(96) < 48, 0, 65535) + 2000 * white((96, 96))
    noisy = edge.clip(0, 65535).astype(np.uint16)
    result = nd.denoise(noisy, method, dtype="same")
    assert result.dtype == np.uint16
    np.testing.assert_array_equal(result, np.rint(nd.denoise(noisy, method)).clip(0, 65535))
    assert cast(np.array([-0.6, 1.5, 255.6]), np.dtype("u1")).tolist() == [0, 2, 255]


def test_wide_integers_keep_their_precision(method):
    noisy, truth = pair()
    result = nd.denoise((noisy + 2**40).round().astype(np.int64), method)
    assert result.dtype == np.float64
    assert rms(result - 2**40 - truth) < 4


def test_missing_values_stay_and_do_not_spread(method):
    noisy, truth = pair()
    noisy[:9], noisy[40, 40], noisy[60, 60] = np.nan, np.nan, -np.inf
    result, valid = nd.denoise(noisy, method), np.isfinite(noisy)
    np.testing.assert_array_equal(result[~valid], noisy[~valid])
    assert rms((result - truth)[valid]) < 4


def test_blank_planes_come_back_unchanged(method):
    noisy = pair()[0].clip(1, 254).astype(np.uint8)
    stack = np.array([0 * noisy, noisy, 0 * noisy + 255])
    result = nd.denoise(stack, method, axes="ZYX")
    np.testing.assert_array_equal(result[::2], stack[::2])
    assert rms(result[1] - nd.denoise(noisy, method)) < 0.05


def test_the_one_plane_with_data_is_found(method):
    noisy, truth = pair()
    stack = np.zeros((200, 96, 96))
    stack[137] = noisy
    assert rms(nd.denoise(stack, method)[137] - truth) < 4


@pytest.mark.parametrize("count", [2, 6])
def test_unnamed_channels_are_as_good_as_alone(method, count):
    gains = np.array([1, 30, 4, 100, 2, 9])[:count, None, None]
    truth = np.array([3 + 30 * cells(seed=seed) for seed in range(count)])
    noisy = gains * poisson(truth)
    for plane, together in zip(noisy, nd.denoise(noisy, method), strict=True):
        np.testing.assert_allclose(together, nd.denoise(plane, method), rtol=1e-5)


def test_dim_planes_keep_their_means(method):
    brightness = np.where(abs(np.arange(16) - 7.5) < 2, 200, 0)[:, None, None]
    noisy = poisson(1 + brightness * cells((64, 64)))
    result = nd.denoise(noisy, method)
    np.testing.assert_allclose(result.mean((1, 2)), noisy.mean((1, 2)), rtol=0.005)
    assert result[0].std() < 0.3


def test_hot_pixels_do_not_smear_and_can_be_removed(method):
    noisy, truth = pair()
    hot = np.zeros(noisy.shape, bool)
    hot[[0, 20, 50, 70], [30, 20, 95, 44]] = True
    spoiled = np.where(hot, 65535, noisy)
    kept = nd.denoise(spoiled, method)
    assert (kept[hot] == 65535).all()
    assert np.abs(kept - truth)[~hot].max() < 25
    assert np.abs(nd.denoise(spoiled, method, remove_hot_pixels=True) - truth)[hot].max() < 25


def test_stripes_are_removed(method):
    noisy, truth = pair((256, 256))
    error = nd.denoise(noisy + 8 * white((256, 1), 5), method) - truth
    assert np.diff(error.mean(1)).std() < 1.5
    assert rms(error) < 5


def test_alpha_is_untouched_and_grey_saved_as_rgb_is_grey(method):
    noisy = pair()[0].clip(0, 255).astype(np.uint8)
    alpha = np.random.default_rng(0).integers(0, 256, noisy.shape, np.uint8)
    result = nd.denoise(np.dstack([noisy, noisy, noisy, alpha]), method)
    np.testing.assert_array_equal(result[..., 3], alpha)
    np.testing.assert_allclose(result[..., 1], nd.denoise(noisy, method), atol=1e-3)


def test_the_order_of_axes_does_not_matter(method):
    stack = 50 + white((2, 3, 2, 40, 48)) * [[[1]], [[4]]]
    expected = nd.denoise(stack, method, axes="TZCYX")
    moved = nd.denoise(stack.transpose(4, 0, 2, 3, 1), method, axes="XTCYZ")
    assert rms(moved.transpose(1, 4, 2, 3, 0) - expected) < 1e-3


@pytest.mark.parametrize("options", [{}, {"tile": 160, "neighbours": 1, "dtype": "same"}])
def test_dask_arrays_give_the_same(method, options):
    stack = (50 + 9 * white((5, 2, 70, 200))).astype(np.uint8)
    lazy = nd.denoise(da.from_array(stack, chunks=(2, 1, 50, 48)), method, **options)
    assert isinstance(lazy, da.Array)
    np.testing.assert_allclose(lazy.compute(), nd.denoise(stack, method, **options), rtol=1e-6)


def test_out_of_memory_is_retried_with_smaller_tiles(method):
    class Cramped(nd.Denoiser):
        name = "cramped"

        def fit(self, sample):
            kernel = yield from nd.METHODS[method]().fit(sample)

            def run(tiles):
                if tiles.size > 160**2:
                    raise MemoryError
                return kernel.run(tiles)

            return replace(kernel, apply=slice_by_slice(run))

    noisy, _ = pair((300, 280))
    assert rms(nd.denoise(noisy, Cramped()) - nd.denoise(noisy, method)) < 1
