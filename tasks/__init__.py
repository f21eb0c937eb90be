"""Every installed hetufinder task as a function: ``from hetutasks import process_image``."""

from hetufinder.shell.tasks import Task, load_task, task_names


def __getattr__(name: str) -> Task:
    if name not in task_names():
        raise AttributeError(f"module 'hetutasks' has no task {name!r}")
    return load_task(name)


def __dir__() -> list[str]:
    return task_names()
