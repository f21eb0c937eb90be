"""The files that the ``compare`` task writes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.table import Table, hstack
from matplotlib.figure import Figure

from hetufinder.compat.comparison import Comparison, signal_to_noise
from hetufinder.compat.comparison_page import write_comparison_report
from hetufinder.core.files import write_json
from hetufinder.output.writing import (
    RECORD_ENDING,
    Product,
    ProductPlan,
    save_figure,
    table_product,
)
from hetufinder.plot.panels import show_plane

_COLUMNS = [
    "Source_id",
    "RA",
    "DEC",
    "Total_flux",
    "E_Total_flux",
    "Peak_flux",
    "Isl_rms",
    "S_Code",
]


def _figure(comparison: Comparison) -> Figure:
    """Draw the flux ratios, the offsets, and the sources that only one finder has."""
    figure = Figure((16, 5.5), layout="constrained")
    fluxes, offsets, sky = figure.subplots(1, 3)
    _, theirs = comparison.pairs
    for name, rows in (
        ("one Gaussian in PyBDSF", theirs["S_Code"] != "M"),
        ("several", theirs["S_Code"] == "M"),
    ):
        fluxes.plot(signal_to_noise(theirs)[rows], comparison.flux_ratios[rows], ".", label=name)
        offsets.plot(*comparison.offsets_arcsec[:, rows], ".")
    fluxes.axhline(1, color="k", linewidth=0.5)
    fluxes.set(xlabel="peak / rms", ylabel="hetufinder / PyBDSF", title="Total flux")
    fluxes.set_xscale("log" if len(theirs) else "linear")
    fluxes.legend()
    offsets.set(xlabel="east (arcsec)", ylabel="north (arcsec)", title="hetufinder minus PyBDSF")
    findings = comparison.findings
    show_plane(sky, findings, "ch0", "Found by one only")
    for name, table, marker in (
        ("hetufinder", comparison.only_ours, "o"),
        ("PyBDSF", comparison.only_theirs, "s"),
    ):
        xy = findings.image.geometry.to_pixels(np.asarray(table["RA"]), np.asarray(table["DEC"]))
        sky.plot(*xy, marker, markerfacecolor="none", label=f"{name} ({len(table)})")
    sky.legend()
    return figure


def plan_comparison(folder: Path, inputs: Sequence[Path], *, report: bool) -> ProductPlan:
    """Return the files to be written from a ``Comparison``."""
    products = [
        table_product(folder / "matched.csv", _matched_table),
        table_product(folder / "only_hetufinder.csv", lambda found: found.only_ours[_COLUMNS]),
        table_product(folder / "only_pybdsf.csv", lambda found: found.only_theirs[_COLUMNS]),
        table_product(folder / "regions.csv", _regions_table),
        Product(folder / "summary.json", lambda draft, found: write_json(draft, found.figures())),
        Product(folder / "comparison.png", lambda draft, found: save_figure(draft, _figure(found))),
    ]
    if report:
        products.append(Product(folder / "report.html", write_comparison_report))
    return ProductPlan(products, inputs, folder / f"compare{RECORD_ENDING}").checked()


def _regions_table(comparison: Comparison) -> Table:
    regions = comparison.regions
    ra_deg, dec_deg = comparison.findings.image.geometry.to_sky(*regions.xy.T)
    columns = {"Region": np.arange(1, len(ra_deg) + 1), "Verdict": regions.verdict}
    columns |= {"RA": ra_deg, "DEC": dec_deg}
    for name, sources, share in (
        ("hetufinder", comparison.ours, regions.ours),
        ("pybdsf", comparison.theirs, regions.theirs),
    ):
        ids: list[list[str]] = [[] for _ in ra_deg]
        for region, source_id in zip(share.region, sources["Source_id"], strict=True):
            ids[region].append(str(source_id))
        columns[f"Total_flux_{name}"] = share.flux_jy
        columns[f"Sources_{name}"] = share.sources
        columns[f"Source_ids_{name}"] = np.array([" ".join(some) for some in ids], str)
    return Table(columns)


def _matched_table(comparison: Comparison) -> Table:
    pairs = [Table(table[_COLUMNS], meta={}) for table in comparison.pairs]
    return hstack(pairs, table_names=["hetufinder", "pybdsf"], metadata_conflicts="silent")
