"""Many images: each in its own folder, with a record that lets a rerun skip it."""

from __future__ import annotations

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from astropy.table import Table as UserTable

from hetufinder import __version__
from hetufinder.definitions import pick
from hetufinder.errors import InputError
from hetufinder.files import base_name, replacing, write_json
from hetufinder.image.radio_image import input_files
from hetufinder.options import Options
from hetufinder.output.fits_table import write_fits_table
from hetufinder.output.summary import compile_notice, counting
from hetufinder.output.table import unique_names
from hetufinder.parallel import cores_for
from hetufinder.segment.backends import SHIPPED_MODEL
from hetufinder.shell.inputs import check_not_input, expand_inputs
from hetufinder.shell.products import wanted_products, write_products
from hetufinder.shell.tasks import Values
from hetufinder.survey.engine import completed
from hetufinder.survey.merging import merged_catalogue
from hetufinder.user_tables import as_file_cell, write_table

RECORD_FORMAT = 1
_NO_EFFECT_ON_RESULTS = ("inputs", "outdir", "scheduler", "ncores", "quiet")
_PATHS = ("detection_image", "collapse_file", "hetu_model", "bbs_patches_mask")

Record = dict[str, Any]


@dataclass(frozen=True)
class Job:
    name: str  # as the user gave it
    folder: Path
    values: Values  # with absolute paths, since a worker runs elsewhere
    quiet: bool

    @property
    def record_path(self) -> Path:
        return self.folder / "record.json"

    def fingerprint(self) -> str:
        """Of everything that the products depend on."""
        inputs = [*input_files(pick(Options, self.values)), SHIPPED_MODEL]
        files = [
            file
            for path in inputs
            for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        ]
        stamps = [
            (file.name, file.stat().st_size, file.stat().st_mtime_ns)
            for file in files
            if file.is_file() and file.name != "table.lock"
        ]
        settings = sorted(
            (name, value)
            for name, value in self.values.items()
            if name not in _NO_EFFECT_ON_RESULTS
        )
        return hashlib.sha256(
            repr((RECORD_FORMAT, __version__, self.name, stamps, settings)).encode()
        ).hexdigest()

    def finished_record(self) -> Record | None:
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(self.record_path.read_bytes())
            if record["fingerprint"] == self.fingerprint() and all(
                (self.folder / name).exists() for name in record["files"]
            ):
                return record
        return None


def run_job(job: Job) -> Record:
    """The record is written last, so one that exists vouches for the products."""
    began, fingerprint = time.perf_counter(), job.fingerprint()
    job.record_path.unlink(missing_ok=True)
    with compile_notice(quiet=job.quiet):
        written = write_products(job.values | {"outdir": str(job.folder)}, sighted=True)
    written.sighting["columns"]["image_filename"] = [job.name] * len(written.sighting["cut"])
    record = {
        "format": RECORD_FORMAT,
        "fingerprint": fingerprint,
        "files": [path.name for path in written.files],
    }
    record |= {
        "seconds": round(time.perf_counter() - began, 3),
        "sighting": written.sighting,
        "digest": written.digest,
    }
    write_json(job.record_path, record)
    return record


def _jobs(values: Values, folder: Path, cores: int) -> list[Job]:
    paths = expand_inputs(values.get("inputs", ()))
    paths = [
        path for path in paths if folder.resolve() == Path.cwd() or not _is_product(path, folder)
    ]
    for name in ("catalog.fits", "outcomes.csv"):
        check_not_input(folder / name, [*paths, *map(Path, values["inputs"])])
    shared = {name: value for name, value in values.items() if name not in ("inputs", "scheduler")}
    shared |= {
        n: str(Path(values[n]).expanduser().absolute())
        for n in _PATHS
        if Path(values.get(n, "\n")).expanduser().exists()
    }
    shared |= {"quiet": True, "ncores": cores if len(paths) == 1 else 1}
    quiet = values.get("quiet", False)
    return [
        Job(str(path), folder.absolute() / name, shared | {"filename": str(path.absolute())}, quiet)
        for path, name in unique_names(paths, base_name).items()
    ]


def _is_product(path: Path, folder: Path) -> bool:
    """A pattern such as ``**/*.fits`` also matches what an earlier run wrote."""
    ours = (
        path.resolve().parent.parent == folder.resolve() and (path.parent / "record.json").exists()
    )
    return ours or (
        path.resolve() == (folder / "catalog.fits").resolve() and (folder / "outcomes.csv").exists()
    )


def _outcome(job: Job, result: Record | Exception) -> tuple[str, str, str, int, float, str]:
    name, folder = as_file_cell(job.name), as_file_cell(job.folder.name)
    if isinstance(result, Exception):
        return (
            name,
            folder,
            "failed",
            0,
            0.0,
            str(result) if isinstance(result, RuntimeError) else repr(result),
        )
    return name, folder, "ok", len(result["sighting"]["cut"]), result["seconds"], ""


def run_batch(values: Values) -> Path:
    """Returns the merged catalogue. Fails at the end, with all else written, if any image did."""
    folder, options = Path(values["outdir"]).expanduser(), pick(Options, values)
    products, cores = wanted_products(values, options), cores_for(options.ncores)
    jobs = _jobs(values, folder, cores)
    results: dict[str, Any] = {job.name: job.finished_record() for job in jobs}
    waiting = [job for job in jobs if results[job.name] is None]
    with counting(len(waiting), "images", quiet=options.quiet) as advance:
        for job, result in completed(
            run_job, waiting, scheduler=values.get("scheduler"), workers=cores
        ):
            results[job.name] = result
            advance()

    names = ("file", "folder", "outcome", "sources", "seconds", "message")
    outcomes = UserTable(rows=[_outcome(job, results[job.name]) for job in jobs], names=names)
    write_table(folder / "outcomes.csv", outcomes)
    records = [results[job.name] for job in jobs if not isinstance(results[job.name], Exception)]
    if records:
        merged = merged_catalogue([record["sighting"] for record in records])
        with replacing(folder / "catalog.fits") as draft:
            write_fits_table(draft, merged, {"EQUINOX": 2000.0, "RADESYS": "FK5"})
        if products.report:
            from hetufinder.output.report import write_batch_report

            write_batch_report(
                folder / "report.html", merged, [r["digest"] for r in records], outcomes
            )
        if not options.quiet:
            print(
                f"{len(jobs)} images, {len(jobs) - len(waiting)} of them done before; "
                f"{len(merged)} sources in {folder / 'catalog.fits'}"
            )
    else:
        (folder / "catalog.fits").unlink(missing_ok=True)  # an earlier run's must not pass for this
    if failed := [row for row in outcomes if row["outcome"] == "failed"]:
        raise InputError(
            f"{len(failed)} of {len(jobs)} images failed; see {folder / 'outcomes.csv'}. "
            f"{failed[0]['file']}: {failed[0]['message']}"
        )
    return folder / "catalog.fits"
