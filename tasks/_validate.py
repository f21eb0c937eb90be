"""From an image to a catalogue that can be published."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from hetufinder.core.fields import options_of
from hetufinder.pipeline.settings import IGNORED_PYBDSF_OPTIONS
from hetufinder.shell.tasks import TaskValues, task, without
from hetufinder.survey.settings import IMAGE_OPTIONS
from hetufinder.validate.settings import VALIDATION_OPTIONS, ReferenceFile

if TYPE_CHECKING:
    from hetufinder.validate.validation import Validation

_OPTIONS = without(IMAGE_OPTIONS, "stop_at") | options_of(ReferenceFile) | VALIDATION_OPTIONS
_OPTIONS["outdir"] = replace(
    _OPTIONS["outdir"], help="The folder for the products. None means BASE_validation."
)


@task(_OPTIONS | IGNORED_PYBDSF_OPTIONS, "{}_validation")
def validate(values: TaskValues) -> Validation:
    """Make the catalogues of an image, and measure their completeness, reliability and counts.

    With a reference catalogue, the task also measures the position offsets and the flux scale. It
    writes the products of process_image, a table and a plot for each check, and the main figures in
    BASE.validation.json. report=True shows all the checks on one page.
    """
    from hetufinder.compat.progress import stage_bar
    from hetufinder.pipeline.run import STAGES
    from hetufinder.shell.reporting import batch_progress, say
    from hetufinder.validate.single import ValidationRun

    quiet = values.get("quiet", False)
    with stage_bar(STAGES, quiet=quiet) as announce:
        announce("reading")
        run = ValidationRun(values, values.parsets)
        findings = run.find(announce)
    with batch_progress(quiet=quiet, unit="injections") as progress:
        validation = run.validate(findings, progress)
    say(values, *run.write(validation))
    return validation
