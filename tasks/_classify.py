"""One label for each cutout."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hetufinder.definitions import option, options_of, pick
from hetufinder.errors import InputError
from hetufinder.options import INPUTS, MISSING_BEAM, Ellipse, NetworkOptions, RunOptions
from hetufinder.segment.classes import CLASSES
from hetufinder.shell.tasks import Values, task
from hetufinder.values import choice, many, text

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


@task(options_of(ClassifyOptions, NetworkOptions, RunOptions))
def classify(values: Values) -> Table:
    """Classify the source at the centre of each FITS or PNG cutout.

    The table has file, label, score and the probability of each class, given that there is a
    source; the label is none if there is not. A cutout that cannot be read gets the label error,
    and the task fails once the table is written.
    """
    from hetufinder.output.summary import compile_notice
    from hetufinder.segment.backends import load_backend
    from hetufinder.segment.cutout import classified
    from hetufinder.shell.inputs import check_not_input, expand_inputs
    from hetufinder.user_tables import write_table

    options, network = pick(ClassifyOptions, values), pick(NetworkOptions, values)
    run = pick(RunOptions, values)
    paths, outfile = expand_inputs(options.inputs), Path(options.outfile).expanduser()
    check_not_input(outfile, [*paths, *map(Path, options.inputs)])
    backend = load_backend(network.hetu_model, network.hetu_device)
    with compile_notice(quiet=run.quiet):
        table, failures = classified(
            paths, backend, options.classes or CLASSES, options.beam, run.ncores
        )
    write_table(outfile, table)
    if failures:
        raise InputError(
            f"{len(failures)} of {len(paths)} cutouts are marked error in {outfile}. {failures[0]}"
        )
    if not run.quiet:
        print(f"wrote {len(paths)} rows in {outfile}")
    return table
