"""Train a shipped network: `python -m napari_denoise.training.pretrain --help`.

Every batch follows from the seed and the step number, so the same command resumes a stopped
run from its checkpoint and ends with the same weights.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from napari_denoise.networks.files import ARCHITECTURES, Network, read_model, save_network
from napari_denoise.networks.trainer import Trainer, learning_rate
from napari_denoise.runtime.device import choose_device
from napari_denoise.training.corpus import Corpus
from napari_denoise.training.loss import log_error, to_batch
from napari_denoise.training.tasks import TASKS

REPORT_EVERY = 500


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=ARCHITECTURES)
    parser.add_argument("task", choices=TASKS, help="noise of a known level, or of any kind")
    parser.add_argument("--data", type=Path, required=True, help="see docs/models.md")
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--start", type=Path, help="a model to take the first weights from")
    parser.add_argument("--channels", type=int, choices=[1, 3], default=1)
    parser.add_argument("--attention", choices=["local", "global", "none"], default="local")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--patch", type=int, default=96)
    parser.add_argument("--rate", type=float, default=5e-4)
    parser.add_argument("--weight-decay", type=float, default=0.1)
    parser.add_argument("--scenes", type=int, default=1500, help="specimens to generate")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    return parser.parse_args(arguments)


def _first_network(options: argparse.Namespace) -> Network:
    torch.manual_seed(options.seed)
    settings = {"attention": options.attention} if options.architecture == "lemanet" else {}
    network = ARCHITECTURES[options.architecture](options.channels, **settings)
    if options.start:
        own = network.state_dict()
        given = read_model(options.start)[0].state_dict()
        # A grey network lends a colour one all but its first and last layers.
        fitting = {name: item for name, item in given.items() if item.shape == own[name].shape}
        network.load_state_dict(own | fitting)
    return network


def pretrain(options: argparse.Namespace) -> Iterator[tuple[int, float]]:
    """Train; after each checkpoint, yield the step and the loss on held-out images."""
    device = choose_device(options.device)
    checkpoint = options.output.with_suffix(".checkpoint")
    if checkpoint.exists():
        network, notes, state = read_model(checkpoint)
    else:
        network, notes, state = _first_network(options), {"steps": 0}, {}
    trainer = Trainer(network.to(device), options.weight_decay)
    trainer.steps_taken = notes["steps"]
    for name, tensor in state.items():
        trainer.state[name].copy_(tensor)

    def draw(corpus: Corpus, seed: list[int], count: int) -> list[Tensor]:
        rng, task = np.random.default_rng(seed), TASKS[options.task]
        return to_batch(
            [task(corpus, rng, options.patch, options.channels) for _ in range(count)], device
        )

    def loss(noisy: Tensor, std: Tensor, correlation: Tensor, target: Tensor) -> Tensor:
        return log_error(network(noisy, std, correlation), std, target)

    held_out = draw(Corpus(options.data, True, options.scenes), [0], 12 * options.batch)
    corpus = Corpus(options.data, False, options.scenes)
    for step in range(trainer.steps_taken, options.steps):
        batch = draw(corpus, [options.seed, step, 1], options.batch)
        trainer.step(partial(loss, *batch), learning_rate(options.rate, step, options.steps))
        if trainer.steps_taken % REPORT_EVERY == 0 or trainer.steps_taken == options.steps:
            save_network(network, checkpoint, {"steps": trainer.steps_taken}, trainer.state)
            with torch.no_grad():
                score = loss(*held_out).item()
            yield trainer.steps_taken, score
    record = {key: value for key, value in vars(options).items() if not isinstance(value, Path)}
    save_network(network, options.output, record, dtype=torch.float16)


if __name__ == "__main__":
    for steps_taken, held_out_loss in pretrain(parse(sys.argv[1:])):
        print(f"step {steps_taken}: held-out loss {held_out_loss:.4f}", flush=True)
