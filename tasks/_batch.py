"""The main job on many images."""

from __future__ import annotations

from pathlib import Path

from hetufinder.definitions import options_of
from hetufinder.options import INERT, Options
from hetufinder.output.options import ContentOptions, LayoutOptions, ProductOptions
from hetufinder.shell.tasks import Values, task, without
from hetufinder.survey.options import BatchOptions, SpreadOptions

_OPTIONS = options_of(
    BatchOptions, Options, ProductOptions, ContentOptions, LayoutOptions, SpreadOptions
)


@task(without(_OPTIONS, "filename", "indir", "stop_at") | INERT, "hetufinder_batch")
def batch(values: Values) -> Path:
    """Run process_image on many images, on this machine's cores or on a Dask cluster.

    Each image gets a folder in outdir, beside outcomes.csv and the merged catalog.fits. A bad image
    stops no other. A rerun repeats only what is missing or changed.
    """
    from hetufinder.survey.batch import run_batch

    return run_batch(values)
