"""Joining another finder's components into sources."""

from __future__ import annotations

from dataclasses import dataclass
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
        "",
        text,
        "A catalogue of components from PyBDSF, Aegean, Selavy or FIRST, as FITS, VOTable or text.",
    )
    outfile: str = option(
        "associated.fits",
        text,
        "The file for that catalogue with the columns Hetu_id, Label and Score added.",
    )
    sources_outfile: str | None = option(
        None, text, "The file for the table of sources. None adds .sources to the name of outfile."
    )
    ra_column: str | None = option(
        None, text, "The catalogue's column of right ascension, if its name is not a usual one."
    )
    dec_column: str | None = option(
        None, text, "The catalogue's column of declination, if its name is not a usual one."
    )
    flux_column: str | None = option(
        None, text, "The catalogue's column of total flux, if its name is not a usual one."
    )
    flux_unit: str | None = option(
        None, text, "The unit of the catalogue's fluxes, in place of any that the table states."
    )


def _sources_name(outfile: Path) -> Path:
    """Return ``x.sources.fits`` for ``x.fits``, and ``x.sources.fits.gz`` for ``x.fits.gz``."""
    if outfile.suffix.lower() == ".gz":
        return Path(f"{_sources_name(outfile.with_suffix(''))}{outfile.suffix}")
    return outfile.with_suffix(f".sources{outfile.suffix}")


@task(FINDING_OPTIONS | options_of(AssociateOptions) | IGNORED_PYBDSF_OPTIONS)
def associate(values: TaskValues) -> tuple[Table, Table]:
    """Group the components of another finder's catalogue into physical sources.

    Each component is assigned to the source whose mask contains it. A second table lists those
    sources, with their summed flux and largest angular size.
    """
    from hetufinder.catalog.associated import associated_tables
    from hetufinder.catalog.foreign import ForeignColumns, component_fluxes_jy, component_positions
    from hetufinder.output.writing import ProductPlan, table_product
    from hetufinder.read import tables
    from hetufinder.read.images import read_image
    from hetufinder.shell.reporting import find_with_progress, say

    options = from_options(AssociateOptions, values)
    settings = Settings.from_values(values)
    if not options.catalog:
        raise InputError("No catalogue is named. Give catalog=.")
    catalogue_file = Path(options.catalog).expanduser()
    outfile = Path(options.outfile).expanduser()
    if outfile.is_dir():
        raise InputError(f"{outfile} is a folder. Name a file in it.")
    sources_outfile = Path(options.sources_outfile or _sources_name(outfile)).expanduser()
    if outfile.resolve() == sources_outfile.resolve():
        raise InputError(f"outfile and sources_outfile are both {outfile}. Give two names.")

    def as_written(table: Table) -> Table:
        return table if tables.is_plain_text(outfile) else tables.with_numbers(table)

    products = [
        table_product(outfile, lambda pair: as_written(pair[0])),
        table_product(sources_outfile, lambda pair: pair[1]),
    ]
    # Every mistake in the catalogue or the names is found before the image is searched.
    plan = ProductPlan(products, [catalogue_file, *settings.all_input_files()]).checked()
    catalogue = tables.read_table(catalogue_file, keep_text=True)
    columns = ForeignColumns(
        options.ra_column, options.dec_column, options.flux_column, options.flux_unit
    )
    positions = component_positions(catalogue, columns)
    flux_jy = component_fluxes_jy(catalogue, columns)
    tables.encode_table(as_written(catalogue), outfile)  # refuses columns that outfile cannot hold

    findings = find_with_progress(read_image(None, settings.read), settings)
    components, sources = associated_tables(findings.measurement, catalogue, positions, flux_jy)
    plan.write((components, sources))
    say(
        values,
        f"{len(components)} components in {outfile}; {len(sources)} sources in {sources_outfile}",
    )
    return tables.with_numbers(components), sources
