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

_ENDINGS = re.compile(r"(\.fits|\.image|\.png)?(\.gz|\.fz)?$", re.IGNORECASE)


def base_name(filename: str) -> str:
    """Without its folder and the endings that say what kind of file it is."""
    return _ENDINGS.sub("", Path(filename).name) or "image"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write a file or folder to, which takes the place of ``path`` once it is whole."""
    path = Path(os.path.realpath(path))  # write through a link, not over it
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".hetufinder-", dir=path.parent) as folder:
        draft = Path(folder, "draft")
        yield draft
        if path.is_file() and draft.is_file():
            shutil.copymode(path, draft)
        elif path.exists() and draft.is_dir():
            path.rename(Path(folder, "old"))  # a folder cannot replace another in one step
        draft.replace(path)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value) + "\n", encoding="ascii")
