"""Every method through every interface, on generated inputs. It needs a display and a Unix."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from math import prod
from pathlib import Path

import numpy as np
import peers
import psutil
from datasets import cropped, mean_psnr, real_cases, run_parts, timed
from inputs import HUGE, MANY, SMALL, STACK, saved, shapes, specimen
from matplotlib.figure import Figure

import napari_denoise as nd

EVERY = tuple(shapes())
CASES = {  # the share of the full inputs' pixels, the inputs, and the peer
    "auto": (1, EVERY, "FFDNet (authors)"),
    "bm3d": (1, EVERY, "bm3d package"),
    "ffdnet": (0.1, EVERY, "FFDNet (authors)"),
    "lemanet": (0.03, EVERY, "FFDNet (authors)"),
    "nl-means": (0.1, EVERY, "skimage nl-means"),
    "tv": (0.1, EVERY, "skimage tv"),
    "wavelet": (0.1, EVERY, "skimage wavelet"),
    "bpfa": (0.01, EVERY, "scikit-learn"),
    "ksvd": (0.01, EVERY, "scikit-learn"),
    "idip": (0.04, (SMALL, STACK), "bm3d package"),
    "bm3d-reference": (0.002, (SMALL, MANY), "bm3d package"),
    "dip": (0, (SMALL, MANY), "bm3d package"),
}


def watched(command, **options):
    """The lines that it prints, and the peak of its memory in MB up to each, and to its end."""
    with tempfile.TemporaryFile("w+") as errors:
        child = psutil.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, **options)
        os.set_blocking(child.stdout.fileno(), False)
        lines, peaks = [], [0]
        while child.poll() is None:
            now = child.memory_info().rss / 1e6
            peaks[-1] = max(peaks[-1], now)
            for line in child.stdout.readlines():
                lines.append(line)
                peaks.append(now)
            time.sleep(0.02)
        errors.seek(0)
        assert child.returncode == 0, errors.read()
        return lines + child.stdout.readlines(), peaks


def in_one_process(interface, method, paths, **options):
    """Seconds and peak memory for each file in turn."""
    script = Path(__file__).with_name("one_interface.py")
    lines, peaks = watched([sys.executable, script, interface, method, *paths], **options)
    return list(zip(map(float, lines), peaks, strict=False))


def as_command(method, path, *options, suffix=".tif"):
    """Seconds and peak memory of a whole process."""
    script = Path(sys.executable).with_name("napari-denoise")
    with tempfile.TemporaryDirectory() as folder:
        command = [script, "run", path, "-o", f"{folder}/out{suffix}", "--method", method, *options]
        (_, peaks), seconds = timed(watched, command)
    return seconds, max(peaks)


def peer_time(peer, shape, axes):
    """Scaled up from one plane of at most 512x512, as some would take hours."""
    part = [min(n, 512) if a in "YXS" else 1 for n, a in zip(shape, axes, strict=True)]
    plane = specimen(part, axes).squeeze()
    peer(plane[:32, :32])
    return timed(peer, plane)[1] * prod(shape) / plane.size


def table(data):
    """Cold is a process's first run, imports included. The command is a whole process."""
    print("method | input | shape | kernel | Python | widget | command | peer")
    for method in os.environ.get("METHODS", " ".join(CASES)).split():
        share, names, peer = CASES[method]
        inputs = [shapes(share)[name] for name in (SMALL, *names)]
        with tempfile.TemporaryDirectory() as folder:
            paths = [saved(Path(folder), *each) for each in inputs]
            as_command(method, paths[0])  # compiles, on a first use
            columns = [in_one_process(way, method, paths) for way in ("kernel", "python", "widget")]
            commands = [as_command(method, path) for path in paths[1:]]
        rows = zip(("cold", *names), inputs, *columns, [commands[0], *commands], strict=True)
        for name, (shape, axes), *measured in rows:
            cells = [f"{seconds:.3g} s, {peak:.0f} MB" for seconds, peak in measured]
            theirs = f"{peer} {peer_time(peers.by_name(data)[peer], shape, axes):.3g} s"
            print(method, name, "x".join(map(str, shape)), *cells, theirs, sep=" | ")


def small_planes(data):
    """The time in Python for 64x64 planes, over that for as many pixels in planes of 512x512."""
    counts = {"auto": 12, "bm3d": 12, "ffdnet": 4, "lemanet": 1, "nl-means": 8, "tv": 40}
    counts |= {"wavelet": 40, "bpfa": 2, "ksvd": 2}
    slow = dict.fromkeys(("idip", "bm3d-reference", "dip"), 1)
    for method in os.environ.get("METHODS", " ".join(counts | slow)).split():
        count, runs = (counts | slow)[method], 1 if method in slow else 5
        large, small = (specimen((count * (512 // n) ** 2, n, n), "TYX") for n in (512, 64))
        run = partial(nd.denoise, method=method, axes="TYX", neighbours=0)
        run(small[:1, :16, :16])
        best = np.min([[timed(run, each)[1] for each in (small, large)] for _ in range(runs)], 0)
        print(f"{method} | {best[0] / best[1]:.2f}")


def scaling(data):
    """Ten times the pixels from file to file, and two cores against one in Python."""

    def on_cores(count):
        cores = sorted(os.sched_getaffinity(0))[:count]
        return {"preexec_fn": lambda: os.sched_setaffinity(0, cores)}

    with tempfile.TemporaryDirectory() as name:
        for method in ("auto", "bm3d"):
            for kind in (STACK, HUGE):
                paths = [saved(Path(name), *shapes(share)[kind]) for share in (0.1, 1)]
                (short, low), (long, high) = (as_command(method, path) for path in paths)
                few, many = in_one_process("python", method, [paths[0], *paths])[1:]
                one, two = (
                    min(in_one_process("python", method, [paths[0]] * 4, **on_cores(count)))[0]
                    for count in (1, 2)
                )
                print(
                    f"{method} | {kind} | Python {many[0] / few[0]:.1f} times the time",
                    f"command {long / short:.1f} times, {low:.0f} to {high:.0f} MB",
                    f"two cores {one / two:.2f} times faster",
                    sep=" | ",
                )


def quality_against_time(data):
    """Told nothing, on the central 256x256 of every other FMD scene."""
    cases = [cropped(case, 256) for case in list(real_cases(data, "fmd"))[::8]]
    ours = {name: lambda image, name=name: nd.denoise(image, name) for name in nd.METHODS}
    figure = Figure((8, 4.6), layout="constrained")
    plot = figure.subplots()
    for label, methods in (("napari-denoise", ours), ("peers", peers.by_name(data))):
        points = []
        for name, run in methods.items():
            run(cases[0].noisy[:32, :32])
            results, times = zip(*(timed(run, case.noisy) for case in cases), strict=True)
            points.append((np.median(times), mean_psnr(cases, results)))
            plot.annotate(name, points[-1], (0, 4), textcoords="offset points", size=7, ha="center")
            print(f"{name} | {points[-1][1]:.2f} dB | {points[-1][0]:.3g} s")
        plot.scatter(*zip(*points, strict=True), label=label)
    plot.set(xscale="log", xlabel="seconds for one 256x256 image", ylabel="PSNR, dB")
    plot.legend()
    figure.savefig("docs/images/quality-against-time.png", dpi=100)


if __name__ == "__main__":
    run_parts(__doc__, table, small_planes, scaling, quality_against_time)
