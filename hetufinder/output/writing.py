"""The formats, and the one way by which any product reaches the disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hetufinder.errors import InputError, Unavailable
from hetufinder.files import replacing
from hetufinder.findings import Findings
from hetufinder.image.casa import is_casa_image
from hetufinder.image.radio_image import input_files
from hetufinder.output import regions, sky_models, tables
from hetufinder.output.catalogue import Catalogue
from hetufinder.output.images import write_image
from hetufinder.output.options import CATALOG_TYPES, LayoutOptions
from hetufinder.plugins import load_plugin

Writer = Callable[[Path, Catalogue], None]


@dataclass(frozen=True, slots=True)
class Format:
    write: Writer
    suffix: str  # of PyBDSF's default name; {} stands for the catalogue type
    kinds: tuple[str, ...] = CATALOG_TYPES
    needs_sky: bool = False


def _write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(line + "\n" for line in lines)


def _by_line(lines: Callable[[Catalogue], Iterator[str]]) -> Writer:
    return lambda path, catalogue: _write_lines(path, lines(catalogue))


WRITERS = {
    "fits": Format(tables.write_fits, ".{}.fits"),
    "ascii": Format(tables.write_ascii, ".{}"),
    "csv": Format(tables.write_csv, ".{}"),
    "ds9": Format(_by_line(regions.ds9_lines), ".{}.reg"),
    "bbs": Format(_by_line(sky_models.bbs_lines), ".sky_in", ("gaul",), needs_sky=True),
    "sagecal": Format(_by_line(sky_models.sagecal_lines), ".lsm", ("gaul",), needs_sky=True),
    "kvis": Format(_by_line(regions.kvis_lines), ".kvis.ann", ("gaul",), needs_sky=True),
    "star": Format(_by_line(regions.star_lines), ".star", ("gaul",), needs_sky=True),
    "casabox": Format(_by_line(regions.casabox_lines), ".box", ("gaul", "srl"), needs_sky=True),
}


def format_of(name: str) -> Format:
    return WRITERS.get(name) or load_plugin("formats", name, Format)


def check_target(path: Path, findings: Findings) -> None:
    """Refuse to put an output where an input is, or in place of a folder that is not an image."""
    target = path.resolve()
    for source in input_files(findings.options):
        if source.exists() and (
            target.is_relative_to(source.resolve()) or (target.exists() and target.samefile(source))
        ):
            raise InputError(
                f"{path} is an input of this run and is never overwritten. Choose another name."
            )
    if path.is_dir() and not is_casa_image(path):
        raise InputError(f"{path} is a folder. Name a file in it.")


@contextmanager
def writing(path: Path, findings: Findings) -> Iterator[Path]:
    """A draft to write, which replaces ``path`` once it is whole."""
    try:
        check_target(path, findings)
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise RuntimeError(
            f"Cannot write {path}: {error.strerror or error}. Any earlier file is unchanged."
        ) from None


def check_format(name: str, catalogue: Catalogue) -> Format:
    chosen = format_of(name)
    if catalogue.kind not in chosen.kinds:
        raise Unavailable(
            f"The format {name} cannot hold {catalogue.kind}. Use {' or '.join(chosen.kinds)}."
        )
    if chosen.needs_sky and catalogue.findings.image.is_picture:
        raise Unavailable(
            f"The format {name} needs sky coordinates, which a picture lacks. Use fits, csv or ds9."
        )
    return chosen


def save_catalogue(path: Path, catalogue: Catalogue, format_name: str) -> None:
    chosen = check_format(format_name, catalogue)
    with writing(path, catalogue.findings) as draft:
        chosen.write(draft, catalogue)


def save_image(path: Path, findings: Findings, kind: str, options: LayoutOptions) -> None:
    with writing(path, findings) as draft:
        write_image(draft, findings, kind, options)


def save_lines(path: Path, findings: Findings, lines: Iterable[str]) -> None:
    with writing(path, findings) as draft:
        _write_lines(draft, lines)
