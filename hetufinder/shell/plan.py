"""From a parset's settings to the tasks to run, with every mistake found before any runs.

A section or a prefix names a step. Its task is its ``type``, or else its name. ``steps`` picks and
orders them. Settings outside any step go to each step that has such an option, and ``${name}`` or
``${step.name}`` stands for another setting.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from hetufinder.core.errors import MAX_PARSET_BYTES, InputError
from hetufinder.core.fields import Option, Values, full_name
from hetufinder.core.parsers import many, text
from hetufinder.shell.parset import Setting, unescaped
from hetufinder.shell.tasks import Task, load_task

_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_MAX_REFERENCES = 50
_FORMAT_1_DEFAULTS = {"flag_maxsize_bm": 25.0}  # where they differ from today's
Step = tuple[Task, Values]


@contextmanager
def _errors_located_at(setting: Setting) -> Iterator[None]:
    """Put the file and line of ``setting`` before the message of any mistake in the block."""
    try:
        yield
    except (InputError, ValueError) as error:
        cause = error if isinstance(error, InputError) else f"{setting.name} must be {error}."
        raise InputError(f"{setting.place}: {cause}" if setting.place else str(cause)) from None


def _key(setting: Setting) -> str:
    return f"{setting.step}.{setting.name}".lstrip(".")


def _expanded(setting: Setting, texts: dict[str, str]) -> Setting:
    """Return ``setting`` with each ``${name}`` replaced by that setting's text."""
    value = setting.text
    with _errors_located_at(setting):
        for _ in range(_MAX_REFERENCES):
            if len(value) > MAX_PARSET_BYTES:
                break
            match = _REFERENCE.search(value)
            if not match:
                return setting._replace(text=value)
            meant = texts[full_name(match[1].lower(), texts, "setting")]
            value = value[: match.start()] + meant + value[match.end() :]
        raise InputError(f"{setting.name} refers to itself.")


def _tasks(
    settings: Sequence[Setting], only: str | None, load: Callable[[str], Task]
) -> tuple[dict[str, Task], list[str]]:
    """Return the task of each step, and the names of the steps to run, in order."""
    first_settings = {one.step: one for one in reversed(settings) if one.step}
    types = {one.step: one for one in settings if one.step and one.name == "type"}
    tasks = {}
    for step in dict.fromkeys(one.step for one in settings if one.step):
        with _errors_located_at(types.get(step, first_settings[step])):
            tasks[step] = load(types[step].text if step in types else step)
    order = list(tasks)
    for listed in (one for one in settings if _key(one) == "steps"):
        with _errors_located_at(listed):
            order = [name.lower() for name in many(text)(listed.text)]
            tasks |= {name: load(name) for name in order if name not in tasks}
    if only:
        wanted = load(only)
        if order and not any(tasks[name] is wanted for name in order):
            raise InputError(f"The parset is for {', '.join(order)}, not for {wanted.__name__}.")
        order = [name for name in order if tasks[name] is wanted] or [only]
        tasks.setdefault(order[0], wanted)
    if not order:
        raise InputError("The parset names no step. Run it as: hetufinder TASK FILE.parset")
    return tasks, order


def plan(
    layers: Sequence[Sequence[Setting]],
    only: str | None = None,
    *,
    load: Callable[[str], Task] = load_task,
) -> list[Step]:
    """Return the steps to run, or with ``only`` those of that task. Later layers override."""
    settings = [one for layer in layers for one in layer]
    texts = {_key(one): one.text for one in settings}
    tasks, order = _tasks([_expanded(one, texts) for one in settings], only, load)
    known = {name for task in tasks.values() for name in task.options}
    variables = {name.lower() for one in settings for name in _REFERENCE.findall(one.text)} - known

    def is_option(one: Setting) -> bool:
        is_variable = not one.step and one.name in variables
        return bool(one.name) and not is_variable and _key(one) not in ("steps", f"{one.step}.type")

    values: dict[str, Values] = {step: {} for step in tasks}
    for layer in layers:
        options = [_expanded(one, texts) for one in layer if is_option(one)]
        seen: dict[str, Setting] = {}
        for one in sorted(options, key=lambda one: bool(one.step)):  # a step's own come last
            with _errors_located_at(one):
                name = full_name(one.name, tasks[one.step].options if one.step else sorted(known))
                earlier = seen.setdefault(f"{one.step}.{name}", one)
                for step, task in tasks.items():
                    if one.step in ("", step) and name in task.options:
                        _set(values[step], task.options[name], one, earlier)
    return [(tasks[step], values[step]) for step in order]


def _set(values: Values, option: Option, setting: Setting, earlier: Setting) -> None:
    """Put a setting among a step's values. ``earlier`` is the layer's first for this option."""
    value = unescaped(option.parse(setting.text))
    if earlier is not setting and value != unescaped(option.parse(earlier.text)):
        where = f" at {earlier.place}" if earlier.place else ""
        raise InputError(f"{option.name} was already set{where}. Keep one.")
    was_default = option.is_default(value) or _FORMAT_1_DEFAULTS.get(option.name, ...) == value
    if setting.may_be_default and was_default:
        values.pop(option.name, None)
    else:
        values[option.name] = value
