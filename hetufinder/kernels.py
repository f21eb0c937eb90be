"""Compiled loops. They release the GIL, so that ``parallel`` can spread them over threads."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

_SETTINGS: dict[str, Any] = {
    "nogil": True,
    # Sums may be reordered so that they vectorise. NaN keeps its meaning: it marks blank pixels.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


class _Cache(FunctionCache):
    """numba's cache, which would import its whole compiler and SciPy before each first load.

    That takes as long as a small image does, and compiled kernels need only numba's allocator.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use and cache it beside the source or in the user's cache."""
    compiled = numba.njit(**_SETTINGS)(function)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def subkernel(function: Function) -> Function:
    """A function that only kernels may call. Without an entry from Python it compiles sooner."""
    settings = _SETTINGS | {"no_cpython_wrapper": True}
    return cast(Function, numba.njit(**settings)(function))
