"""The options of ``train``, and the schedules that they default to."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from hetufinder.core.fields import option
from hetufinder.core.parsers import choice, integer, many, number, text

# The stages of a run.
DETECTOR = "detector"
CLOSEUPS = "closeups"


@dataclass(frozen=True)
class TrainOptions:
    outdir: str = option(
        "hetu_training",
        text,
        "The folder of the run. If it holds a checkpoint, that run is resumed.",
    )
    annotations: tuple[str, ...] = option(
        (),
        many(text),
        "Folders written by annotate. Their sources are placed in the simulated skies.",
    )
    config: str = option(
        "small",
        choice("small", "paper"),
        "The size of the network: 'small', as shipped, or 'paper', as in the HeTu-v2 paper.",
    )
    start_from: str | None = option(
        None,
        text,
        "The weights to start from: 'shipped', a checkpoint (.pt) or, with "
        "config='paper', 'imagenet'. None starts from random weights.",
    )
    iterations: int | None = option(
        None,
        integer(0),
        "The number of training steps of the detector. None means 45,000, or 270,000 with "
        "config='paper'.",
    )
    closeup_iterations: int | None = option(
        None,
        integer(0),
        "The number of training steps of the close-up heads, which are trained after the "
        "detector. None means the same as iterations.",
    )
    batch: int | None = option(
        None,
        integer(1),
        "The number of skies in each step of the detector. None means 4, or 9 with config='paper'.",
    )
    rate: float | None = option(
        None,
        number(above=0),
        "The peak learning rate. None means 0.002, or 0.01 with config='paper'.",
    )
    size: int | None = option(
        None,
        integer(32, 2048),
        "The side of the skies that the detector is trained on. None means 192, or 128 with "
        "config='paper'.",
        "px",
    )
    calibration_skies: int = option(
        600,
        integer(0),
        "The number of new skies on which the probabilities are calibrated. 0 keeps the existing "
        "calibration.",
    )
    pairs: str | None = option(
        None,
        text,
        "A table that counts the pairs of sources in a survey, to which the prior of a link is "
        "fitted. None keeps the existing prior, which is from FIRST.",
    )
    distinct_batches: int = option(
        0,
        integer(0),
        "Train on only this many batches, over and over, to test that the network can overfit. 0 "
        "never repeats a batch.",
    )
    seed: int = option(1, integer(0), "The random seed of the initial weights and of the skies.")
    processes: int = option(
        1,
        integer(1),
        "The number of data-parallel processes, which share each batch. Use one for each GPU.",
    )
    hetu_device: str = option("cpu", choice("cpu", "cuda"), "Where to train: 'cpu' or 'cuda'.")
    ncores: int | None = option(None, integer(1), "The most cores to use. None uses all.")


@dataclass(frozen=True, slots=True)
class Schedule:
    """The length, batch size and learning rates of a run.

    The small config uses AdamW with a cosine decay, and the paper's config uses SGD with two drops
    of the rate. Each stage starts the rates afresh.
    """

    iterations: int
    closeup_iterations: int
    batch: int
    rate: float
    size: int
    is_papers: bool

    @property
    def steps(self) -> dict[str, int]:
        return {DETECTOR: self.iterations, CLOSEUPS: self.closeup_iterations}

    def rate_at(self, step: int, stage: str = DETECTOR) -> float:
        """Return the learning rate at one step of a stage."""
        count = self.steps[stage]
        warm_up_steps = min(1000 if self.is_papers else 300, count / 10)
        rate = self.rate * min(1.0, (step + 1) / warm_up_steps)
        progress = step / count
        if not self.is_papers:
            return rate * (0.505 + 0.495 * math.cos(math.pi * progress))
        drops = sum(progress >= milestone for milestone in (21 / 27, 25 / 27))
        return rate * 0.1**drops


def schedule_of(options: TrainOptions) -> Schedule:
    """Return the config's default schedule, changed by the options that are given."""
    if options.config == "paper":
        default = Schedule(270_000, 0, batch=9, rate=0.01, size=128, is_papers=True)
    else:
        default = Schedule(45_000, 0, batch=4, rate=2e-3, size=192, is_papers=False)
    names = ("iterations", "closeup_iterations", "batch", "rate", "size")
    given = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    given.setdefault("closeup_iterations", given.get("iterations", default.iterations))
    return replace(default, **given)
