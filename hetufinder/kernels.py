"""Compiled loops. They release the GIL, so that ``parallel`` can spread them over threads.

The classes here reach into numba, so pyproject.toml bounds its version.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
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


class _Piece(JITCodeLibrary):
    """LLVM code that waits to be linked into a kernel.

    numba would optimise it and make machine code of it, and then do both again in each caller and
    in each caller's caller.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        """Left to the kernel."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PieceCompiler(Compiler):
    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _Piece(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use and cache it beside the source or in the user's cache."""
    compiled = numba.njit(**_SETTINGS)(function)
    compiled._cache = _Cache(function)
    return cast(Function, compiled)


def subkernel(function: Function) -> Function:
    """A function that only kernels may call. It is compiled as a part of them."""
    settings: dict[str, Any] = _SETTINGS | {
        "no_cpython_wrapper": True,
        "pipeline_class": _PieceCompiler,
    }
    return cast(Function, numba.njit(**settings)(function))
