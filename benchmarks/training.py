"""What attention adds, and what fine-tuning does."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from datasets import gaussian_cases, mean_psnr, run_parts, stack_cases
from scipy import ndimage

import napari_denoise as nd
from napari_denoise.training.pretrain import parse, pretrain

MINUTES = 2
_BELL = np.exp(-0.5 * (np.arange(-6, 7) / 1.6) ** 2)
FILTERS = {
    "coarse noise": np.outer(_BELL, _BELL),
    "diagonal streaks": np.diag(_BELL),
    "ringing along rows": [[-0.6, 0, 1, 0, -0.6]],
    "a diagonal echo": [[1, 0], [0, 0.8]],
}


def ablation(data):
    """Trains into runs/, unless the files are there already. That wants a GPU."""
    cases = list(gaussian_cases(data, "set12", 25))
    Path("runs").mkdir(exist_ok=True)
    for attention in ("none", "local"):
        path = Path(f"runs/attention-{attention}.safetensors")
        if not path.exists():
            command = "compact gaussian --batch 48 --patch 128 --steps 4000 --scenes 4000 --seed 4"
            more = ["--attention", attention, "--data", str(data / "train"), "--output", str(path)]
            list(pretrain(parse([*command.split(), *more])))
        method = nd.LEMANet(weights=path, views=1)
        results = [nd.denoise(case.noisy, method, sigma=25) for case in cases]
        print(f"{attention} | {mean_psnr(cases, results):.3f}")


def _tuned(noisy, clean, axes):
    """The method after training, and what training said."""
    model = nd.train(noisy, clean, axes=axes, minutes=MINUTES)
    Path("runs").mkdir(exist_ok=True)
    return model.save("runs/tuned.safetensors", overwrite=True), model.summary


def _filtered_noise(shape, weights):
    noise = ndimage.convolve(np.random.default_rng(0).standard_normal(shape), [weights])
    return noise / noise.std()


def _report(name, case, axes, method, summary):
    before, after = (case.psnr(nd.denoise(case.noisy, m, axes=axes)) for m in ("auto", method))
    print(f"{name} | {before:.2f} -> {after:.2f} | {summary}")


def sequences(data):
    """With no clean images, a stack is scored as a user would apply the model: on itself."""
    for case, axes in stack_cases(data):
        _report(case.name, case, axes, *_tuned(case.noisy, None, axes))


def odd_noise(data):
    spots = next(case for case, _ in stack_cases(data) if case.name == "spots_t")
    for name, weights in FILTERS.items():
        noise = np.std(spots.noisy - spots.truth) * _filtered_noise(spots.truth.shape, weights)
        case = replace(spots, noisy=spots.truth + noise)
        _report(name, case, "TYX", *_tuned(case.noisy, None, "TYX"))


def _on_halves(data, with_clean):
    """It learns from the left half of a stack, and is scored on the right."""
    for case, axes in stack_cases(data):
        if case.name == "nuclei_z":
            noisy, truth = (np.split(each, 2, -1) for each in (case.noisy, case.truth))
            right = replace(case, noisy=noisy[1], truth=truth[1])
            clean = truth[0] if with_clean else None
            _report(case.name, right, axes, *_tuned(noisy[0], clean, axes))


def pairs(data):
    _on_halves(data, with_clean=True)


def unseen(data):
    _on_halves(data, with_clean=False)


def _transients(weights):
    """Cells that rise by the noise's std or twice that, and decay over 8 frames."""
    rng, centres = np.random.default_rng(0), 10 + 19 * np.argwhere(np.ones((5, 5)))
    truth, events = np.zeros((100, 96, 96)), []
    for centre in centres:
        cell = np.hypot(*(np.indices((96, 96)) - centre[:, None, None])) <= 4.5
        truth[:, cell] = 1
        for start in np.array([10, 55]) + rng.integers(30):
            events.append((cell, start, rng.choice([1, 2])))
            truth[start:, cell] += events[-1][2] * np.exp(-np.arange(100 - start) / 8)[:, None]
    noisy = truth + _filtered_noise(truth.shape, weights)
    tuned, summary = _tuned(noisy, None, "TYX")
    print(f"transients | {summary}")
    for name, method in (("auto", "auto"), ("tuned", tuned)):
        result = nd.denoise(noisy, method, axes="TYX")
        print(f"{name} | {-10 * np.log10(np.mean((result - truth) ** 2)):.2f} dB under the noise")
        for height in (1, 2):
            traces = [result[at - 9 : at + 1, c].mean(1) for c, at, h in events if h == height]
            trace = np.mean(traces, 0)
            print(f"{name} | {height} | kept {(trace[-1] - trace[:5].mean()) / height:.0%}")


def transients(data):
    _transients(FILTERS["a diagonal echo"])


def white_transients(data):
    _transients([[1]])


if __name__ == "__main__":
    run_parts(__doc__, ablation, sequences, odd_noise, pairs, unseen, transients, white_transients)
