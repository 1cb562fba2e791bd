"""What attention adds, and what self-supervised fine-tuning does."""

import tempfile
from pathlib import Path

import numpy as np
from datasets import Case, gaussian_cases, mean_psnr, real_cases, run_parts
from scipy import ndimage

import napari_denoise as nd
from napari_denoise.training.pretrain import parse, pretrain

FILTERS = {
    "noise blurred along rows only": [np.exp(-0.5 * (np.arange(-6, 7) / 1.6) ** 2)],
    "ringing along rows": [[-0.6, 0, 1, 0, -0.6]],
    "a diagonal echo": [[1, 0], [0, 0.8]],
}


def ablation(data):
    """Trains into runs/, unless the files are there already."""
    cases = list(gaussian_cases(data, "set12", 25))
    Path("runs").mkdir(exist_ok=True)
    for attention in ("none", "global", "local"):
        path = Path(f"runs/attention-{attention}.safetensors")
        if not path.exists():
            command = (
                f"lemanet gaussian --attention {attention} --steps 1000 --rate 4e-4 --scenes 200"
            )
            list(
                pretrain(
                    parse([*command.split(), "--data", str(data / "train"), "--output", str(path)])
                )
            )
        results = [nd.denoise(case.noisy, nd.LEMANet(weights=path), sigma=25) for case in cases]
        print(f"{attention} | {mean_psnr(cases, results):.3f}")


def finetuning(data):
    """Two minutes on each stack, scored on that same stack, as a user would apply it."""
    real = list(real_cases(data, "fmd"))
    rng = np.random.default_rng(0)

    def filtered(case, weights):
        noise = ndimage.convolve(rng.standard_normal(case.truth.shape), weights)
        return Case(case.name, case.truth + 20 * noise / noise.std(), case.truth)

    stacks = {
        name: [filtered(case, weights) for case in real[4:6]] for name, weights in FILTERS.items()
    }
    stacks["real two-photon noise"] = real[24:26]
    for name, cases in stacks.items():
        stack = np.array([case.noisy for case in cases])
        model = nd.train(stack, axes="TYX", minutes=2)
        with tempfile.TemporaryDirectory() as folder:
            method = model.save(Path(folder) / "model.safetensors")
            before, after = (
                mean_psnr(cases, nd.denoise(stack, m, axes="TYX")) for m in ("auto", method)
            )
        print(f"{name} | {before:.2f} -> {after:.2f} | {model.summary}")


if __name__ == "__main__":
    run_parts(__doc__, ablation, finetuning)
