"""The files of a validation: tables, plots and the headline figures."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from astropy.table import QTable

from hetufinder.core.arguments import checks_arguments
from hetufinder.core.version import __version__
from hetufinder.output.formats.fits import table_cards
from hetufinder.output.identity import ImageIdentity
from hetufinder.output.products import REPORT_ENDING
from hetufinder.output.writing import RECORD_ENDING, Product, ProductPlan, table_product
from hetufinder.validate.validation import Validation

_SUMMARY_FORMAT = 1
_PLOT_FORMATS = ("pdf", "png")
_PLOT_DPI = 200

_TABLES: dict[str, Callable[[Validation], QTable]] = {
    "completeness": lambda one: one.completeness.table,
    "injections": lambda one: one.completeness.injection_table(one.findings.image.geometry),
    "reliability": lambda one: one.reliability.table,
    "counts": lambda one: one.counts,
    "matches": lambda one: one.cross_check.table if one.cross_check else QTable(),
}


@checks_arguments
def write_validation(
    validation: Validation, outdir: str | Path | None = None, *, report: bool = False
) -> list[Path]:
    """Write the tables, plots and figures of a validation, in place of the last one's.

    Parameters
    ----------
    validation : Validation
    outdir : path, optional
        The default is ``BASE_validation``, where BASE is the image's name without its ending.
    report : bool
        Whether to write ``BASE.report.html`` too, with the validation and the run's sources.

    Returns
    -------
    list of Path
        The files, named as ``BASE.counts.fits`` and ``BASE.counts.pdf`` are. The first is
        ``BASE.validation.json``.

    Examples
    --------
    >>> hf.write_validation(hf.validate_catalogue(findings, injections=200), "out")[0].name
    'field.validation.json'
    """
    image = validation.findings.image
    stem = Path(outdir or f"{image.base}_validation").expanduser() / image.base
    check = validation.cross_check
    inputs = validation.findings.input_files + ([check.path] if check and check.path else [])
    products = validation_products(stem, has_reference=check is not None, report=report)
    record = Path(f"{stem}.validation{RECORD_ENDING}")
    return (
        ProductPlan(products, inputs, record, ImageIdentity.of(image)).checked().write(validation)
    )


def validation_products(stem: Path, *, has_reference: bool, report: bool) -> list[Product]:
    """Return the products of a `Validation`, with names that start as ``stem``."""
    products = [Product(Path(f"{stem}.validation.json"), _write_figures)]
    for name in _TABLES:
        if name == "matches" and not has_reference:
            continue
        products.append(table_product(Path(f"{stem}.{name}.fits"), partial(_headed_table, name)))
        for ending in () if name == "injections" else _PLOT_FORMATS:
            products.append(Product(Path(f"{stem}.{name}.{ending}"), partial(_plot, name, ending)))
    if report:
        products.append(Product(Path(f"{stem}{REPORT_ENDING}"), _write_report))
    return products


def _write_report(draft: Path, validation: Validation) -> None:
    from hetufinder.validate.report import write_validation_report

    write_validation_report(draft, validation)


def _write_figures(draft: Path, validation: Validation) -> None:
    about = {"format": _SUMMARY_FORMAT, "version": __version__}
    about |= {"image": validation.findings.image.name}
    summary = about | validation.figures | {"warnings": validation.warnings}
    draft.write_text(json.dumps(summary, indent=2) + "\n", encoding="ascii")


def _headed_table(name: str, validation: Validation) -> QTable:
    """Return a table with the image's name, frequency and frame in its header."""
    cards = table_cards(validation.findings.image)
    del cards["COMMENT"]
    return QTable(_TABLES[name](validation), meta=cards, copy=False)


def _plot(name: str, ending: str, draft: Path, validation: Validation) -> None:
    from matplotlib import rc_context

    from hetufinder.plot.validation import paper_figure

    figure = paper_figure(name, _TABLES[name](validation))
    with rc_context({"pdf.fonttype": 42}):  # journals refuse Matplotlib's usual Type 3 fonts
        figure.savefig(draft, format=ending, dpi=_PLOT_DPI)
