"""Tasks: functions with defined options, found through the entry points ``hetufinder.tasks``."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hetufinder.core.errors import PartlyDone
from hetufinder.core.fields import (
    Option,
    Values,
    from_options,
    full_name,
    option,
    options_of,
    parse_all,
)
from hetufinder.core.files import base_name
from hetufinder.core.plugins import load_plugin, plugins
from hetufinder.shell.record import save_record

__all__ = [
    "Task",
    "TaskValues",
    "Values",
    "from_options",
    "load_task",
    "option",
    "options_of",
    "task",
    "task_names",
    "without",
]


class TaskValues(Values):
    """The options that a task was given, by name."""

    parsets: Sequence[Path] = ()  # where they are saved once the task has written its products


class Task:
    """A function with defined options. A call checks them; only the first may be positional.

    ``output`` is the default of its ``outdir`` or ``outfile``, with {} for the image's name.
    """

    def __init__(
        self, work: Callable[[TaskValues], Any], options: Mapping[str, Option], output: str
    ) -> None:
        self.work = work
        self.options = options
        self.output = output
        self.__name__ = work.__name__
        self.description = inspect.getdoc(work) or ""
        self.__doc__ = f"{self.description}\n\n{self.option_help()}"
        first, *rest = (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
            for name, option in options.items()
        )
        self.__signature__ = inspect.Signature(
            [first.replace(kind=first.POSITIONAL_OR_KEYWORD), *rest]
        )

    def __call__(self, first: Any = None, /, **given: Any) -> Any:
        leading = {} if first is None else {next(iter(self.options)): first}
        return self.run(parse_all(leading | given, self.options))

    def run(self, given: Values) -> Any:
        """Run with checked values. The parset that repeats the run is saved beside its output."""
        values = TaskValues(given)
        base = base_name(values["filename"]) if values.get("filename") else ""
        output_option = next((name for name in ("outdir", "outfile") if name in self.options), None)
        if output_option:
            values[output_option] = (
                values.get(output_option)
                or self.output.format(base)
                or self.options[output_option].default
            )
        if output_option and values[output_option]:
            stem = values[output_option]
            if output_option == "outdir":
                stem = Path(stem, f"{base}.{self.__name__}".lstrip("."))
            values.parsets = [Path(f"{stem}.used.parset").expanduser()]
        try:
            result = self.work(values)
        except PartlyDone:
            self._save_parset(values)
            raise
        self._save_parset(values)
        return result

    def _save_parset(self, values: TaskValues) -> None:
        for path in values.parsets:
            save_record(path, self.__name__, self.options, values)

    def option_help(self) -> str:
        """Return the name, default, unit and meaning of each option that has an effect."""
        indent = " " * 6
        lines = []
        for one in self.options.values():
            if one.is_ignored:
                continue
            unit = f"  [{one.unit}]" if one.unit else ""
            lines.append(f"  {one.name} = {one.default!r}{unit}")
            lines.append(
                textwrap.fill(one.help, 88, initial_indent=indent, subsequent_indent=indent)
            )
        return "\n".join(lines)


def task(
    options: Mapping[str, Option], output: str = ""
) -> Callable[[Callable[[TaskValues], Any]], Task]:
    """Make a task of a function that takes a dict of the options that the user gave."""
    return lambda work: Task(work, options, output)


def without(options: Mapping[str, Option], *names: str) -> dict[str, Option]:
    return {name: option for name, option in options.items() if name not in names}


def task_names() -> list[str]:
    return sorted(plugins("tasks"))


def load_task(name: str) -> Task:
    return load_plugin("tasks", full_name(name, task_names(), "task"), Task)
