"""One label for each cutout."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hetufinder.core.errors import PartlyDone
from hetufinder.core.fields import from_options, option, options_of
from hetufinder.core.parsers import choice, many, text
from hetufinder.pipeline.settings import RunSettings
from hetufinder.read.settings import INPUTS, MISSING_BEAM, Ellipse
from hetufinder.segment.settings import NetworkSettings
from hetufinder.shell.tasks import TaskValues, task, without
from hetufinder.sky.classes import CLASSES

if TYPE_CHECKING:
    from astropy.table import Table


@dataclass(frozen=True)
class ClassifyOptions:
    inputs: tuple[str, ...] = option(*INPUTS)
    outfile: str = option("classes.csv", text, "The table to write.")
    classes: tuple[str, ...] = option(
        CLASSES, many(choice(*CLASSES)), "The classes to choose from."
    )
    beam: Ellipse | None = option(*MISSING_BEAM)


@task(without(options_of(ClassifyOptions, NetworkSettings, RunSettings), "hetu_do", "hetu_links"))
def classify(values: TaskValues) -> Table:
    """Classify the source at the centre of each FITS or PNG cutout.

    The table gives each cutout's file, label and score, and the probability of each class if a
    source is there. The label is 'none' if no source is at the centre. A cutout that cannot be read
    gets the label 'error', and the task then fails after it has written the table.
    """
    from hetufinder.compat.progress import compile_notice
    from hetufinder.output.writing import ProductPlan, table_product
    from hetufinder.pipeline.classify import classify_files
    from hetufinder.read.inputs import expand_inputs
    from hetufinder.shell.reporting import say

    options = from_options(ClassifyOptions, values)
    network = from_options(NetworkSettings, values)
    paths = expand_inputs(options.inputs)
    outfile = Path(options.outfile).expanduser()
    other_inputs = [
        Path(name).expanduser() for name in (*options.inputs, network.hetu_model) if name
    ]
    plan = ProductPlan(
        [table_product(outfile, lambda table: table)], [*paths, *other_inputs]
    ).checked()
    with compile_notice(quiet=values.get("quiet", False)):
        table, failures = classify_files(
            paths, network, options.classes or CLASSES, options.beam, values.get("ncores")
        )
    plan.write(table)
    if failures:
        raise PartlyDone(
            f"{len(failures)} of {len(paths)} cutouts are marked error in {outfile}. {failures[0]}"
        )
    say(values, f"wrote {len(paths)} rows in {outfile}")
    return table
