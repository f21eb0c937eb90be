"""Joining another finder's components into sources."""

from __future__ import annotations

from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from hetufinder.core.errors import InputError
from hetufinder.core.fields import from_options, option, options_of
from hetufinder.core.parsers import text
from hetufinder.pipeline.settings import FINDING_OPTIONS, IGNORED_PYBDSF_OPTIONS, Settings
from hetufinder.shell.tasks import TaskValues, task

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


@task(FINDING_OPTIONS | options_of(AssociateOptions) | IGNORED_PYBDSF_OPTIONS)
def associate(values: TaskValues) -> tuple[Table, Table]:
    """Give each component of a catalogue to the source whose mask holds it.

    It also writes a table of those sources, with their summed flux and largest angular size.
    """
    from hetufinder.catalog.associated import associated_tables
    from hetufinder.catalog.crossmatch import ForeignColumns, component_fluxes_jy
    from hetufinder.output.writing import ProductPlan, table_product
    from hetufinder.read.images import read_image
    from hetufinder.read.tables import read_table
    from hetufinder.shell.reporting import find_with_progress, say

    own = from_options(AssociateOptions, values)
    settings = Settings.from_values(values)
    if not own.catalog:
        raise InputError("No catalogue is named. Give catalog=.")
    source = Path(own.catalog).expanduser()
    outfile = Path(own.outfile).expanduser()
    sources_outfile = Path(
        own.sources_outfile or outfile.with_suffix(f".sources{outfile.suffix}")
    ).expanduser()
    products = [
        table_product(outfile, itemgetter(0)),
        table_product(sources_outfile, itemgetter(1)),
    ]
    plan = ProductPlan(products, [source, *settings.all_input_files()]).checked()
    catalogue = read_table(source)
    columns = ForeignColumns(own.ra_column, own.dec_column, own.flux_column, own.flux_unit)
    component_fluxes_jy(catalogue, columns)  # a mistake should not wait for the image
    findings = find_with_progress(read_image(None, settings.read), settings)
    components, sources = associated_tables(findings.measurement, catalogue, columns)
    plan.write((components, sources))
    say(
        values,
        f"{len(components)} components in {outfile}; {len(sources)} sources in {sources_outfile}",
    )
    return components, sources
