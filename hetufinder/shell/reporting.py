"""What the tasks show on a terminal while they run, and when they are done."""

from __future__ import annotations

import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from hetufinder.compat.progress import COMPILING, counting, stage_bar
from hetufinder.core.jit import has_compiled_kernels
from hetufinder.pipeline.findings import Findings
from hetufinder.pipeline.run import STAGES, run_stages
from hetufinder.pipeline.settings import Settings
from hetufinder.shell.tasks import TaskValues
from hetufinder.sky.image import RadioImage
from hetufinder.survey.single import Run


def run_with_report(run: Callable[..., Run], values: TaskValues) -> Run:
    """Call ``process_file`` or ``model_file`` under a progress bar, and print its summary."""
    quiet = values.get("quiet", False)
    with stage_bar(STAGES, quiet=quiet) as progress:
        progress("reading")
        done = run(values, progress, values.parsets)
    say(values, *done.summary, f"wrote {len(done.files)} files in {values['outdir']}")
    return done


def find_with_progress(image: RadioImage, settings: Settings) -> Findings:
    """Find the sources under a progress bar, and print the warnings."""
    with stage_bar(STAGES, quiet=settings.run.quiet) as progress:
        findings = cast(Findings, run_stages(image, settings, progress))
    say(vars(settings.run), *(f"Warning: {warning}" for warning in findings.warnings))
    return findings


def say(values: Mapping[str, Any], *lines: str) -> None:
    """Print some lines, unless the task was asked to be quiet."""
    if values.get("quiet"):
        return
    for line in lines:
        print(line.encode(errors="replace").decode())


@contextmanager
def batch_progress(*, quiet: bool, unit: str = "images") -> Iterator[Callable[[int, int], None]]:
    """Yield a function to tell how many things are done. The pools' warnings are shown too."""
    if not quiet and not has_compiled_kernels():
        print(COMPILING, file=sys.stderr)
    handler = logging.StreamHandler()
    pool_log = logging.getLogger("hetufinder.survey.pools")
    pool_log.addHandler(handler)
    try:
        with counting(unit, quiet=quiet) as show:
            yield show
    finally:
        pool_log.removeHandler(handler)
