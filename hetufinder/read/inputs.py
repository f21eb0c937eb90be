"""``inputs=``: many images, as patterns, names or list files."""

from __future__ import annotations

import glob
from collections.abc import Iterable, Iterator
from pathlib import Path

from hetufinder.core.errors import InputError
from hetufinder.core.parsers import unquoted

_LIST_ENDINGS = (".txt", ".list", ".lst")


def _matches(pattern: str, folder: Path) -> list[Path]:
    path = folder / Path(pattern).expanduser()
    if path.exists() or not glob.has_magic(pattern):
        return [path]
    found = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    if not found:
        raise InputError(f"No file matches {pattern!r} in {folder.resolve()}.")
    return [folder / name for name in sorted(found)]


def _listed(path: Path) -> Iterator[Path]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the list {path} ({error}). It must be UTF-8 text.") from None
    for line in map(unquoted, lines):
        if line and not line.startswith("#"):
            name = (
                line
                if (path.parent / line).exists()
                else line.partition(" #")[0].strip().replace("\\", "/")
            )
            yield from _matches(name, path.parent)


def expand_inputs(inputs: Iterable[str]) -> list[Path]:
    """Each file once, in order. Names in a list file are relative to it."""
    paths: dict[Path, Path] = {}
    for entry in inputs:
        is_list = entry.lower().endswith(_LIST_ENDINGS)
        for path in _listed(Path(entry).expanduser()) if is_list else _matches(entry, Path()):
            paths.setdefault(path.resolve(), path)
    if not paths:
        raise InputError(
            "No image is named. Give inputs= a pattern such as 'data/*.fits', or a list file."
        )
    return list(paths.values())
