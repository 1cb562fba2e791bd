"""Warm wall time against peers, in one run."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import peers
from datasets import gaussian_cases, mean_psnr, real_cases, run_parts, timed

import napari_denoise as nd


def best_of(count, function):
    return min((timed(function) for _ in range(count)), key=lambda pair: pair[1])


def ours(cases, method):
    results, seconds = best_of(4, lambda: [nd.denoise(c.noisy, method, sigma=25) for c in cases])
    print(f"{method!r} | {mean_psnr(cases, results):.3f} dB | {seconds:.3f} s")
    return seconds


def bm3d(data):
    cases = list(gaussian_cases(data, "set12", 25))
    times = [ours(cases, nd.BM3D(profile=profile)) for profile in ("normal", "fast")]
    peers.bm3d(cases[0].noisy[:64, :64], 25)
    results, seconds = timed(lambda: [peers.bm3d(c.noisy, 25) for c in cases])
    print(f"bm3d package | {mean_psnr(cases, results):.3f} dB | {seconds:.1f} s")
    print("times faster:", *(f"{seconds / each:.0f}" for each in times))


def vapoursynth(data):
    """Run with OMP_NUM_THREADS=1, and VAPOURSYNTH_PYTHON naming the peer's interpreter."""
    if os.environ.get("OMP_NUM_THREADS") != "1" or "VAPOURSYNTH_PYTHON" not in os.environ:
        print(vapoursynth.__doc__)
        return
    cases = list(gaussian_cases(data, "set12", 25))
    own = ours(cases, nd.BM3D(profile="fast"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "images.npz"
        np.savez(path, *(case.noisy for case in cases))
        script = Path(__file__).with_name("vapoursynth_peer.py")
        seconds = float(subprocess.check_output([os.environ["VAPOURSYNTH_PYTHON"], script, path]))
        score = mean_psnr(cases, list(np.load(path).values()))
    print(
        f"vapoursynth-bm3dcpu | {score:.3f} dB | {seconds:.3f} s |",
        f"ours {seconds / own:.1f} times faster",
    )


def auto(data):
    stack = np.array([case.noisy for case in real_cases(data, "fmd")][:4] * 6)
    own = best_of(3, lambda: nd.denoise(stack, axes="TYX", device="cpu"))[1] / len(stack)
    peer = best_of(3, lambda: [peers.ffdnet(data, plane, 25) for plane in stack[:8]])[1] / 8
    print(
        f"a 512x512 plane | auto {own:.3f} s | FFDNet {peer:.3f} s | {peer / own:.1f} times faster"
    )


if __name__ == "__main__":
    run_parts(__doc__, bm3d, vapoursynth, auto)
