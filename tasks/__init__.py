"""Every installed hetufinder task as a function: ``from hetutasks import process_image``."""

from hetufinder.shell.tasks import Task, installed_tasks


def __getattr__(name: str) -> Task:
    if name not in (tasks := installed_tasks()):
        raise AttributeError(f"module 'hetutasks' has no task {name!r}")
    return tasks[name].load()


def __dir__() -> list[str]:
    return sorted(installed_tasks())
