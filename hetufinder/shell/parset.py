"""Reading parsets: files of ``key = value`` lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from hetufinder.errors import MAX_PARSET_BYTES, InputError

# What word processors put in place of quotes, minus signs and spaces.
_TYPOGRAPHY = {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"', 0x2212: "-", 0xA0: " "}
_QUOTED = r"""(?<![^\s=,(\[])(?:'[^']*'|"[^"]*")"""
_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|(?<![^\s)\]'\"])#.*")
_SECTION = re.compile(r"\[([^\]=]*)\]")


class Setting(NamedTuple):
    step: str  # its section or prefix; empty for one that every step shares
    name: str  # empty for the heading of a section
    text: str
    place: str  # for messages


def _statements(text: str, source: str) -> Iterator[tuple[int, str]]:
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
            f"{source}, line {first}: a bracket or a backslash is left open. Close it, or "
            "quote the value."
        )


def parse_parset(text: str, source: str) -> list[Setting]:
    settings, section = [], ""
    for number, statement in _statements(text, source):
        place = f"{source}, line {number}"
        key, equals, value = statement.partition("=")
        if heading := _SECTION.fullmatch(statement):
            section = heading[1].strip().lower()
            settings.append(Setting(section, "", "", place))
        elif equals and key.strip():
            settings.append(setting(f"{section}." * bool(section) + key.strip(), value, place))
        else:
            raise InputError(f"{place}: expected key = value, not {statement[:60]!r}.")
    return settings


def setting(key: str, value: str, place: str) -> Setting:
    step, _, name = key.lower().rpartition(".")
    value = value.strip()
    return Setting(
        step, name.strip(), value[1:-1] if re.fullmatch(_QUOTED, value) else value, place
    )


def shipped_parsets() -> dict[str, Path]:
    return {
        path.name: path for path in sorted(Path(str(files("hetufinder.parsets"))).glob("*.parset"))
    }


def read_parset(path: Path) -> list[Setting]:
    """A name that is no file here may be that of a shipped parset."""
    try:
        with (path if path.exists() else shipped_parsets().get(str(path), path)).open(
            encoding="utf-8-sig"
        ) as file:
            text = file.read(MAX_PARSET_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the parset {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"The parset {path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_PARSET_BYTES:
        raise InputError(f"The parset {path} is past the limit of {MAX_PARSET_BYTES:,} characters.")
    return parse_parset(text, str(path))
