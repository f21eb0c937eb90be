"""The options of ``train``, and the schedules that they default to."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from hetufinder.core.fields import option
from hetufinder.core.parsers import choice, integer, many, number, text

DETECTOR, CLOSEUPS = "detector", "closeups"  # the stages of a run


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
        None, text, "First weights: 'shipped' or a checkpoint (.pt); None starts at random."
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
    """AdamW on a cosine for the small config; the paper's SGD with two drops for its own.

    Each stage goes through the rates on its own.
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
        count = self.steps[stage]
        warm_up = min(1.0, (step + 1) / min(1000 if self.is_papers else 300, count / 10))
        done = step / count
        if self.is_papers:
            return self.rate * warm_up * 0.1 ** ((done >= 21 / 27) + (done >= 25 / 27))
        return self.rate * warm_up * (0.505 + 0.495 * math.cos(math.pi * done))


def schedule_of(options: TrainOptions) -> Schedule:
    usual = (
        Schedule(270_000, 0, 9, 0.01, 128, True)
        if options.config == "paper"
        else Schedule(45_000, 0, 4, 2e-3, 192, False)
    )
    names = ("iterations", "closeup_iterations", "batch", "rate", "size")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    given.setdefault("closeup_iterations", given.get("iterations", usual.iterations))
    return replace(usual, **given)
