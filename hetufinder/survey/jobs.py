"""One image of a batch: its job, and the record that lets a rerun skip it."""

from __future__ import annotations

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from hetufinder.core.errors import InputError
from hetufinder.core.fields import Values, named_files
from hetufinder.core.files import write_json
from hetufinder.core.version import __version__
from hetufinder.output.writing import is_input, recorded_files
from hetufinder.pipeline.findings import Findings
from hetufinder.segment.backends import SHIPPED_MODEL
from hetufinder.segment.settings import NetworkSettings
from hetufinder.survey.merging import ImageCatalogue
from hetufinder.survey.settings import BATCH_OPTIONS
from hetufinder.survey.single import changed_options, process_file

RECORD_FORMAT = 2
_NO_EFFECT_ON_RESULTS = ("outdir", "ncores", "quiet", "tile_size", "hetu_model")


@dataclass(frozen=True)
class ImageRecord:
    """What record.json holds. It is written last, so it vouches for the image's products."""

    fingerprint: str
    files: list[str]
    seconds: float
    catalogue: ImageCatalogue
    report: dict[str, Any]  # the fields of an ImageDigest; empty if no report was asked for

    @classmethod
    def read(cls, path: Path) -> ImageRecord | None:
        """Return the record in a file, or None if there is none of a known format."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            stored = json.loads(path.read_bytes())
            if stored["format"] == RECORD_FORMAT:
                catalogue = ImageCatalogue(**stored["sighting"])
                return cls(
                    stored["fingerprint"],
                    stored["files"],
                    stored["seconds"],
                    catalogue,
                    stored["digest"],
                )
        return None

    def write(self, path: Path) -> None:
        stored = {"format": RECORD_FORMAT, "fingerprint": self.fingerprint, "files": self.files}
        stored |= {"seconds": self.seconds, "sighting": vars(self.catalogue), "digest": self.report}
        write_json(path, stored)


@dataclass(frozen=True)
class ImageJob:
    name: str  # as the user gave it
    values: Values  # with absolute paths, since a worker runs elsewhere
    model_hash: str

    @property
    def folder(self) -> Path:
        return Path(self.values["outdir"])

    @property
    def record_path(self) -> Path:
        return self.folder / "record.json"

    def input_files(self) -> list[Path]:
        image = Path(self.values["filename"])
        named = named_files(self.values, BATCH_OPTIONS, image.parent)
        return [image, *(path for name in named if name != "hetu_model" for path in named[name])]

    def fingerprint(self) -> str:
        """Return a hash of everything that the products depend on."""
        stamps = []
        for path in self.input_files():
            for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                if file.is_file() and file.name != "table.lock":
                    stamps.append((file.name, file.stat().st_size, file.stat().st_mtime_ns))
        changed = changed_options(self.values).items()
        options = sorted(item for item in changed if item[0] not in _NO_EFFECT_ON_RESULTS)
        everything = RECORD_FORMAT, __version__, self.name, stamps, options, self.model_hash
        return hashlib.sha256(repr(everything).encode()).hexdigest()

    def finished_record(self) -> ImageRecord | None:
        record = ImageRecord.read(self.record_path)
        if record is None or record.fingerprint != self.fingerprint():
            return None
        return record if all((self.folder / name).exists() for name in record.files) else None


def model_hash(settings: NetworkSettings) -> str:
    """Return a hash of the model's contents, which a new install leaves as it is."""
    if not settings.hetu_do:
        return ""
    path = Path(settings.hetu_model or SHIPPED_MODEL).expanduser()
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError as error:
        raise InputError(f"Cannot load the model {path}: {error.strerror}.") from None


def run_job(job: ImageJob) -> ImageRecord:
    began = time.perf_counter()
    fingerprint = job.fingerprint()
    earlier = recorded_files(job.record_path)
    job.record_path.unlink(missing_ok=True)
    run = process_file(job.values)
    for path in set(earlier) - set(run.files):  # a folder of hetufinder 0.1.0 has only this list
        if path.is_file() and not is_input(path, job.input_files()):
            path.unlink()
    findings = cast(Findings, run.results)
    report = {}
    if job.values.get("report"):
        from hetufinder.output.report.batch import ImageDigest

        report = ImageDigest.of(findings)._asdict()
    names = [path.name for path in run.files]
    catalogue = ImageCatalogue.of(findings, job.name)
    record = ImageRecord(
        fingerprint, names, round(time.perf_counter() - began, 3), catalogue, report
    )
    record.write(job.record_path)
    return record
