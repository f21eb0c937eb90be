"""Oddity on its own."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hetufinder.core.fields import option, options_of
from hetufinder.core.parsers import text
from hetufinder.pipeline.settings import FINDING_OPTIONS, IGNORED_PYBDSF_OPTIONS, Settings
from hetufinder.shell.tasks import TaskValues, task, without


@dataclass(frozen=True)
class FindDiffuseOptions:
    outfile: str | None = option(
        None,
        text,
        "The FITS table to write. None means BASE.diffuse.fits. DS9 regions (.reg) and a picture "
        "(.png) are written beside it.",
    )


@task(
    without(FINDING_OPTIONS | options_of(FindDiffuseOptions), "diffuse_do")
    | IGNORED_PYBDSF_OPTIONS,
    "{}.diffuse.fits",
)
def find_diffuse(values: TaskValues) -> Path:
    """Find diffuse and nested sources that are too faint for any threshold."""
    from hetufinder.output.diffuse import plan_diffuse_products
    from hetufinder.read.images import read_image
    from hetufinder.shell.reporting import find_with_progress, say

    settings = Settings.from_values(values | {"diffuse_do": True})
    outfile = Path(values["outfile"]).expanduser()
    plan = plan_diffuse_products(outfile, settings.all_input_files())
    findings = find_with_progress(read_image(None, settings.read), settings)
    plan.write(findings)
    say(values, f"{len(findings.diffuse or ())} diffuse sources in {outfile}")
    return outfile
