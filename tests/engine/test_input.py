import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from images import pair, rms, white

import napari_denoise as nd
from napari_denoise.engine.request import Request
from napari_denoise.engine.sinks import InMemory
from napari_denoise.engine.stack import Stack
from napari_denoise.engine.tiling import AxisTiling, Grid
from napari_denoise.run import run
from napari_denoise.work import Written


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.zeros((0, 5)), {}, "empty"),
        (np.zeros(9), {}, "two dimensions"),
        (np.zeros((9, 9), bool), {}, "bool"),
        (np.zeros((9, 9), complex), {}, "complex"),
        (np.full((9, 9), "a"), {}, "type str"),
        (np.zeros((9, 9)), {"axes": "ZYX"}, "don't fit"),
        (np.zeros((9, 9)), {"axes": "QX"}, "unknown letters"),
        (np.zeros((9, 9)), {"axes": "ZX"}, "one Y"),
        (np.zeros((9, 9, 9)), {"axes": "YXS"}, "Use C"),
        (np.zeros((9, 9)), {"sigma": -1}, "sigma"),
        (np.zeros((9, 9)), {"sigma": np.nan}, "sigma"),
        (np.zeros((9, 9)), {"sigma": 1, "noise": nd.NoiseModel.gaussian(1)}, "not both"),
        (np.zeros((9, 9)), {"noise": [nd.NoiseModel.gaussian(1)] * 2}, "2 noise models"),
        (np.zeros((9, 9)), {"method": "magic"}, "no method 'magic'"),
        (np.zeros((9, 9)), {"method": "tv", "neighbours": 1}, "cannot use neighbours"),
        (np.zeros((9, 9)), {"device": "abacus"}, "device"),
        (np.broadcast_to(np.uint8(0), (10**5, 10**4, 10**4)), {}, "needs 40,000.0 GB"),
    ],
)
def test_bad_input_names_its_cause(image, options, cause):
    with pytest.raises(nd.DenoiseError, match=cause):
        nd.denoise(image, **options)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((5, 40, 48), "ZYX"),
        ((3, 40, 48), "CYX"),
        ((40, 48, 3), "YXC"),
        ((40, 48, 4), "YXC"),
        ((40, 48, 11), "YXC"),
        ((200, 200, 40), "YXZ"),
        ((300, 80, 24), "ZYX"),
        ((40, 48, 2), "YXC"),
        ((6, 40, 48, 3), "ZYXC"),
        ((2, 5, 3, 40, 48), "TZCYX"),
    ],
)
def test_guessed_axes(shape, axes):
    assert nd.guess_axes(white(shape)) == axes


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 900), st.integers(1, 500), st.integers(0, 50), st.sampled_from([1, 3, 32]))
def test_tiles_cover_each_pixel_once_with_their_margins(length, largest, margin, alignment):
    covered = np.zeros(length, int)
    for [read], [write] in Grid([AxisTiling.even(length, largest, margin, alignment)], [0]).tiles():
        covered[write] += 1
        assert read.start % alignment == 0
        assert read.start <= max(write.start - margin, 0)
        assert read.stop >= min(write.stop + margin, length)
    assert (covered == 1).all()


def test_given_noise_overrides_the_estimate():
    noisy, _ = pair()
    np.testing.assert_array_equal(nd.denoise(noisy, sigma=0), noisy)
    assert rms(nd.denoise(noisy, "bm3d", sigma=1) - noisy) < 1
    np.testing.assert_allclose(
        nd.denoise(noisy, noise=nd.estimate_noise(noisy)), nd.denoise(noisy), rtol=1e-12
    )


def test_the_chosen_plane_is_finished_first():
    source, sink = Stack(9 + white((3, 2, 520, 520)), "ZCYX"), InMemory()
    work = run(source, Request(nd.TV(iterations=2)), sink, first=(2, 1, 0, 0))
    next(step for step in work if isinstance(step, Written))
    work.close()
    assert np.argwhere(sink.live.any((2, 3))).tolist() == [[2, 1]]


def test_estimating_reads_little_of_a_huge_array():
    class Huge:
        shape, dtype, pixels_read = (1000, 50_000, 50_000), np.dtype("f4"), 0

        def __getitem__(self, index):
            shape = [axis.stop - axis.start for axis in index]
            self.pixels_read += np.prod(shape)
            return 3 * white(shape, seed=index[0].start)

    huge = Huge()
    assert nd.estimate_noise(huge).std(0) == pytest.approx(3, rel=0.02)
    assert huge.pixels_read < 3e6


def test_deep_chunks_are_decoded_once():
    class Chunked:
        chunks, dtype, shape, reads = (16, 64, 64), np.dtype(float), (32, 128, 100), 0

        def __getitem__(self, index):
            self.reads += 1
            return values[index]

    values, source = white(Chunked.shape), Chunked()
    np.testing.assert_array_equal(nd.denoise(source, "tv", axes="ZYX"), nd.denoise(values, "tv"))
    assert source.reads == 2 * 2 * 2


@pytest.mark.parametrize("wrap", [np.asarray, da.from_array])
def test_an_xarray_has_its_dimensions_as_axes_and_keeps_its_coordinates(wrap):
    values = 50 + white((40, 48, 3))  # by its shape alone, RGB
    image = xr.DataArray(wrap(values), {"time": [0, 5, 9]}, ("y", "x", "time"), "a", {"b": 1})
    result = nd.denoise(image, "tv", details=True)
    assert result.recipe.axes == nd.guess_axes(image) == "YXT"
    assert isinstance(result.image.data, type(image.data))
    xr.testing.assert_identical(result.image, image.copy(data=nd.denoise(values, "tv", axes="YXT")))
    assert nd.estimate_noise(image).std(50) == pytest.approx(1, rel=0.1)
    assert nd.assess(image, image).findings[0].startswith("Noise is left")


def test_the_noise_of_a_colour_is_the_one_that_a_run_uses():
    image = 50 + white((64, 64, 3)) + white((64, 64, 1), 2)
    used = nd.denoise(image, "tv", details=True).recipe.noise
    assert used[0].colour_correlation[1] > 0.3
    assert used == tuple(nd.estimate_noise(image, channel=n) for n in range(3))
