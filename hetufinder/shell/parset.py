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
# A second setting in a value, as in "outdir = out, thresh_pix = 30".
_SECOND_SETTING = re.compile(r"[,;\s]([A-Za-z_][\w.]*)\s*=")
_SECTION = re.compile(r"\[([^\]=]*)\]")


class Setting(NamedTuple):
    """One ``key = value`` of a parset or a command line, before its value is parsed."""

    step: str  # its section or prefix; empty for one that every step shares
    name: str  # empty for the heading of a section
    text: str
    place: str  # for messages
    may_be_default: bool = False  # if so, a value that is the default was not given


def _statements(text: str, source: str) -> Iterator[tuple[int, str]]:
    """Yield each statement, without comments, and the number of its first line.

    An open bracket or a final backslash continues a statement on the next line.
    """
    pending: list[str] = []
    first_number = 0
    open_brackets = 0
    for number, raw in enumerate(text.translate(_TYPOGRAPHY).split("\n"), start=1):
        line = _QUOTED_OR_COMMENT.sub(lambda match: match[1] or "", raw).strip()
        if not pending:
            if not line:
                continue
            first_number = number
        outside_quotes = re.sub(_QUOTED, "", line)
        open_brackets += outside_quotes.count("(") + outside_quotes.count("[")
        open_brackets -= outside_quotes.count(")") + outside_quotes.count("]")
        is_continued = line.endswith((" \\", ",\\"))  # a Windows folder may end in a backslash too
        pending.append(line[:-1] if is_continued else line)
        if open_brackets <= 0 and not is_continued:
            yield first_number, " ".join(pending)
            pending = []
            open_brackets = 0
    if pending:
        raise InputError(
            f"{source}, line {first_number}: a bracket or a backslash is left open. Close it, or "
            "quote the value."
        )


def _refuse_second_setting(key: str, value: str, place: str) -> None:
    second = _SECOND_SETTING.search(re.sub(_QUOTED, "", value.strip()))
    if second:
        raise InputError(
            f"{place}: the value of {key} seems to set {second[1]} too. Give each option its own "
            "line, or quote the value."
        )


def parse_parset(text: str, source: str) -> list[Setting]:
    """Return the settings and section headings in a parset. Messages call it ``source``."""
    settings = []
    section = ""
    for number, statement in _statements(text, source):
        place = f"{source}, line {number}"
        key, equals, value = statement.partition("=")
        key = key.strip()
        heading = _SECTION.fullmatch(statement)
        if heading:
            section = heading[1].strip().lower()
            settings.append(Setting(section, "", "", place))
        elif equals and key:
            _refuse_second_setting(key, value, place)
            settings.append(setting(f"{section}.{key}" if section else key, value, place))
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
    """Return the setting for a key of the form ``name`` or ``step.name``."""
    step, _, name = key.lower().rpartition(".")
    value = value.strip()
    if re.fullmatch(_QUOTED, value):
        value = value[1:-1]
    return Setting(step, name.strip(), value, place)


def shipped_parsets() -> dict[str, Path]:
    """Return the parsets that come with hetufinder, by file name."""
    folder = Path(str(files("hetufinder.parsets")))
    return {path.name: path for path in sorted(folder.glob("*.parset"))}


def read_parset(path: Path) -> list[Setting]:
    """Return the settings in a file, or in the shipped parset of that name if there is no file."""
    try:
        found = path if path.exists() else shipped_parsets().get(str(path), path)
        with found.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_PARSET_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the parset {path}: {error.strerror}.") from None
    except UnicodeError:
        raise InputError(f"The parset {path} is not UTF-8 text. Save it as UTF-8.") from None
    if len(text) > MAX_PARSET_BYTES:
        raise InputError(f"The parset {path} is past the limit of {MAX_PARSET_BYTES:,} characters.")
    return parse_parset(text, str(path))
