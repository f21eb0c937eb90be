"""The shell: IPython, with options as variables and CASA's inp, go, default, tput and tget."""

from __future__ import annotations

import re
import sys
import tokenize
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

from hetufinder.core.errors import InputError
from hetufinder.core.fields import Option, Values, full_name, parse_all
from hetufinder.shell.parset import read_parset
from hetufinder.shell.plan import plan
from hetufinder.shell.pybdsf_tasks import PyBDSFTasks
from hetufinder.shell.record import save_record
from hetufinder.shell.tasks import Task, load_task, task_names

_COMMANDS = ("inp", "go", "default", "tput", "tget")
_PYBDSF_TASKS = ("process_image", "write_catalog", "export_image", "show_fit")
_WITHOUT_BRACKETS = re.compile(
    rf"(?P<indent>\s*)(?P<name>{'|'.join(_COMMANDS + _PYBDSF_TASKS)})"
    r"""(?:\s+(?![\s=(])(?P<argument>(?:'[^']*'|"[^"]*"|[^'"#])+?))?\s*(?:#.*)?\s*"""
)
# A line that cannot begin a statement of its own: blank, indented, a comment or a further clause.
_CONTINUES_BLOCK = re.compile(r"\s|#|(?:else|elif|except|finally)\b")
_BANNER = """hetufinder. Tasks: {}
inp TASK shows its options; set them as variables (thresh_pix = 7); go runs it.
default resets them; tput [FILE] saves them and tget [FILE] loads them.
"""


class Prompt:
    """The commands of the shell, which read and set its ``variables``.

    A variable that the user has set is shared by every task that has an option of that name.
    """

    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables
        self.has_failed = False
        self._shown_defaults: Values = {}  # what the shell itself put into the variables
        self._pybdsf = PyBDSFTasks()
        self._pybdsf_tasks = self._pybdsf.by_name()
        self.task_names = sorted({*task_names(), *self._pybdsf_tasks})
        for name in task_names():
            with suppress(InputError):  # a broken plugin is reported when inp names it
                variables[name] = load_task(name)
        for name, task in self._pybdsf_tasks.items():
            variables[name] = self._as_call(task)
        for name in _COMMANDS:
            variables[name] = self._reporting_errors(getattr(self, name))
        self.task = self._load("process_image")
        self._select(None)

    def _reporting_errors(self, command: Callable[..., Any]) -> Callable[..., Any]:
        """Return ``command``, changed to print a user's mistake in place of a traceback."""

        @wraps(command)
        def call(*arguments: Any, **options: Any) -> Any:
            try:
                return command(*arguments, **options)
            except (RuntimeError, OSError) as error:
                print(f"Error: {error}", file=sys.stderr)
                self.has_failed = True
                return None

        return call

    def _as_call(self, task: Task) -> Callable[..., Any]:
        """Return a function that runs ``task`` with the variables, which its keywords override."""

        @wraps(task, updated=())
        def call(first: Any = None, /, **options: Any) -> Any:
            if first is not None:
                options[next(iter(task.options))] = first
            return self._run(task, options)

        return self._reporting_errors(call)

    def _run(self, task: Task, overrides: Values) -> Any:
        if task.__name__ == "process_image":
            # After a run that fails, no catalogue may be written from the image before it.
            self._pybdsf.last_image = None
        overriding = parse_all(overrides, task.options)
        return task.run(parse_all(self._set_by_user(task) | overriding, task.options))

    def _load(self, name: str) -> Task:
        name = full_name(name, self.task_names, "task")
        return self._pybdsf_tasks.get(name) or load_task(name)

    def _select(self, task: Task | str | None) -> None:
        """Make ``task`` the current one, and give its unset options their defaults."""
        if isinstance(task, str):
            self.task = self._load(task)
        elif task is not None:
            self.task = self._pybdsf_tasks.get(task.__name__, task)
        given = self._set_by_user(self.task)
        self._reset(option for option in self.task.options.values() if option.name not in given)

    def _reset(self, options: Iterable[Option]) -> None:
        for option in options:
            self.variables[option.name] = option.default
            self._shown_defaults[option.name] = option.default

    def _set_by_user(self, task: Task) -> dict[str, Any]:
        """Return the unchecked values of those options of ``task`` that the user has set."""
        given = {}
        for name in task.options:
            if name not in self.variables:
                continue
            value = self.variables[name]
            if name not in self._shown_defaults or value is not self._shown_defaults[name]:
                given[name] = value
        return given

    def inp(self, task: Task | str | None = None) -> None:
        """Choose a task and list its options: * marks a changed one, and ! a wrong one."""
        self._select(task)
        print(f"{self.task.__name__}: {self.task.description}")
        for name, option in self.task.options.items():
            value = self.variables[name]
            try:
                mark = " " if option.is_default(option.parse(value)) else "*"
                note = option.help
            except InputError as error:
                mark = "!"
                note = str(error)
            if not option.is_ignored or mark != " ":
                print(f"{mark} {name:<24} = {value!r:<14} # {note}")

    def go(self, task: Task | str | None = None) -> Any:
        """Run the task, and save its options in TASK.last."""
        self._select(task)
        result = self._run(self.task, {})
        self.tput()
        return result

    def default(self, task: Task | str | None = None) -> None:
        """Reset the task's options."""
        self._select(task)
        self._reset(self.task.options.values())

    def tput(self, file: str | None = None) -> None:
        """Save the task's options as a parset, by default TASK.last."""
        path = Path(file or f"{self.task.__name__}.last").expanduser()
        if path.exists() and not path.suffix.endswith((".last", ".parset")):
            raise InputError(f"{path} exists and is not a .last or .parset file, so it is kept.")
        values = parse_all(self._set_by_user(self.task), self.task.options)
        save_record(path, self.task.__name__, self.task.options, values)

    def tget(self, source: Task | str | None = None) -> None:
        """Load the options of a parset, or those that a task last ran with."""
        if not isinstance(source, str) or source in self.task_names:
            self._select(source)
            source = f"{self.task.__name__}.last"
        settings = read_parset(Path(source).expanduser())
        names_its_task = any(setting.step for setting in settings)
        only = None if names_its_task else self.task.__name__
        task, values = plan([settings], only, load=self._load)[0]
        self.default(task)
        self.variables.update(values)


def with_brackets(lines: list[str]) -> list[str]:
    """Return the lines of a cell with each bare command as a call, as ``inp('batch')``."""
    changed: list[str] = []
    for line in lines:
        match = _WITHOUT_BRACKETS.fullmatch(line)
        if match is None or _ends_within_statement(changed):
            changed.append(line)
            continue
        argument = match["argument"] or ""
        if argument and match["name"] in _COMMANDS:
            argument = repr(argument.strip("'\""))
        changed.append(f"{match['indent']}{match['name']}({argument})\n")
    return changed


def _ends_within_statement(lines: list[str]) -> bool:
    """Return whether ``lines`` leave a bracket or a string open."""
    try:
        list(tokenize.generate_tokens(iter(lines).__next__))
    except (tokenize.TokenError, SyntaxError):
        return True
    return False


def _statements(lines: Iterable[str], shell: Any) -> Iterator[str]:
    """Yield the statements of a script, each block whole."""
    pending = ""
    for line in lines:
        if pending and not _CONTINUES_BLOCK.match(line):
            status, _ = shell.check_complete(pending + "\n\n")
            if status != "incomplete":
                yield pending
                pending = ""
        pending += line
    yield pending


def _run_script(lines: Iterable[str], shell: Any, prompt: Prompt) -> int:
    """Run every statement, as if typed, and return 1 if any of them failed."""
    for statement in _statements(lines, shell):
        outcome = shell.run_cell(statement, store_history=True)
        error = outcome.error_before_exec or outcome.error_in_exec
        if isinstance(error, KeyboardInterrupt):
            return 130
        if isinstance(error, SystemExit):
            if error.code:
                return error.code if isinstance(error.code, int) else 1
            break
        if error is not None:
            prompt.has_failed = True
        if not shell.keep_running:  # the script said exit or quit
            break
    return 1 if prompt.has_failed else 0


def open_shell() -> int:
    """Run the shell on a terminal, or on a script from standard input. Return the exit status."""
    from IPython.terminal.interactiveshell import TerminalInteractiveShell

    shell = TerminalInteractiveShell.instance(confirm_exit=False)
    prompt = Prompt(shell.user_ns)
    shell.input_transformers_cleanup.append(with_brackets)
    if not sys.stdin.isatty():
        return _run_script(sys.stdin, shell, prompt)
    print(_BANNER.format(", ".join(prompt.task_names)))
    shell.mainloop()
    return 0
