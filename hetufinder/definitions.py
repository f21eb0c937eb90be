"""How an option is defined, found by name and given its value.

Options are the fields of frozen dataclasses. The Python call, parsets, the command line and the
reference in the docs all read those fields.
"""

from __future__ import annotations

import dataclasses
import difflib
import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from hetufinder.errors import InputError
from hetufinder.values import Parser

Group = TypeVar("Group")


@dataclass(frozen=True, slots=True)
class Option:
    name: str
    default: Any
    parser: Parser
    help: str
    unit: str = ""
    inert: bool = False  # accepted for PyBDSF's sake, and left out of the help

    def parse(self, value: Any) -> Any:
        """The checked value. Empty text and None both mean the default."""
        word = value.strip().lower() if isinstance(value, str) else None
        if value is None or word in ("", "none"):
            return self.default
        try:
            return self.parser(value)
        except (ValueError, TypeError) as error:
            expected = error if isinstance(error, ValueError) else "of another type"
            shown = reprlib.repr(value)
            raise InputError(f"{self.name} must be {expected}, not {shown}. {self.help}") from None


def option(default: Any, parser: Parser, help: str, unit: str = "") -> Any:
    """A dataclass field that is an option."""
    return dataclasses.field(
        default=default, metadata={"parser": parser, "help": help, "unit": unit}
    )


def options_of(*groups: Any) -> dict[str, Option]:
    fields = (field for group in groups for field in dataclasses.fields(group))
    return {field.name: Option(field.name, field.default, **field.metadata) for field in fields}


def full_name(name: str, known: Collection[str], kind: str = "option") -> str:
    """The name in ``known`` that ``name`` is, or is the only beginning of."""
    matches = [name] if name in known else [full for full in known if full.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    if name and matches:
        raise InputError(f"The {kind} {name!r} is ambiguous: write one of {', '.join(matches)}.")
    nearest = difflib.get_close_matches(name[:80].lower(), list(known), n=1)
    fix = f"Did you mean {nearest[0]!r}?" if nearest else f"`hetufinder --help` lists the {kind}s."
    raise InputError(f"Unknown {kind} {reprlib.repr(name)}. {fix}")


def parse_all(given: Mapping[str, Any], known: Mapping[str, Option]) -> dict[str, Any]:
    """``given`` under its full names, with checked values."""
    parsed: dict[str, Any] = {}
    for name, value in given.items():
        full = full_name(name, known)
        if full in parsed:
            raise InputError(f"The option {full} is given twice, once as {name!r}. Keep one.")
        parsed[full] = known[full].parse(value)
    return parsed


def pick(group: type[Group], values: Mapping[str, Any]) -> Group:
    """The dataclass ``group``, filled from those of the parsed ``values`` that are its own."""
    return group(**{name: values[name] for name in options_of(group) if name in values})
