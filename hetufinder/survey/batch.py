"""Many images: each in its own folder, with one table of outcomes and one merged catalogue."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from astropy.table import Table

from hetufinder.catalog.columns import Columns
from hetufinder.core.errors import InputError, PartlyDone
from hetufinder.core.fields import Values, named_files
from hetufinder.core.files import as_file_cell, base_name
from hetufinder.core.threads import cores_for
from hetufinder.output.formats.fits import write_fits_table
from hetufinder.output.products import REPORT_ENDING, check_products, product_settings
from hetufinder.output.text import as_line, unique_names
from hetufinder.output.writing import (
    RECORD_ENDING,
    Product,
    ProductPlan,
    check_writable,
    recorded_files,
    table_product,
)
from hetufinder.pipeline.settings import Settings
from hetufinder.read.gzipped import image_bytes
from hetufinder.read.inputs import expand_inputs
from hetufinder.survey.jobs import ImageJob, ImageRecord, model_hash, run_job
from hetufinder.survey.merging import merged_catalogue
from hetufinder.survey.pools import PoolLost, run_jobs
from hetufinder.survey.settings import BATCH_OPTIONS
from hetufinder.survey.single import changed_options

Outcome = ImageRecord | Exception

_FEW_IMAGES = 12
_FEW_BYTES = 2**23


class BatchSummary(NamedTuple):
    catalogue: Path
    images: int
    done_before: int
    sources: int


def batch_jobs(values: Values) -> list[ImageJob]:
    """Return a job for each image that the task's options name."""
    folder = Path(values["outdir"]).expanduser()
    settings = Settings.from_values(values)
    check_products(settings, product_settings(values, None))
    check_writable(folder)
    is_product = _product_test(folder)
    paths = [path for path in expand_inputs(values.get("inputs", ())) if not is_product(path)]
    if not paths:
        raise InputError(f"inputs names only products of an earlier batch in {folder}.")
    shared = {name: value for name, value in values.items() if name not in ("inputs", "scheduler")}
    for name, files in named_files(shared, BATCH_OPTIONS).items():
        # One that is not here is looked for beside each image.
        if BATCH_OPTIONS[name].input_file != "beside" and files[0].exists():
            absolute = tuple(str(file.absolute()) for file in files)
            shared[name] = absolute[0] if isinstance(shared[name], str) else absolute
    model = model_hash(settings.network)
    jobs = []
    for path, name in unique_names(paths, base_name).items():
        own = {"filename": str(path.absolute()), "outdir": str(folder.absolute() / name)}
        jobs.append(ImageJob(str(path), shared | own, model))
    return jobs


def _product_test(outdir: Path) -> Callable[[Path], bool]:
    """Return a test for what an earlier run wrote, which a pattern like ``**/*.fits`` matches."""

    @cache
    def products_in(folder: Path) -> set[Path]:
        records = [*folder.glob(f"*{RECORD_ENDING}"), folder / "record.json"]
        listed = {path for record in records for path in recorded_files(record)}
        return listed | {folder / "catalog.fits"} if (folder / "outcomes.csv").exists() else listed

    def is_product(path: Path) -> bool:
        folder = path.parent.resolve()
        return folder.is_relative_to(outdir.resolve()) and folder / path.name in products_in(folder)

    return is_product


def _are_quick(jobs: Sequence[ImageJob]) -> bool:
    """Return whether the jobs would be done in this process before workers had even started."""
    sizes = (image_bytes(Path(job.values["filename"])) for job in jobs)
    return len(jobs) <= _FEW_IMAGES and sum(sizes) < _FEW_BYTES


def _outcomes(
    jobs: Sequence[ImageJob], values: Values
) -> Generator[tuple[ImageJob, Outcome], None, None]:
    """Run the jobs with one core each, or else in this process with all the cores for each."""
    scheduler = values.get("scheduler")
    cores = cores_for(values.get("ncores"))
    workers = 1 if len(jobs) == 1 or _are_quick(jobs) else cores
    cores_a_job = cores if workers == 1 and not scheduler else 1
    jobs = [replace(job, values=job.values | {"ncores": cores_a_job}) for job in jobs]
    return run_jobs(run_job, jobs, scheduler=scheduler, workers=workers)


def run_batch(
    values: Values,
    progress: Callable[[int, int], object] | None = None,
    written_later: Sequence[Path] = (),
) -> BatchSummary:
    """Do the task batch. ``progress`` is told how many images are done, and of how many.

    If any image fails, all else is written and ``PartlyDone`` is raised.
    """
    folder = Path(values["outdir"]).expanduser()
    jobs = batch_jobs(values)
    _plan(values, jobs, written_later, has_sources=True).checked()
    records = {job.name: job.finished_record() for job in jobs}
    outcomes: dict[str, Outcome] = {name: record for name, record in records.items() if record}
    waiting = [job for job in jobs if job.name not in outcomes]
    if waiting:  # the merged files would no longer be those of the images' folders
        replace(_plan(values, jobs, written_later, has_sources=False), products=[]).write(None)
    lost = None
    try:
        with closing(_outcomes(waiting, values)) as finished:
            for count, (job, outcome) in enumerate(finished, start=1):
                outcomes[job.name] = outcome
                if progress:
                    progress(count, len(waiting))
    except PoolLost as error:
        lost = error
    results = _BatchResults(jobs, [outcomes.get(job.name) or cast(Exception, lost) for job in jobs])
    _plan(values, jobs, written_later, has_sources=bool(results.records)).write(results)

    failed = [row for row in results.outcomes if row["outcome"] == "failed"]
    if failed:
        cause = lost or f"{failed[0]['file']}: {failed[0]['message']}"
        listing = folder / ("report.html" if values.get("report") else "outcomes.csv")
        raise PartlyDone(f"{len(failed)} of {len(jobs)} images failed; see {listing}. {cause}")
    return BatchSummary(
        folder / "catalog.fits", len(jobs), len(jobs) - len(waiting), len(results.merged)
    )


class _BatchResults:
    """The outcomes of all the images, and their merged catalogue."""

    def __init__(self, jobs: Sequence[ImageJob], outcomes: Sequence[Outcome]) -> None:
        self.of_jobs = list(zip(jobs, outcomes, strict=True))
        self.records = [outcome for outcome in outcomes if isinstance(outcome, ImageRecord)]
        self.outcomes = Table(rows=list(map(_outcome_row, jobs, outcomes)))

    @cached_property
    def merged(self) -> Columns:
        return merged_catalogue([record.catalogue for record in self.records])


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, RuntimeError) else repr(error)


def _outcome_row(job: ImageJob, outcome: Outcome) -> dict[str, Any]:
    row: dict[str, Any] = {"file": as_file_cell(job.name), "folder": as_file_cell(job.folder.name)}
    if isinstance(outcome, ImageRecord):
        sources = len(outcome.catalogue.cut)
        row |= {"outcome": "ok", "sources": sources, "seconds": outcome.seconds, "message": ""}
    else:
        row |= {"outcome": "failed", "sources": 0, "seconds": 0.0, "message": _cause(outcome)}
    # FITS holds only ASCII, so the merged catalogue may spell the name with escapes.
    return row | {"image_filename": as_file_cell(as_line(job.name))}


def _plan(
    values: Values, jobs: Sequence[ImageJob], written_later: Sequence[Path], *, has_sources: bool
) -> ProductPlan:
    folder = Path(values["outdir"]).expanduser()
    products = [table_product(folder / "outcomes.csv", lambda results: results.outcomes)]
    if has_sources:
        products.append(Product(folder / "catalog.fits", _write_catalogue))
    if values.get("report"):
        products.append(Product(folder / "report.html", partial(_write_report, values)))
    lists = [Path(name).expanduser() for name in values["inputs"]]
    inputs = {*filter(os.path.isfile, lists), *(path for job in jobs for path in job.input_files())}
    return ProductPlan(
        products, list(inputs), folder / f"batch{RECORD_ENDING}", None, written_later
    )


def _write_catalogue(draft: Path, results: _BatchResults) -> None:
    write_fits_table(draft, results.merged, {"EQUINOX": 2000.0, "RADESYS": "FK5"})


def _write_report(values: Values, draft: Path, results: _BatchResults) -> None:
    from hetufinder.output.report.batch import FinishedImage, ImageDigest, write_batch_report

    failures = {}
    images = []
    for job, outcome in results.of_jobs:
        if isinstance(outcome, ImageRecord):
            name = next(name for name in outcome.files if name.endswith(REPORT_ENDING))
            report = Path(job.folder.name, name)
            sources = len(outcome.catalogue.cut)
            digest = ImageDigest(**outcome.report)
            images.append(FinishedImage(job.name, report, sources, outcome.seconds, digest))
        else:
            failures[job.name] = _cause(outcome)
    merged = results.merged if images else None
    write_batch_report(draft, failures, images, merged, changed_options(values))
