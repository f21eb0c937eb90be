"""Reading parsets: files of ``key = value`` lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from hetufinder.core.errors import MAX_PARSET_BYTES, InputError

# What word processors put in place of quotes, minus signs and spaces.
_TYPOGRAPHY = {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"', 0x2212: "-", 0xA0: " "}
_QUOTED = r"""(?<![^\s=,(\[])(?:'[^']*'|"[^"]*")"""
_QUOTED_OR_COMMENT = re.compile(rf"({_QUOTED})|(?<![^\s)\]'\"])#.*")
_ESCAPE = re.compile(r"\$\{U\+([0-9A-F]{4})\}")
# A record of format 1 lists every option, whether it was given or not.
_FORMAT_1_RECORD = "# hetufinder 0.1.0 on Python "
_SECTION = re.compile(r"\[([^\]=]*)\]")


class Setting(NamedTuple):
    step: str  # its section or prefix; empty for one that every step shares
    name: str  # empty for the heading of a section
    text: str
    place: str  # for messages
    may_be_default: bool = False  # if so, a value that is the default was not given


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
    if text.startswith(_FORMAT_1_RECORD):
        return [one._replace(may_be_default=True) for one in settings]
    return settings


def escape(character: str) -> str:
    """Return a character as a parset can always hold it."""
    return f"${{U+{ord(character):04X}}}"


def unescaped(value: Any) -> Any:
    """Return a parsed value with the escaped characters in its text restored."""
    if isinstance(value, tuple):
        return tuple(map(unescaped, value))
    if isinstance(value, str):
        return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
    return value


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
