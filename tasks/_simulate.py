"""Simulated, fully annotated skies."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hetufinder.core.fields import from_options, option, options_of
from hetufinder.core.parsers import integer, text
from hetufinder.shell.tasks import TaskValues, task


@dataclass(frozen=True)
class SimulateOptions:
    outdir: str = option("hetu_simulated", text, "The folder for the simulated set.")
    count: int = option(100, integer(1), "The number of skies.")
    size: int = option(192, integer(32, 2048), "The side of each sky.", "px")
    seed: int = option(
        0,
        integer(0),
        "The random seed. train makes the same skies from the same seed. Its default is 1, so the "
        "skies of seed 0 are new to the network.",
    )


@task(options_of(SimulateOptions))
def simulate(values: TaskValues) -> Path:
    """Simulate skies with every source's class and mask, as Labelme and COCO files."""
    from hetufinder.training.datasets import write_coco, write_example
    from hetufinder.training.sky import simulated_example

    options = from_options(SimulateOptions, values)
    folder = Path(options.outdir).expanduser()
    examples = (simulated_example(options.seed, n, options.size) for n in range(options.count))
    write_coco(folder / "annotations.json", [write_example(folder, one) for one in examples])
    print(f"wrote {options.count} skies in {folder}")
    return folder / "annotations.json"
