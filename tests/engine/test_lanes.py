"""Blocks that run side by side."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from images import pair, rms
from threadpoolctl import threadpool_info, threadpool_limits

import napari_denoise as nd
from napari_denoise.contract import Kernel
from napari_denoise.engine import job
from napari_denoise.runtime.blas import with_serial_blas
from napari_denoise.runtime.lanes import lane_count
from napari_denoise.work import Step, at_once

PLANE = pair((96, 96))[0]
STACK = np.array([np.roll(PLANE, shift, 0) for shift in range(4 * lane_count())])


def method_that_runs(run):
    class Method(nd.Auto):
        def prepare_at(self, calibration, strength):
            return at_once(Kernel(run, margin=0, batch_pixels=1))

    return Method()


@pytest.mark.parametrize("method", ["auto", "bm3d"])
def test_lanes_give_the_pixels_of_one_block_after_another(method, monkeypatch):
    wide = np.hstack([PLANE] * 4 * lane_count())
    side_by_side = nd.denoise(wide, method, tile=160)
    monkeypatch.setattr(job, "lane_count", lambda: 10**6)
    assert rms(side_by_side - nd.denoise(wide, method, tile=160)) < 1e-3


def test_every_lane_works_at_once():
    all_there = threading.Barrier(lane_count(), timeout=20)

    def run(tiles):
        all_there.wait()
        return at_once(tiles)

    np.testing.assert_allclose(nd.denoise(STACK, method_that_runs(run), axes="TYX"), STACK)


def test_lanes_leave_torch_all_its_threads_elsewhere():
    before = torch.get_num_threads()
    nd.denoise(np.hstack([PLANE] * 4 * lane_count()), tile=160)
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(torch.get_num_threads).result() == torch.get_num_threads() == before


def test_a_failure_in_one_lane_is_raised_and_ends_the_others():
    started, ended = [], []

    def run(tiles):
        started.append(1)
        try:
            if np.allclose(np.corrcoef(tiles.ravel(), PLANE.ravel()), 1):
                raise ArithmeticError("the first plane")
            for _ in range(3000):
                time.sleep(0.01)
                yield Step(0)
        finally:
            ended.append(1)

    with pytest.raises(ArithmeticError, match="the first plane"):
        nd.denoise(STACK, method_that_runs(run), axes="TYX")
    deadline = time.monotonic() + 10
    while len(ended) < len(started) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert len(ended) == len(started) < len(STACK)


def test_blas_gets_its_threads_back_when_the_last_work_ends():
    def threads():
        pools = (each for each in threadpool_info() if each.get("threading_layer") == "pthreads")
        return min((each["num_threads"] for each in pools), default=None)

    if threads() is None:
        pytest.skip("this numpy's BLAS has no threads of its own")
    with threadpool_limits(2, "blas"):
        first, second = (with_serial_blas(Step(n) for n in range(2)) for _ in range(2))
        next(first), next(second)
        first.close()
        assert threads() == 1
        list(second)
        assert threads() == 2
