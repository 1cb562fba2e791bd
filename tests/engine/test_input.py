import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from images import pair, rms, white

import napari_denoise as nd
from napari_denoise.engine.blocks import tile_spans
from napari_denoise.engine.job import Job
from napari_denoise.engine.settings import Settings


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
        ((40, 48, 3), "YXS"),
        ((40, 48, 4), "YXS"),
        ((40, 48, 2), "YXC"),
        ((6, 40, 48, 3), "ZYXS"),
        ((2, 5, 3, 40, 48), "TZCYX"),
    ],
)
def test_guessed_axes(shape, axes):
    assert nd.guess_axes(white(shape)) == axes


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 900), st.integers(1, 500), st.integers(0, 50), st.sampled_from([1, 3, 32]))
def test_tiles_cover_each_pixel_once_with_their_margins(length, largest, margin, alignment):
    covered = np.zeros(length, int)
    for read, write in tile_spans(length, largest, margin, alignment):
        covered[write] += 1
        assert read.start % alignment == 0
        assert read.start <= max(write.start - margin, 0)
        assert read.stop >= min(write.stop + margin, length)
    assert (covered == 1).all()


def test_given_noise_overrides_the_estimate():
    noisy, _ = pair()
    np.testing.assert_array_equal(nd.denoise(noisy, sigma=0), noisy)
    assert rms(nd.denoise(noisy, "bm3d", sigma=1) - noisy) < 1
    np.testing.assert_array_equal(
        nd.denoise(noisy, noise=nd.estimate_noise(noisy)), nd.denoise(noisy)
    )


def test_the_chosen_plane_is_finished_first():
    job = Job(
        9 + white((3, 2, 520, 520)), nd.TV(iterations=2), "ZCYX", Settings(), first=(2, 1, 0, 0)
    )
    next(step for step in job.run() if step.has_written)
    assert np.argwhere(job.result.any((2, 3))).tolist() == [[2, 1]]


def test_estimating_reads_little_of_a_huge_array():
    class Huge:
        shape, dtype, pixels_read = (1000, 50_000, 50_000), np.dtype("f4"), 0

        def __getitem__(self, index):
            shape = [axis.stop - axis.start for axis in index]
            self.pixels_read += np.prod(shape)
            return 3 * white(shape, seed=index[0].start)

    huge = Huge()
    assert nd.estimate_noise(huge).std(0) == pytest.approx(3, rel=0.02)
    assert huge.pixels_read < 1e6


def test_deep_chunks_are_decoded_once():
    class Chunked:
        chunks, dtype, shape, reads = (16, 64, 64), np.dtype(float), (32, 128, 100), 0

        def __getitem__(self, index):
            self.reads += 1
            return values[index]

    values, source = white(Chunked.shape), Chunked()
    np.testing.assert_array_equal(nd.denoise(source, "tv", axes="ZYX"), nd.denoise(values, "tv"))
    assert source.reads == 2 * 2 * 2
