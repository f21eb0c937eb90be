"""Users' text as the formats can hold it, and names for the products of many images."""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path


def as_token(name: str) -> str:
    """A user's text as one word that no reader of sky models or regions takes for syntax."""
    return re.sub(r"[^A-Za-z0-9_.+-]", "_", name)


def as_line(text: str) -> str:
    """A user's text as printable ASCII on one line, with Python's escapes for all else."""
    return text.encode("unicode_escape").decode().replace("\\\\", "\\")


def unique_names(paths: Iterable[Path], base_of: Callable[[str], str]) -> dict[Path, str]:
    """A name for each file's products. Files of one name are told apart by their folders."""
    bases = {path: base_of(path.name) for path in paths}
    counts = Counter(base.lower() for base in bases.values())
    return {
        path: base
        if counts[base.lower()] == 1
        else f"{base}-{zlib.crc32(bytes(path.resolve())):08x}"
        for path, base in bases.items()
    }
