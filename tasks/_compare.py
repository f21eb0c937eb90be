"""hetufinder beside PyBDSF, on the user's own image."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hetufinder.definitions import option, options_of
from hetufinder.options import INERT, Options
from hetufinder.shell.tasks import Values, task, without
from hetufinder.values import text


@dataclass(frozen=True)
class CompareOptions:
    outdir: str | None = option(None, text, "Folder for the report; None is BASE_compare.")


@task(without(options_of(Options, CompareOptions), "stop_at") | INERT, "{}_compare")
def compare(values: Values) -> dict[str, Any]:
    """Run hetufinder and PyBDSF with the same options, and report how they differ.

    Sources match within half a beam. It writes summary.json, comparison.png, and tables of the
    matches and of what only one finder has.
    """
    from hetufinder.compat.comparison import compare_finders
    from hetufinder.compat.comparison_report import write_comparison

    comparison = compare_finders(values)
    write_comparison(folder := Path(values["outdir"]).expanduser(), comparison)
    figures = comparison.figures()
    if not values.get("quiet"):
        print("\n".join(f"{name:<26}{value}" for name, value in figures.items()))
        print(f"wrote the tables and the plot in {folder}")
    return figures
