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
        "hetu_training", text, "Folder of the run. One with a checkpoint is resumed."
    )
    annotations: tuple[str, ...] = option(
        (), many(text), "Sets from annotate, whose sources are placed in the simulated skies."
    )
    config: str = option("small", choice("small", "paper"), "The network: 'small' or 'paper'.")
    start_from: str | None = option(
        None,
        text,
        "First weights: 'shipped', a checkpoint (.pt), or for the paper's config 'imagenet'.",
    )
    iterations: int | None = option(
        None, integer(0), "Steps of the detector; None is 45,000, or the paper's 270,000."
    )
    closeup_iterations: int | None = option(
        None, integer(0), "Steps of the close-up heads, which follow; None is as many again."
    )
    batch: int | None = option(
        None, integer(1), "Skies in a detector's step; None is 4, or the paper's 9."
    )
    rate: float | None = option(
        None, number(above=0), "Peak learning rate; None is 0.002, or 0.01."
    )
    size: int | None = option(
        None, integer(32, 2048), "Side of a detector's sky; None is 192, or 128.", "px"
    )
    calibration_skies: int = option(
        600, integer(0), "New skies on which the probabilities are fitted; 0 keeps the old fit."
    )
    pairs: str | None = option(
        None, text, "A table of a survey's pairs, for the prior of a link; None keeps FIRST's."
    )
    distinct_batches: int = option(
        0, integer(0), "Repeat this many batches, to overfit; 0 never repeats."
    )
    seed: int = option(1, integer(0), "Seed of the weights and the skies.")
    processes: int = option(
        1, integer(1), "Data-parallel processes, which share each batch; one a GPU."
    )
    hetu_device: str = option("cpu", choice("cpu", "cuda"), "Where to train.")
    ncores: int | None = option(None, integer(1), "Most cores to use; None is all.")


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
