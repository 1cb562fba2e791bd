"""BPFA and K-SVD, on Set12's seven 256x256 images unless said otherwise."""

import numpy as np
import peers
from datasets import cropped, gaussian_cases, mean_psnr, real_cases, run_parts, timed
from matplotlib.figure import Figure
from scipy import ndimage

import napari_denoise as nd
from napari_denoise.engine.request import Request, Settings
from napari_denoise.engine.sinks import InMemory
from napari_denoise.engine.stack import Stack
from napari_denoise.run import run
from napari_denoise.work import Written

PAPER = {"patch": 6, "atoms": 36, "training_patches": 7200, "sweeps": 10, "iterations": 10}
PAPER |= {"bregman_steps": 1, "penalty": 3, "whiten": False, "multiscale": False}
PAPER_METHODS = {
    "gradient BPFA": nd.BPFA(**PAPER),
    "GradDLRec": nd.KSVD(sparsity=5, tolerance=0, **PAPER),
    "DLMRI": nd.KSVD(sparsity=5, tolerance=0, domain="image", **PAPER),
}


def defaults(data):
    """Ours are told nothing, and scikit-learn is told sigma."""
    cases = list(gaussian_cases(data, "set12", 25))[:7]
    results, peer = timed(lambda: [peers.dictionary(case.noisy, 25) for case in cases])
    print(f"scikit-learn | {mean_psnr(cases, results):.2f} dB | {peer / 7:.2f} s")
    for method in (kind(domain=d) for kind in (nd.BPFA, nd.KSVD) for d in ("gradient", "image")):
        nd.denoise(cases[0].noisy[:32, :32], method)
        runs, seconds = timed(
            lambda m=method: [nd.denoise(c.noisy, m, details=True) for c in cases]
        )
        levels = [run.recipe.learned[0].get("noise_std", np.nan) for run in runs]
        print(
            f"{method.name}, {method.domain}",
            f"{mean_psnr(cases, [run.image for run in runs]):.2f} dB",
            f"{seconds / 7:.2f} s | {peer / seconds:.1f} times faster",
            f"inferred sigma {min(levels):.1f} to {max(levels):.1f}",
            sep=" | ",
        )


def real(data):
    cases = list(real_cases(data, "fmd"))
    for method in ("bpfa", "bm3d"):
        print(
            f"FMD | {method} {mean_psnr(cases, [nd.denoise(c.noisy, method) for c in cases]):.2f}"
        )


def paper(data):
    """With the paper's settings, on the central 128x128 of images 01 and 05."""
    for sigma in (5, 10, 15, 20, 25, 50, 100):
        cases = [cropped(case, 128) for case in list(gaussian_cases(data, "set12", sigma))[0:5:4]]
        methods = [*PAPER_METHODS.values(), nd.BPFA()]
        results = ([nd.denoise(case.noisy, m, sigma=sigma) for case in cases] for m in methods)
        print(sigma, *(f"{mean_psnr(cases, each):.2f}" for each in results), sep=" | ")


def curves(data):
    """PSNR and HFEN after each iteration, on the centre of Barbara at sigma 20."""
    case = cropped(list(gaussian_cases(data, "set12", 20))[8], 192)
    figure = Figure((8, 3), layout="constrained")
    panels = figure.subplots(1, 2)
    for name, method in PAPER_METHODS.items():
        sink, images = InMemory(), []
        for step in run(Stack(case.noisy), Request(method, Settings(sigma=20)), sink):
            if isinstance(step, Written):
                images.append(sink.live.copy())
        images = images[-method.iterations :]
        hfen = [np.linalg.norm(ndimage.gaussian_laplace(each - case.truth, 1.5)) for each in images]
        for panel, values in zip(panels, ([case.psnr(each) for each in images], hfen), strict=True):
            panel.plot(range(1, len(values) + 1), values, ".-", label=name)
    for panel, label in zip(panels, ("PSNR, dB", "HFEN"), strict=True):
        panel.set(xlabel="iteration", ylabel=label)
    panels[0].legend()
    figure.savefig("docs/images/dictionary-curves.png", dpi=90)


if __name__ == "__main__":
    run_parts(__doc__, defaults, real, paper, curves)
