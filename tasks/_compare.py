"""hetufinder beside PyBDSF, on the user's own image."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hetufinder.core.fields import option, options_of
from hetufinder.core.parsers import boolean, text
from hetufinder.pipeline.settings import FINDING_OPTIONS, IGNORED_PYBDSF_OPTIONS, Settings
from hetufinder.shell.tasks import TaskValues, task


@dataclass(frozen=True)
class CompareOptions:
    outdir: str | None = option(None, text, "The folder for the results. None means BASE_compare.")
    report: bool = option(False, boolean, "Also write report.html, with pictures of both fits.")


@task(FINDING_OPTIONS | options_of(CompareOptions) | IGNORED_PYBDSF_OPTIONS, "{}_compare")
def compare(values: TaskValues) -> dict[str, Any]:
    """Run hetufinder and PyBDSF with the same options, and report how they differ.

    Two sources match if they are within half a beam. The task writes summary.json, comparison.png,
    and tables of the matches, of the sources that only one finder has, and of both finders' flux in
    each region of emission.
    """
    from hetufinder.compat.comparison import compare_finders
    from hetufinder.compat.comparison_report import plan_comparison

    folder = Path(values["outdir"]).expanduser()
    inputs = Settings.from_values(values).all_input_files()
    plan = plan_comparison(folder, inputs, report=values.get("report", False))
    comparison = compare_finders({name: values[name] for name in values if name != "report"})
    plan.write(comparison)
    figures = comparison.figures()
    if not values.get("quiet"):
        print("\n".join(f"{name:<26}{value}" for name, value in figures.items()))
        print(f"wrote the tables and the plot in {folder}")
        if values.get("report"):
            print(f"Open {folder / 'report.html'} in a browser")
    return figures
