"""Train a shipped network: `python -m napari_denoise.training.pretrain --help`.

Every batch follows from the seed and the step number, so the same command resumes a stopped
run from its checkpoint. With `--steps`, it ends with the same weights.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from napari_denoise.networks.ffdnet import FFDNetModule
from napari_denoise.networks.files import Network, read_model, save_network
from napari_denoise.networks.fusion import COMPACT, FusionModule
from napari_denoise.networks.integers import measure_ranges
from napari_denoise.networks.lemanet import LEMANetModule
from napari_denoise.networks.trainer import Trainer, learning_rate
from napari_denoise.runtime.device import choose_device
from napari_denoise.synthetic.draws import Draws
from napari_denoise.training.pretraining.corpus import Corpus
from napari_denoise.training.pretraining.loss import log_error
from napari_denoise.training.pretraining.tasks import TARGETS, TASKS, Examples

REPORT_SECONDS = 30
_ARCHITECTURES: dict[str, Callable[..., Network]] = {
    "lemanet": partial(LEMANetModule, widths=(64, 128, 192), blocks=(2, 2, 1, 2, 2), gated=True),
    "compact": partial(LEMANetModule, **COMPACT),
    "fusion": FusionModule,
    "ffdnet": FFDNetModule,
}
_TASK_NAMES = {"gaussian-textured": "gaussian", "blind-extended": "blind"}
"""Names that the manual of 0.1.0 gave to mixes that are now part of these."""


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architecture", choices=_ARCHITECTURES)
    parser.add_argument(
        "task",
        type=lambda name: _TASK_NAMES.get(name, name),
        choices=TASKS,
        help="planes with noise of a known level, of any kind, or both; as-white, for ffdnet; or "
        "stacks, for fusion",
    )
    parser.add_argument("--data", type=Path, required=True, help="see docs/models.md")
    parser.add_argument("--output", type=Path, required=True)
    length = parser.add_mutually_exclusive_group(required=True)
    length.add_argument("--steps", type=int)
    length.add_argument("--minutes", type=float)
    parser.add_argument("--start", type=Path, help="a model to take the first weights from")
    parser.add_argument("--channels", type=int, choices=[1, 3], default=1)
    parser.add_argument("--attention", choices=["local", "global", "none"])
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--patch", type=int, default=96)
    parser.add_argument("--rate", type=float, default=2.5e-4)
    parser.add_argument("--weight-decay", type=float, default=0.7)
    parser.add_argument("--scenes", type=int, default=1500, help="specimens to generate")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--pool", type=int, default=1, help="generate for 16 times so many steps at once"
    )
    parser.add_argument("--compile", action="store_true", help="faster on a GPU, after a minute")
    options = parser.parse_args(arguments)
    if (options.architecture == "fusion") != (options.task == "stacks"):
        parser.error("the architecture fusion and the task stacks go together")
    return options


def _first_network(options: argparse.Namespace) -> Network:
    torch.manual_seed(options.seed)
    settings = {"attention": options.attention} if options.attention else {}
    network = _ARCHITECTURES[options.architecture](options.channels, **settings)
    if options.start:
        given = read_model(options.start)[0]
        # A grey network lends a colour one all but its first and last layers, and the fusion
        # network its second half.
        taker = network if type(given) is type(network) else network.get_submodule("denoiser")
        own = taker.state_dict()
        fitting = {
            k: v for k, v in given.state_dict().items() if k in own and v.shape == own[k].shape
        }
        taker.load_state_dict(own | fitting)
    return network


def pretrain(options: argparse.Namespace) -> Iterator[tuple[int, float]]:
    """Train; after each checkpoint, yield the step and the loss on held-out images."""
    device = choose_device(options.device)
    network = _first_network(options).to(device)
    trainer = Trainer(network, options.weight_decay)
    checkpoint = options.output.with_suffix(".checkpoint")
    seconds = trainer.resume(checkpoint)

    def draw(corpus: Corpus, pool: int, *seed: int) -> list[Examples]:
        task, draws = TASKS[options.task], Draws([corpus.held_out, *seed], device)
        examples = task(draws, corpus, pool * options.batch, options.patch, options.channels)
        size = len(examples.target) // (TARGETS * pool)
        return [examples.rows(slice(n * size, (n + 1) * size)) for n in range(TARGETS * pool)]

    def loss(batch: Examples) -> Tensor:
        return log_error(network(*batch.inputs), batch)

    corpus_of = partial(
        Corpus, options.data, options.output.parent, scenes=options.scenes, device=device
    )
    held_out, corpus = draw(corpus_of(held_out=True), 1)[::3], corpus_of(held_out=False)
    fast_loss = loss
    if options.compile:
        fast_loss = torch.compile(loss, dynamic=False, mode="reduce-overhead")
    pooled = TARGETS * options.pool
    steps, reported = options.steps or float("inf"), seconds
    first_step = trainer.steps_taken
    while trainer.steps_taken < steps:
        began, is_first = time.monotonic(), trainer.steps_taken == first_step
        for batch in draw(corpus, options.pool, options.seed, trainer.steps_taken // pooled):
            if trainer.steps_taken < steps:
                rate = learning_rate(options.rate, trainer.steps_taken, steps)
                trainer.update(partial(fast_loss, batch), rate)
        if not is_first:  # which may have been spent compiling
            seconds += time.monotonic() - began
        if options.minutes and seconds:
            steps = trainer.steps_taken * 60 * options.minutes / seconds
        if seconds >= reported + REPORT_SECONDS or trainer.steps_taken >= steps:
            trainer.save(checkpoint, seconds)
            with torch.no_grad():
                score = torch.stack([loss(batch) for batch in held_out]).mean().item()
            reported = seconds
            yield trainer.steps_taken, score
    if isinstance(network, FusionModule):
        batches = draw(corpus_of(held_out=True), 1, 1)
        measure_ranges(network, [batch.inputs for batch in batches])
    record = {key: value for key, value in vars(options).items() if not isinstance(value, Path)}
    save_network(network, options.output, record | {"steps": trainer.steps_taken}, torch.float16)


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    for steps_taken, held_out_loss in pretrain(parse(sys.argv[1:])):
        print(f"step {steps_taken}: held-out loss {held_out_loss:.4f}", flush=True)
