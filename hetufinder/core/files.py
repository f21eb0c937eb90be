"""Naming files, and writing them so that no reader ever sees half of one."""

from __future__ import annotations

import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ENDINGS = re.compile(r"(\.fits|\.image|\.png)?(\.gz|\.fz)?$", re.IGNORECASE)
_WILDCARDS = re.compile(r"[-_.]?([?*]|\[\d-\d\])+")  # the channel's number, in the name of a series


def base_name(filename: str) -> str:
    """Return a file's name without its folder, and without endings such as ``.fits.gz``."""
    return _WILDCARDS.sub("", _ENDINGS.sub("", Path(filename).name)) or "image"


@contextmanager
def hidden_folder(parent: Path) -> Iterator[Path]:
    """Yield a folder for drafts, on the same disk as ``parent``. It is removed afterwards."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".hetufinder-", dir=parent) as folder:
        yield Path(folder)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a path to write a file to, which takes the place of ``path`` once it is whole."""
    path = Path(os.path.realpath(path))  # write through a link, not over it
    with hidden_folder(path.parent) as folder:
        draft = folder / "draft"
        yield draft
        if path.is_file():
            shutil.copymode(path, draft)
        draft.replace(path)


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(value) + "\n", encoding="ascii")


def as_file_cell(name: str) -> str:
    """Return a file's name for a CSV cell, after ``./`` if a spreadsheet would see a formula."""
    return f"./{name}" if name.startswith(_FORMULA_STARTS) else name
