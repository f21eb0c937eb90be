"""The products of ``find_diffuse``: a table, regions and a picture of the nested boxes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from hetufinder.catalog.outlines import COLOURS
from hetufinder.catalog.physical_list import diffuse_table
from hetufinder.core.errors import InputError
from hetufinder.output.formats.fits import table_cards, write_fits_table
from hetufinder.output.formats.overlays import ds9_polygons
from hetufinder.output.writing import Product, ProductPlan, save_figure, write_lines
from hetufinder.pipeline.findings import Findings
from hetufinder.plot.diffuse import diffuse_figure, diffuse_rings
from hetufinder.read.tables import check_table_name
from hetufinder.sky.classes import DIFFUSE


def plan_diffuse_products(outfile: Path, inputs: Sequence[Path]) -> ProductPlan:
    regions = Path(f"{outfile.with_suffix('')}.reg")
    picture = Path(f"{outfile.with_suffix('')}.png")
    if outfile in (regions, picture):
        raise InputError("outfile is the FITS table, so it cannot end in .reg or .png.")
    check_table_name(outfile)
    products = [
        Product(outfile, _write_table),
        Product(regions, _write_regions),
        Product(picture, lambda draft, findings: save_figure(draft, diffuse_figure(findings))),
    ]
    return ProductPlan(products, inputs).checked()


def _write_table(draft: Path, findings: Findings) -> None:
    assert findings.diffuse is not None
    table = diffuse_table(findings.measurement, findings.diffuse)
    write_fits_table(draft, table, table_cards(findings.image))


def _write_regions(draft: Path, findings: Findings) -> None:
    shapes = []
    for number, box, rings in diffuse_rings(findings):
        shapes.append((box, f"color=cyan text={{{DIFFUSE} {number}}}"))
        shapes += [(ring, f"color={COLOURS[DIFFUSE]} tag={{Hetu_id {number}}}") for ring in rings]
    write_lines(draft, ds9_polygons(findings.image.geometry, shapes))
