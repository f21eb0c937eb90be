"""The parts that every report is made of, and the writing of the page."""

from __future__ import annotations

import math
import textwrap
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jinja2
import numpy as np

from hetufinder.catalog.outlines import COLOURS
from hetufinder.core.arrays import Array, Floats
from hetufinder.core.fields import Values
from hetufinder.core.version import __version__
from hetufinder.pipeline.settings import FINDING_OPTIONS, idle_options

Data = dict[str, Any]  # what the page's scripts get, as JSON
ColumnKind = Literal["number", "integer", "degrees", "text", "label", "flags", "hidden"]

_DIGITS = 5  # significant ones, of all numbers but coordinates
_NO_EFFECT_ON_RESULTS = ("filename", "indir", "quiet", "ncores")
_LONGEST_VALUE = 300  # characters of an option's value


class Fact(NamedTuple):
    """One of the figures at the head of a page."""

    title: str
    value: str
    detail: str


class FluxUnit(NamedTuple):
    """A unit of flux. The tables and pictures of a page all have the same one."""

    name: str
    per_jy: float

    @classmethod
    def suiting(cls, flux_jy: Floats | float) -> FluxUnit:
        """Return the unit in which most of these fluxes have no leading zeros."""
        known = np.abs(np.extract(np.isfinite(flux_jy), flux_jy))
        typical_jy = np.median(known) if len(known) else 1e-3
        if typical_jy < 1e-4:
            return cls("µJy", 1e6)
        return cls("mJy", 1e3) if typical_jy < 1 else cls("Jy", 1.0)

    def flux(self, jy: float) -> str:
        return f"{as_text(self.per_jy * jy)} {self.name}"


class Column(NamedTuple):
    """A column of a table on the page. Its ``key`` names it in the search box and the scripts."""

    key: str
    title: str
    values: Array
    unit: str = ""
    help: str = ""
    kind: ColumnKind = "number"


def as_text(value: float, digits: int = 4) -> str:
    """Return a number to some significant digits, with no exponent unless it is tiny."""
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def flux_text(jy: float) -> str:
    """Return a flux in the unit that suits it."""
    return FluxUnit.suiting(jy).flux(jy)


def counted(count: int, noun: str) -> str:
    """Return text such as '1 source' or '2,602 sources'."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def as_list(values: Array, digits: int = _DIGITS) -> list[Any]:
    """Return an array for JSON: its floats are rounded, and None stands for NaN."""
    values = np.asarray(values)
    if values.dtype.kind != "f":
        return values.tolist()
    return [float(f"{v:.{digits}g}") if math.isfinite(v) else None for v in values.tolist()]


def table_data(columns: Iterable[Column]) -> list[Data]:
    """Return the columns for the page. One that has rows but no known value is hidden."""
    table = []
    for column in columns:
        values = as_list(column.values, 13 if column.kind == "degrees" else _DIGITS)
        is_blank = bool(values) and all(value in (None, "") for value in values)
        kind = "hidden" if is_blank else column.kind
        table.append(column._asdict() | {"values": values, "kind": kind})
    return table


def decimals_for(beam_deg: float) -> int:
    """Return how many decimals of a degree give a position to a hundredth of the beam."""
    return max(math.ceil(-math.log10(beam_deg / 100)), 0)


def _settings_rows(changed: Values) -> list[tuple[str, str, str, str]]:
    """Return the name, value, default and meaning of each option that bears on the results."""
    rows = []
    for name, value in changed.items():
        if name in FINDING_OPTIONS and name not in _NO_EFFECT_ON_RESULTS:
            option = FINDING_OPTIONS[name]
            shown = textwrap.wrap(repr(value), _LONGEST_VALUE, max_lines=1, placeholder=" …")[0]
            rows.append((name, shown, repr(option.default), option.help))
    return rows


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hetufinder.output.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def write_page(path: Path, template: str, data: Data, changed: Values, **text: Any) -> None:
    """Write a report.

    ``data`` goes to the scripts, ``changed`` holds the options that are not at their defaults, and
    ``text`` fills the template, which escapes it.
    """
    page = (
        _templates()
        .get_template(template)
        .render(
            text,
            data={"colours": COLOURS} | data,
            version=__version__,
            date=time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime()),
            settings=_settings_rows(changed),
            idle_notes=idle_options(changed),
        )
    )
    path.write_text(page, "utf-8", "backslashreplace")
