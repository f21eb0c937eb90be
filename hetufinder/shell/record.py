"""Writing parsets: the record that repeats a run."""

from __future__ import annotations

import platform
import re
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hetufinder.core.fields import Option
from hetufinder.core.files import atomic_write
from hetufinder.core.version import __version__
from hetufinder.shell.parset import escape

_LIBRARIES = ("numpy", "scipy", "numba", "astropy", "onnxruntime")
# What would be taken for syntax, even in quotes, or cannot be stored in a line of UTF-8.
_NEEDS_ESCAPE = re.compile(
    r"\$(?=\{)|[\x00-\x1f\x85\xa0\u2018\u2019\u201c\u201d\u2212\ud800-\udfff]"
)


def as_text(value: Any) -> str:
    """Return a value as a parset has it."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(as_text, value))}]"
    if not isinstance(value, str):
        return str(value)
    line = _NEEDS_ESCAPE.sub(lambda match: escape(match[0]), value)
    if "'" not in line:
        return f"'{line}'"
    return '"{}"'.format(line.replace('"', escape('"')))


def save_record(
    path: Path, task: str, options: Mapping[str, Option], values: Mapping[str, Any]
) -> None:
    """Save the options that were given, with the others as comments that show their defaults."""
    versions = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    lines = [
        f"# Saved by hetufinder {__version__} on Python {platform.python_version()}, {versions}",
        f"# Run in {as_text(str(Path.cwd()))}",
        f"[{task}]",
    ]
    for name, option in options.items():
        if name in values:
            lines.append(f"{name} = {as_text(values[name])}")
        elif not option.is_ignored:
            lines.append(f"# {name} = {as_text(option.default)}")
    with atomic_write(path) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
