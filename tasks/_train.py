"""Training and fine-tuning."""

from __future__ import annotations

from pathlib import Path

from hetufinder.definitions import options_of, pick
from hetufinder.errors import needing
from hetufinder.shell.tasks import Values, task
from hetufinder.training.options import TrainOptions


@task(options_of(TrainOptions))
def train(values: Values) -> Path:
    """Train or fine-tune HeTu-v2 on simulated skies and annotated sources.

    Each source is turned, flipped, scaled and dimmed at random, and placed whole in a new sky.
    The run ends with model.onnx, for hetu_model=.
    """
    with needing("train needs the environment that docs/training.md describes"):
        from hetufinder.training.loop import train

    model = train(pick(TrainOptions, values))
    print(f"wrote {model}")
    return model
