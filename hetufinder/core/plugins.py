"""What installed packages add through the entry points ``hetufinder.tasks`` and ``.formats``."""

from __future__ import annotations

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import TypeVar

from hetufinder.core.errors import InputError

Plugin = TypeVar("Plugin")


@cache
def plugins(group: str) -> dict[str, EntryPoint]:
    """By name. hetufinder's own cannot be replaced."""
    points = entry_points(group=f"hetufinder.{group}")
    return {
        point.name: point
        for point in sorted(points, key=lambda p: p.module.startswith("hetutasks."))
    }


def load_plugin(group: str, name: str, kind: type[Plugin]) -> Plugin:
    point = plugins(group)[name]
    try:
        loaded = point.load()
        if not isinstance(loaded, kind):
            raise TypeError(f"it is not a {kind.__name__}")
    except (Exception, SystemExit) as error:  # noqa: BLE001 - it is other people's code
        raise InputError(
            f"The plugin {name} ({point.value}) is broken: {error!r}. Mend or uninstall it."
        ) from None
    return loaded
