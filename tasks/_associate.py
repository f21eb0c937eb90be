"""Joining another finder's components into sources."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from hetufinder.definitions import option, options_of, pick
from hetufinder.errors import InputError
from hetufinder.options import INERT, Options
from hetufinder.shell.tasks import Values, task, without
from hetufinder.values import text

if TYPE_CHECKING:
    from astropy.table import Table


@dataclass(frozen=True)
class AssociateOptions:
    catalog: str = option(
        "", text, "Components from PyBDSF, Aegean, Selavy or FIRST: FITS, VOTable or CSV."
    )
    outfile: str = option(
        "associated.fits", text, "The components with Hetu_id, Label and Score added."
    )
    sources_outfile: str | None = option(
        None, text, "The table of sources; None adds .sources to outfile's name."
    )
    ra_column: str | None = option(None, text, "If the catalogue does not use a usual name.")
    dec_column: str | None = option(None, text, "Likewise.")
    flux_column: str | None = option(None, text, "Likewise, for the total flux.")
    flux_unit: str | None = option(None, text, "Of that column, if it does not state one.")


@task(without(options_of(Options, AssociateOptions), "stop_at") | INERT)
def associate(values: Values) -> tuple[Table, Table]:
    """Give each component of a catalogue to the source whose mask holds it.

    It also writes a table of those sources, with their summed flux and largest angular size.
    """
    from hetufinder.image.radio_image import input_files
    from hetufinder.measure.association import ForeignColumns, component_fluxes_jy
    from hetufinder.output.associated import associated_tables
    from hetufinder.output.summary import progress
    from hetufinder.pipeline import STAGES, find_sources
    from hetufinder.shell.inputs import check_not_input
    from hetufinder.user_tables import read_table, write_table

    own, options = pick(AssociateOptions, values), pick(Options, values)
    if not own.catalog:
        raise InputError("No catalogue is named. Give catalog=.")
    source, outfile = Path(own.catalog).expanduser(), Path(own.outfile).expanduser()
    outputs = (
        outfile,
        Path(own.sources_outfile or outfile.with_suffix(f".sources{outfile.suffix}")).expanduser(),
    )
    for path in outputs:
        check_not_input(path, [source, *input_files(options)])
    catalogue, columns = (
        read_table(source),
        ForeignColumns(own.ra_column, own.dec_column, own.flux_column, own.flux_unit),
    )
    component_fluxes_jy(catalogue, columns)  # a mistake should not wait for the image
    with progress(STAGES, quiet=options.quiet) as announce:
        findings = find_sources(options, None, announce)
    tables = associated_tables(findings, catalogue, columns)
    for path, table in zip(outputs, tables, strict=True):
        write_table(path, table)
    if not options.quiet:
        print(
            f"{len(tables[0])} components in {outputs[0]}; {len(tables[1])} sources in {outputs[1]}"
        )
    return tables
