"""Tasks: functions with defined options, found through the entry points ``hetufinder.tasks``."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Callable, Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from hetufinder.definitions import Option, full_name, parse_all

Values = dict[str, Any]


class Task:
    """Calling it checks the options and runs it. Only the first may be given by position."""

    def __init__(self, run: Callable[[Values], Any], options: Mapping[str, Option]) -> None:
        self.run, self.options, self.__name__ = run, options, run.__name__
        self.description = inspect.getdoc(run) or ""
        self.__doc__ = f"{self.description}\n\n{self.option_help()}"
        kinds = [inspect.Parameter.POSITIONAL_OR_KEYWORD] + [inspect.Parameter.KEYWORD_ONLY] * len(
            options
        )
        self.__signature__ = inspect.Signature(
            [
                inspect.Parameter(o.name, kind, default=o.default)
                for o, kind in zip(options.values(), kinds, strict=False)
            ]
        )

    def __call__(self, first: Any = None, /, **given: Any) -> Any:
        leading = {} if first is None else {next(iter(self.options)): first}
        return self.run(parse_all(leading | given, self.options))

    def option_help(self) -> str:
        return "\n".join(
            f"  {o.name} = {o.default!r}{f'  [{o.unit}]' if o.unit else ''}\n"
            + textwrap.fill(o.help, 88, initial_indent=" " * 6, subsequent_indent=" " * 6)
            for o in self.options.values()
            if not o.inert
        )


def task(options: Mapping[str, Option]) -> Callable[[Callable[[Values], Any]], Task]:
    """Makes a task of a function that takes the options that were given, as a dict."""
    return lambda run: Task(run, options)


def without(options: Mapping[str, Option], *names: str) -> dict[str, Option]:
    return {name: option for name, option in options.items() if name not in names}


def installed_tasks() -> dict[str, EntryPoint]:
    return {point.name: point for point in entry_points(group="hetufinder.tasks")}


def load_task(name: str) -> Task:
    tasks = installed_tasks()
    return tasks[full_name(name, tasks, "task")].load()
