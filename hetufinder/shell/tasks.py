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
    """Calling it checks the options and runs it. Only the first may be given by position.

    ``output`` is the default of its ``outdir`` or ``outfile``, with {} for the image's name.
    """

    def __init__(
        self, work: Callable[[TaskValues], Any], options: Mapping[str, Option], output: str
    ) -> None:
        self.work, self.options, self.output, self.__name__ = work, options, output, work.__name__
        self.description = inspect.getdoc(work) or ""
        self.__doc__ = f"{self.description}\n\n{self.option_help()}"
        first, *rest = (
            inspect.Parameter(o.name, inspect.Parameter.KEYWORD_ONLY, default=o.default)
            for o in options.values()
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
        where = next((name for name in ("outdir", "outfile") if name in self.options), None)
        if where:
            values[where] = (
                values.get(where) or self.output.format(base) or self.options[where].default
            )
        if where and values[where]:
            stem = values[where]
            if where == "outdir":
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
        return "\n".join(
            f"  {o.name} = {o.default!r}{f'  [{o.unit}]' if o.unit else ''}\n"
            + textwrap.fill(o.help, 88, initial_indent=" " * 6, subsequent_indent=" " * 6)
            for o in self.options.values()
            if not o.is_ignored
        )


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
