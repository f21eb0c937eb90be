"""Parsets: files of ``key = value`` lines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hetufinder.definitions import Option, full_name
from hetufinder.errors import MAX_PARSET_BYTES, InputError

# What word processors put in place of quotes, minus signs and spaces.
_TYPOGRAPHY = {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"', 0x2212: "-", 0xA0: " "}
_QUOTED = r"""(?<![^\s=,(\[])(?:'[^']*'|"[^"]*")"""
_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|(?<![^\s)\]'\"])#.*")
_SECTION = re.compile(r"\[([^\]=]*)\]")


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Each with its line number. An open bracket or a last backslash continues a line."""
    pending: list[str] = []
    first = depth = 0
    for number, raw in enumerate(text.translate(_TYPOGRAPHY).split("\n"), start=1):
        line = _QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", raw).strip()
        if not pending and not line:
            continue
        first = first if pending else number
        bare = re.sub(_QUOTED, "", line)
        depth += sum(map(bare.count, "([")) - sum(map(bare.count, ")]"))
        goes_on = line.endswith((" \\", ",\\"))  # a Windows folder may end in one too
        pending.append(line[:-1] if goes_on else line)
        if depth <= 0 and not goes_on:
            yield first, " ".join(pending)
            pending, depth = [], 0
    if pending:
        raise InputError(
            f"line {first}: a bracket or a backslash is left open. Close it, or quote the value."
        )


def _setting(statement: str, task_name: str, known: Mapping[str, Option]) -> tuple[str, Any] | None:
    section = _SECTION.fullmatch(statement)
    key, equals, value = statement.partition("=")
    prefix, _, name = key.strip().rpartition(".")
    if (owner := section[1].strip() if section else prefix if equals else "") not in (
        "",
        task_name,
    ):
        raise InputError(f"{owner[:60]!r} is not the task being run, {task_name}.")
    if section:
        return None
    if not equals or not name:
        raise InputError(f"expected key = value, not {statement[:60]!r}.")
    name, value = full_name(name.lower(), known), value.strip()
    return name, known[name].parse(value[1:-1] if re.fullmatch(_QUOTED, value) else value)


def parse_parset(text: str, task_name: str, known: Mapping[str, Option]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for number, statement in _statements(text):
        try:
            if setting := _setting(statement, task_name, known):
                name, value = setting
                if name in values and values[name] != value:
                    raise InputError(f"{name} was already set on line {lines[name]}. Keep one.")
                values[name], lines[name] = value, number
        except InputError as error:
            raise InputError(f"line {number}: {error}") from None
    return values


def read_parset(path: Path, task_name: str, known: Mapping[str, Option]) -> dict[str, Any]:
    """Checked values. A mistake is reported with its file and line."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_PARSET_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the parset {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"The parset {path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_PARSET_BYTES:
        raise InputError(f"The parset {path} is past the limit of {MAX_PARSET_BYTES:,} characters.")
    try:
        return parse_parset(text, task_name, known)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
