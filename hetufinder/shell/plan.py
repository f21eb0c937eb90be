"""From a parset's settings to the tasks to run, with every mistake found before any runs.

A section or a prefix names a step. Its task is its ``type``, or else its name. ``steps`` picks and
orders them. Settings outside any step go to each step that has such an option, and ``${name}`` or
``${step.name}`` stands for another setting.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from hetufinder.definitions import full_name
from hetufinder.errors import MAX_PARSET_BYTES, InputError
from hetufinder.shell.parset import Setting
from hetufinder.shell.tasks import Task, Values, load_task
from hetufinder.values import many, text

_REFERENCE = re.compile(r"\$\{([\w.]+)\}")
_MAX_REFERENCES = 50
Step = tuple[Task, Values]


@contextmanager
def _at(setting: Setting) -> Iterator[None]:
    try:
        yield
    except (InputError, ValueError) as error:
        cause = error if isinstance(error, InputError) else f"{setting.name} must be {error}."
        raise InputError(f"{setting.place}: {cause}" if setting.place else str(cause)) from None


def _key(setting: Setting) -> str:
    return f"{setting.step}.{setting.name}".lstrip(".")


def _expanded(setting: Setting, texts: dict[str, str]) -> Setting:
    value = setting.text
    with _at(setting):
        for _ in range(_MAX_REFERENCES):
            if len(value) > MAX_PARSET_BYTES:
                break
            if not (match := _REFERENCE.search(value)):
                return setting._replace(text=value)
            meant = texts[full_name(match[1].lower(), texts, "setting")]
            value = value[: match.start()] + meant + value[match.end() :]
        raise InputError(f"{setting.name} refers to itself.")


def _tasks(settings: Sequence[Setting], only: str | None) -> tuple[dict[str, Task], list[str]]:
    """The task of each step, and the steps to run."""
    firsts = {one.step: one for one in reversed(settings) if one.step}
    types = {one.step: one for one in settings if one.step and one.name == "type"}
    tasks = {}
    for step in dict.fromkeys(one.step for one in settings if one.step):
        with _at(types.get(step, firsts[step])):
            tasks[step] = load_task(types[step].text if step in types else step)
    order = list(tasks)
    for listed in (one for one in settings if _key(one) == "steps"):
        with _at(listed):
            order = [name.lower() for name in many(text)(listed.text)]
            tasks |= {name: load_task(name) for name in order if name not in tasks}
    if only:
        wanted = load_task(only)
        if order and not any(tasks[name] is wanted for name in order):
            raise InputError(f"The parset is for {', '.join(order)}, not for {wanted.__name__}.")
        order = [name for name in order if tasks[name] is wanted] or [only]
        tasks.setdefault(order[0], wanted)
    if not order:
        raise InputError("The parset names no step. Run it as: hetufinder TASK FILE.parset")
    return tasks, order


def plan(layers: Sequence[Sequence[Setting]], only: str | None = None) -> list[Step]:
    """Later ``layers`` override earlier ones. With ``only``, just the steps of that task."""
    settings = [one for layer in layers for one in layer]
    texts = {_key(one): one.text for one in settings}
    variables = {name.lower() for one in settings for name in _REFERENCE.findall(one.text)}
    tasks, order = _tasks([_expanded(one, texts) for one in settings], only)
    known = {name for task in tasks.values() for name in task.options}
    values: dict[str, Values] = {step: {} for step in tasks}
    for layer in layers:
        seen: dict[str, Setting] = {}
        for one in sorted((_expanded(one, texts) for one in layer), key=lambda one: bool(one.step)):
            if (
                _key(one) in ("steps", f"{one.step}.type")
                or not one.name
                or (_key(one) in variables - known and not one.step)
            ):
                continue
            with _at(one):
                name = full_name(one.name, tasks[one.step].options if one.step else sorted(known))
                for step in (
                    [one.step] if one.step else [s for s in tasks if name in tasks[s].options]
                ):
                    value, earlier = (
                        tasks[step].options[name].parse(one.text),
                        seen.setdefault(f"{one.step}.{name}", one),
                    )
                    if earlier is not one and value != tasks[step].options[name].parse(
                        earlier.text
                    ):
                        raise InputError(
                            f"{name} was already "
                            f"set{f' at {earlier.place}' * bool(earlier.place)}. Keep one."
                        )
                    values[step][name] = value
    return [(tasks[step], values[step]) for step in order]
