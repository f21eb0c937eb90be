"""``inputs=``: many images, as patterns, names or list files."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from hetufinder.core.errors import InputError
from hetufinder.core.parsers import unquoted

_LIST_ENDINGS = (".txt", ".list", ".lst")
_COMMENT = re.compile(r"(^|\s)#.*")


def _matches(pattern: str, folder: Path) -> list[Path]:
    """Return the files that a name or a pattern stands for, relative to ``folder``."""
    path = folder / Path(pattern).expanduser()
    if path.exists() or not glob.has_magic(pattern):
        return [path]
    found = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
    if not found:
        raise InputError(f"No file matches {pattern!r} in {folder.resolve()}.")
    return [folder / name for name in sorted(found)]


def _listed(path: Path) -> Iterator[Path]:
    """Yield the files in a list file, which has one name or pattern on each line."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the list {path} ({error}). It must be UTF-8 text.") from None
    for number, line in enumerate(lines, start=1):
        name = _name_on(line, path.parent)
        if "\0" in name:
            raise InputError(f"{path}, line {number}: this is not UTF-8 text. Save it as UTF-8.")
        try:
            os.fsencode(name)
        except UnicodeError:
            raise InputError(
                f"{path}, line {number}: this locale cannot name the file {name!a}. "
                "Set LC_ALL=C.UTF-8."
            ) from None
        if name:
            yield from _matches(name, path.parent)


def _name_on(line: str, folder: Path) -> str:
    """Return the name on a line of a list, or empty text. A file's exact name is never altered."""
    name = unquoted(line)
    if name and os.path.exists(folder / name):  # noqa: PTH110 (Path.exists raises on long names)
        return name
    uncommented = _COMMENT.sub("", line.strip())
    return unquoted(uncommented.rstrip(",; \t")).replace("\\", "/")


def expand_inputs(inputs: Iterable[str]) -> list[Path]:
    """Return each file once, in order. Names in a list file are relative to that file."""
    paths: dict[Path, Path] = {}
    for entry in inputs:
        if entry.lower().endswith(_LIST_ENDINGS):
            found = list(_listed(Path(entry).expanduser()))
        else:
            found = _matches(entry, Path())
        for path in found:
            paths.setdefault(path.resolve(), path)
    if not paths:
        raise InputError(
            "No image is named. Give inputs= a pattern such as 'data/*.fits', or a list file."
        )
    return list(paths.values())
