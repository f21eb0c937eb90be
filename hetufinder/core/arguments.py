"""Checking what a caller hands to a public function, before any work is done."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar, get_args, get_type_hints

from hetufinder.core.errors import InputError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


@cache
def _own_classes(function: Callable[..., Any]) -> dict[str, tuple[type, ...]]:
    """Return the classes allowed for each parameter that takes one of hetufinder's values."""
    allowed = {name: get_args(hint) or (hint,) for name, hint in get_type_hints(function).items()}
    return {
        name: classes
        for name, classes in allowed.items()
        if classes[0].__module__.startswith("hetufinder.")
    }


def checks_arguments(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function refuse a value of the wrong kind, such as an array for a ``RadioImage``."""
    signature = inspect.signature(function)

    @wraps(function)
    def checked(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        allowed = _own_classes(function)
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            if name in allowed and not isinstance(value, allowed[name]):
                raise InputError(
                    f"In {function.__name__}, {name} must be of the class "
                    f"{allowed[name][0].__name__}, not {type(value).__name__}."
                )
        return function(*args, **kwargs)

    return checked
