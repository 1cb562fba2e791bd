"""Train the noise estimate's perceptron: `python -m napari_denoise.training.noise_estimate -h`.

Making the examples takes most of the time. They are kept beside the output, so a run resumes.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch
from safetensors import numpy as safetensors
from torch import Tensor

from napari_denoise.noise.blocks import RADIUS
from napari_denoise.noise.reading import perceptron
from napari_denoise.training.corpus import Corpus
from napari_denoise.training.noise_examples import Mosaics, noise_example

_WIDTH = 96
_PER_FILE = 1000
_COARSE_FIRST = torch.tensor(1 + 8 / (1 + RADIUS**2), dtype=torch.float32)
"""The coarsest frequencies are few, but decide what a denoiser keeps."""


def _examples(corpus: Corpus, count: int, folder: Path) -> dict[str, Tensor]:
    folder.mkdir(exist_ok=True)
    files = []
    for first in range(0, count, _PER_FILE):
        size = min(_PER_FILE, count - first)
        path = folder / f"{'held-out' if corpus.held_out else 'training'}-{first}-{size}"
        if not path.exists():
            rng = np.random.default_rng([corpus.held_out, first])
            made = [noise_example(corpus, rng) for _ in range(size)]
            arrays = {name: np.array([each[name] for each in made], "f4") for name in made[0]}
            safetensors.save_file(arrays, path.with_suffix(".partial"))
            path.with_suffix(".partial").replace(path)
        files.append(safetensors.load_file(path))
    return {name: torch.tensor(np.concatenate([f[name] for f in files])) for name in files[0]}


def _first_weights(examples: dict[str, Tensor]) -> dict[str, Tensor]:
    inner = [f"{n} {end}" for n in ("image", "bin", "summary", "verdict") for end in ("in", "out")]
    shapes = dict.fromkeys([*inner, "context", "pool", "advice"], (_WIDTH, _WIDTH))
    shapes |= {name: (examples[name].shape[-1], _WIDTH) for name in ("whole", "bins")}
    shapes |= {"spectrum": (_WIDTH, 64), "trust": (_WIDTH, 64), "level": (_WIDTH, 2)}
    weights = {}
    for name, (inputs, outputs) in shapes.items():
        size = 0.6 if outputs == _WIDTH else 0.05
        weights[name] = torch.randn(inputs, outputs) * size / inputs**0.5
        weights[f"{name} bias"] = torch.zeros(outputs)
    return {name: values.requires_grad_() for name, values in weights.items()}


def _loss(weights: dict[str, Tensor], batch: dict[str, Tensor]) -> Tensor:
    """Concave in the error, so that an ambiguous image gets the likelier reading, not a blend."""
    shares = batch["shares"]
    spectrum, excess, doubt = perceptron(
        weights, batch["whole"], batch["bins"], batch["calm"], shares
    )
    importance = shares.sqrt() / shares.sqrt().sum(1, keepdim=True)
    miss = excess - batch["excess"]
    # The curve's fit needs each point's own error, without what all points share.
    own = (miss - (miss * shares).sum(1, keepdim=True)).detach().abs() + 0.01
    of_bins = (miss.abs() + 0.1).sqrt() + 0.03 * (own * torch.exp(-doubt) + doubt)
    # Frequencies that hold hardly any noise matter little.
    of_spectrum = (spectrum - batch["spectrum"]).abs() * (batch["spectrum"] / 4).exp()
    loss: Tensor = (importance * of_bins).sum(1).mean() + (_COARSE_FIRST * of_spectrum).mean()
    return loss


def train(options: argparse.Namespace) -> float:
    """Write the weights, and return their loss on held-out images."""
    folder = options.output.with_suffix(".examples")
    held_out, training = (
        _examples(Mosaics(options.data, is_held_out, options.scenes), count, folder)
        for is_held_out, count in ((True, options.examples // 25), (False, options.examples))
    )
    torch.manual_seed(0)
    weights = _first_weights(training)
    optimiser = torch.optim.AdamW(weights.values(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, options.steps, pct_start=0.05)
    for _ in range(options.steps):
        chosen = torch.randint(options.examples, (128,))
        optimiser.zero_grad()
        _loss(weights, {name: values[chosen] for name, values in training.items()}).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimiser.step()
        schedule.step()
    arrays = {name: values.detach().half().numpy() for name, values in weights.items()}
    safetensors.save_file(arrays, options.output)
    return _loss(weights, held_out).item()


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="see docs/models.md")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--examples", type=int, default=90000)
    parser.add_argument("--steps", type=int, default=40000)
    parser.add_argument("--scenes", type=int, default=3000, help="specimens to generate")
    return parser.parse_args(arguments)


if __name__ == "__main__":
    print(f"held-out loss {train(parse(sys.argv[1:])):.4f}")
