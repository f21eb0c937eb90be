"""Plots of a training run and of an evaluation."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hetufinder.core.arrays import Floats
from hetufinder.core.files import atomic_write
from hetufinder.sky.classes import CLASSES


def _save(path: Path, figure: Figure) -> None:
    with atomic_write(path) as draft:
        figure.savefig(draft, format="png", dpi=110)


def plot_losses(path: Path, metrics: Path) -> None:
    """Plot each stage's losses and accuracies. Steps that a resumed run repeated count once."""
    stages: dict[str, dict[int, dict[str, float]]] = {}
    for row in map(json.loads, metrics.read_text().splitlines()):
        stages.setdefault(row["stage"], {})[row["step"]] = row
    figure = Figure((11, 4.5), layout="constrained")
    panels = figure.subplots(1, len(stages), squeeze=False)[0]
    for axes, (stage, rows) in zip(panels, stages.items(), strict=True):
        steps = sorted(rows)
        for name in rows[steps[-1]]:
            if name.startswith("loss") or name.endswith("accuracy"):
                axes.plot(steps, [rows[step].get(name, np.nan) for step in steps], label=name)
        axes.set(xlabel="step", title=stage)
        axes.legend(fontsize=8)
    _save(path, figure)


def plot_precision(path: Path, curves: dict[str, Floats]) -> None:
    """Plot each class's precision against recall, with one panel for each mask overlap."""
    figure = Figure((11, 4.5), layout="constrained")
    panels = figure.subplots(1, len(curves))
    for axes, (overlap, precision) in zip(panels, curves.items(), strict=True):
        for name, values in zip(CLASSES, precision.T, strict=True):
            recall = np.linspace(0, 1, len(values))
            axes.plot(recall, np.where(values < 0, np.nan, values), label=name)
        axes.set(
            xlabel="recall", ylabel="precision", title=f"Mask overlap {overlap}", ylim=(0, 1.02)
        )
        axes.legend()
    _save(path, figure)
