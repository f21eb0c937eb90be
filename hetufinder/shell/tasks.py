"""Tasks: functions with defined options, found through the entry points ``hetufinder.tasks``."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from hetufinder.definitions import Option, full_name, parse_all
from hetufinder.files import base_name
from hetufinder.plugins import load_plugin, plugins
from hetufinder.shell.record import save_record

Values = dict[str, Any]


class Task:
    """Calling it checks the options and runs it. Only the first may be given by position.

    ``output`` is the default of its ``outdir`` or ``outfile``, with {} for the image's name.
    """

    def __init__(
        self, work: Callable[[Values], Any], options: Mapping[str, Option], output: str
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
        """From checked values. The parset that repeats the run is saved beside its output."""
        values = {
            name: value
            for name, value in given.items()
            if repr(value) != repr(self.options[name].default)
        }
        base = base_name(values["filename"]) if "filename" in values else ""
        where = next((name for name in ("outdir", "outfile") if name in self.options), None)
        if where:
            values.setdefault(where, self.output.format(base) or self.options[where].default)
        result = self.work(values)
        if where and values[where]:
            stem = (
                Path(values[where], f"{base}.{self.__name__}".lstrip("."))
                if where == "outdir"
                else values[where]
            )
            save_record(
                Path(f"{stem}.used.parset").expanduser(), self.__name__, self.options, values
            )
        return result

    def option_help(self) -> str:
        return "\n".join(
            f"  {o.name} = {o.default!r}{f'  [{o.unit}]' if o.unit else ''}\n"
            + textwrap.fill(o.help, 88, initial_indent=" " * 6, subsequent_indent=" " * 6)
            for o in self.options.values()
            if not o.inert
        )


def task(
    options: Mapping[str, Option], output: str = ""
) -> Callable[[Callable[[Values], Any]], Task]:
    """Makes a task of a function that takes a dict of the options not at their default."""
    return lambda work: Task(work, options, output)


def without(options: Mapping[str, Option], *names: str) -> dict[str, Option]:
    return {name: option for name, option in options.items() if name not in names}


def task_names() -> list[str]:
    return sorted(plugins("tasks"))


def load_task(name: str) -> Task:
    return load_plugin("tasks", full_name(name, task_names(), "task"), Task)
