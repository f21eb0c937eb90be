"""Writing parsets: the record that repeats a run."""

from __future__ import annotations

import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hetufinder import __version__
from hetufinder.definitions import Option
from hetufinder.files import replacing

_LIBRARIES = ("numpy", "scipy", "numba", "astropy", "onnxruntime")


def as_text(value: Any) -> str:
    """A value as a parset has it."""
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(as_text, value))}]"
    if not isinstance(value, str):
        return str(value)
    line = " ".join(value.splitlines())
    return f'"{line}"' if "'" in line else f"'{line}'"


def save_record(
    path: Path, task: str, options: Mapping[str, Option], values: Mapping[str, Any]
) -> None:
    versions = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    lines = [
        f"# hetufinder {__version__} on Python {platform.python_version()}, {versions}",
        f"# Run in {as_text(str(Path.cwd()))}",
        f"[{task}]",
        *(
            f"{name} = {as_text(values.get(name, option.default))}"
            for name, option in options.items()
            if name in values or not option.inert
        ),
    ]
    with replacing(path) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8", errors="backslashreplace")
