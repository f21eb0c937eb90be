"""The shell: IPython, with options as variables and CASA's inp, go, default, tput and tget."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from hetufinder.core.errors import InputError
from hetufinder.core.fields import Values, parse_all
from hetufinder.shell.parset import read_parset
from hetufinder.shell.plan import plan
from hetufinder.shell.record import save_record
from hetufinder.shell.tasks import Task, load_task, task_names

_COMMANDS = ("inp", "go", "default", "tput", "tget")
_BARE_COMMAND = re.compile(rf"({'|'.join(_COMMANDS)})(?:\s+([^\s=(].*?))?\s*")
_BANNER = """hetufinder. Tasks: {}
inp TASK shows its options; set them as variables (thresh_pix = 7); go runs it.
default resets them; tput [FILE] saves them and tget [FILE] loads them.
"""


def _printing_errors(command: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(command)
    def call(*arguments: Any) -> Any:
        try:
            return command(*arguments)
        except (RuntimeError, OSError) as error:
            print(f"Error: {error}")
            return None

    return call


class Prompt:
    """A variable that the user has set is shared by every task that has such an option."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables, self.task = variables, load_task("process_image")
        self.defaults: Values = {}
        for name in task_names():
            with suppress(InputError):  # inp names a broken plugin
                variables[name] = load_task(name)
        variables.update({name: _printing_errors(getattr(self, name)) for name in _COMMANDS})
        self._select(None)

    def _select(self, task: Task | str | None) -> None:
        self.task = load_task(task) if isinstance(task, str) else task or self.task
        for name, option in self.task.options.items():
            if name not in self.variables or self.variables[name] is self.defaults.get(name, ...):
                self.variables[name] = self.defaults[name] = option.default

    def _values(self) -> Values:
        """Return the task's options that the user has set."""
        given = {
            name: self.variables[name]
            for name in self.task.options
            if name in self.variables and self.variables[name] is not self.defaults.get(name, ...)
        }
        return parse_all(given, self.task.options)

    def inp(self, task: Task | str | None = None) -> None:
        """Choose a task and list its options: * marks a changed one, and ! a wrong one."""
        self._select(task)
        print(f"{self.task.__name__}: {self.task.description}")
        for name, option in self.task.options.items():
            try:
                mark, note = (
                    " *"[repr(option.parse(self.variables[name])) != repr(option.default)],
                    option.help,
                )
            except InputError as error:
                mark, note = "!", str(error)
            if not option.is_ignored or mark != " ":
                print(f"{mark} {name:<24} = {self.variables[name]!r:<14} # {note}")

    def go(self, task: Task | str | None = None) -> Any:
        """Run the task, and save its options in TASK.last."""
        self._select(task)
        result = self.task.run(self._values())
        self.tput()
        return result

    def default(self, task: Task | str | None = None) -> None:
        """Reset the task's options."""
        self._select(task)
        for name, option in self.task.options.items():
            self.variables[name] = self.defaults[name] = option.default

    def tput(self, file: str | None = None) -> None:
        """Save the task's options as a parset, by default TASK.last."""
        path = Path(file or f"{self.task.__name__}.last").expanduser()
        if path.exists() and not path.suffix.endswith((".last", ".parset")):
            raise InputError(f"{path} exists and is not a .last or .parset file, so it is kept.")
        save_record(path, self.task.__name__, self.task.options, self._values())

    def tget(self, source: Task | str | None = None) -> None:
        """Load the options of a parset, or those that a task last ran with."""
        if not isinstance(source, str) or source in task_names():
            self._select(source)
            source = f"{self.task.__name__}.last"
        settings = read_parset(Path(source).expanduser())
        task, values = plan(
            [settings], None if any(one.step for one in settings) else self.task.__name__
        )[0]
        self.default(task)
        self.variables.update(values)


def with_brackets(lines: list[str]) -> list[str]:
    """``inp batch`` becomes ``inp('batch')``."""
    match = len(lines) == 1 and _BARE_COMMAND.fullmatch(lines[0])
    if not match:
        return lines
    return [
        f"{match[1]}({match[2].strip(chr(34) + chr(39))!r})\n" if match[2] else f"{match[1]}()\n"
    ]


def open_shell() -> None:
    from IPython.terminal.interactiveshell import TerminalInteractiveShell

    shell = TerminalInteractiveShell.instance(confirm_exit=False)
    Prompt(shell.user_ns)
    shell.input_transformers_cleanup.append(with_brackets)
    print(_BANNER.format(", ".join(task_names())))
    shell.mainloop()
