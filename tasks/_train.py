"""Training and fine-tuning."""

from __future__ import annotations

from pathlib import Path

from hetufinder.core.errors import require_extra
from hetufinder.core.fields import from_options, options_of
from hetufinder.shell.tasks import TaskValues, task
from hetufinder.training.options import TrainOptions


@task(options_of(TrainOptions))
def train(values: TaskValues) -> Path:
    """Train or fine-tune HeTu-v2 on simulated skies and annotated sources.

    Each annotated source is rotated, flipped, scaled and dimmed at random, and placed in a new
    simulated sky. The run ends by writing model.onnx, which you can give as hetu_model.
    """
    with require_extra("train needs the environment that docs/training.md describes", "train"):
        from hetufinder.training.loop import train

    model = train(from_options(TrainOptions, values))
    print(f"wrote {model}")
    return model
