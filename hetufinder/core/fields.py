"""How an option is defined, found by name and given its value.

Options are the fields of frozen dataclasses of settings. The Python calls, parsets, the command
line and the reference in the docs all read those fields.
"""

from __future__ import annotations

import dataclasses
import difflib
import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from hetufinder.core.errors import InputError
from hetufinder.core.parsers import Parser

Group = TypeVar("Group")
Values = dict[str, Any]  # checked values of options, by their full names
# Where a file that an option names is looked for: in the current folder, beside the image, or in
# the first of those that has it.
Lookup = Literal["here", "beside", "either"]

_ASTROPY_UNITS = {"px": "pix", "sigma": "", "beams": ""}


@dataclass(frozen=True, slots=True)
class Option:
    name: str
    default: Any
    parser: Parser
    help: str
    unit: str = ""
    input_file: Lookup | None = None  # if it names files that a run reads
    is_ignored: bool = False  # accepted for PyBDSF's sake, and left out of the help

    def parse(self, value: Any) -> Any:
        """Return the checked value. Empty text and None both mean the default."""
        word = value.strip().lower() if isinstance(value, str) else None
        if value is None or word in ("", "none"):
            return self.default
        try:
            return self.parser(self._in_own_unit(value) if self.unit else value)
        except (ValueError, TypeError) as error:
            expected = error if isinstance(error, ValueError) else "of another type"
            shown = reprlib.repr(value)
            raise InputError(f"{self.name} must be {expected}, not {shown}. {self.help}") from None

    def _in_own_unit(self, value: Any) -> Any:
        """Return ``value`` with each astropy Quantity in it as a number in this option's unit."""
        if hasattr(value, "major") and hasattr(value, "pa"):  # a radio_beam.Beam is a Quantity too
            value = value.major, value.minor, value.pa
        if hasattr(value, "to_value"):
            try:
                return value.to_value(_ASTROPY_UNITS.get(self.unit, self.unit)).tolist()
            except ValueError:
                raise ValueError(f"in a unit that converts to {self.unit}") from None
        if isinstance(value, list | tuple):
            return [self._in_own_unit(item) for item in value]
        return value

    def is_default(self, value: Any) -> bool:
        return repr(value) == repr(self.default)

    def locate(self, value: Any, image_folder: Path) -> list[Path]:
        """Return the files that a value of this option names."""
        if not self.input_file or not value:
            return []
        paths = [Path(name).expanduser() for name in ([value] if isinstance(value, str) else value)]
        if self.input_file == "here":
            return paths
        if self.input_file == "beside":
            return [image_folder / path for path in paths]
        return [
            image_folder / path if not path.exists() and (image_folder / path).exists() else path
            for path in paths
        ]


def option(
    default: Any, parser: Parser, help: str, unit: str = "", *, input_file: Lookup | None = None
) -> Any:
    """Return a dataclass field that is an option."""
    about = {"parser": parser, "help": help, "unit": unit, "input_file": input_file}
    return dataclasses.field(default=default, metadata=about)


@cache
def _own_options(group: Any) -> dict[str, Option]:
    fields = dataclasses.fields(group)
    return {field.name: Option(field.name, field.default, **field.metadata) for field in fields}


def options_of(*groups: Any) -> dict[str, Option]:
    """Return the options of some classes of settings, by name."""
    return {name: one for group in groups for name, one in _own_options(group).items()}


class Checked:
    """The base of frozen dataclasses of settings, whose values are checked on construction."""

    def __post_init__(self) -> None:
        for name, one in options_of(type(self)).items():
            if getattr(self, name) is not one.default:
                object.__setattr__(self, name, one.parse(getattr(self, name)))
        self.check()

    def check(self) -> None:
        """Refuse options that contradict one another."""

    def __repr__(self) -> str:
        options = options_of(type(self)).values()
        changed = (one.name for one in options if not one.is_default(getattr(self, one.name)))
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in changed)
        return f"{type(self).__name__}({shown})"


def or_default(settings: Group | None, group: type[Group]) -> Group:
    """Return ``settings``, which must be of the class ``group``, or that class's defaults."""
    if settings is not None and not isinstance(settings, group):
        raise InputError(f"The settings must be a {group.__name__}, not {reprlib.repr(settings)}.")
    return group() if settings is None else settings


def full_name(name: str, known: Collection[str], kind: str = "option") -> str:
    """Return the name in ``known`` that ``name`` is, or is the only beginning of."""
    matches = [name] if name in known else [full for full in known if full.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    if name and matches:
        raise InputError(f"The {kind} {name!r} is ambiguous: write one of {', '.join(matches)}.")
    nearest = difflib.get_close_matches(name[:80].lower(), list(known), n=1)
    fix = f"Did you mean {nearest[0]!r}?" if nearest else f"`hetufinder --help` lists the {kind}s."
    raise InputError(f"Unknown {kind} {reprlib.repr(name)}. {fix}")


def parse_all(given: Mapping[str, Any], known: Mapping[str, Option]) -> Values:
    """Return ``given`` under its full names, with checked values."""
    parsed: Values = {}
    for name, value in given.items():
        full = full_name(name, known)
        if full in parsed:
            raise InputError(f"The option {full} is given twice, once as {name!r}. Keep one.")
        parsed[full] = known[full].parse(value)
    return parsed


def from_options(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Return the class of settings ``group``, filled from those of ``values`` that are its own."""
    return group(**{name: values[name] for name in options_of(group) if name in values})


def named_files(
    values: Mapping[str, Any], known: Mapping[str, Option], image_folder: Path = Path()
) -> dict[str, list[Path]]:
    """Return the input files that each option among ``values`` names."""
    located = {
        name: known[name].locate(value, image_folder)
        for name, value in values.items()
        if name in known
    }
    return {name: paths for name, paths in located.items() if paths}
