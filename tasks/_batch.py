"""The main job on many images."""

from __future__ import annotations

from pathlib import Path

from hetufinder.pipeline.settings import IGNORED_PYBDSF_OPTIONS
from hetufinder.shell.tasks import TaskValues, task
from hetufinder.survey.settings import BATCH_OPTIONS


@task(BATCH_OPTIONS | IGNORED_PYBDSF_OPTIONS, "hetufinder_batch")
def batch(values: TaskValues) -> Path:
    """Run process_image on many images, on this machine's cores or on a Dask cluster.

    Each image gets a folder in outdir, beside outcomes.csv and the merged catalog.fits. An image
    that fails does not stop the others. A rerun repeats only the images whose products are missing
    or out of date.
    """
    from hetufinder.shell.reporting import batch_progress, say
    from hetufinder.survey.batch import run_batch

    with batch_progress(quiet=values.get("quiet", False)) as progress:
        done = run_batch(values, progress, values.parsets)
    images = f"{done.images} images, {done.done_before} of them done before"
    say(values, f"{images}; {done.sources} sources in {done.catalogue}")
    return done.catalogue
