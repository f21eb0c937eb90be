"""Compiled loops, and where they are kept between runs.

Kernels release the GIL, so that ``threads`` can spread them over cores. The cache here reaches into
numba, so pyproject.toml bounds numba's version.
"""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding as llvm
from numba.core.caching import CompileResultCacheImpl, FunctionCache
from numba.core.runtime import rtsys

from hetufinder.core.garbage import without_collection

Function = TypeVar("Function", bound=Callable[..., Any])

_CONFIG: Any = numba.config
_PACKAGE = Path(__file__).parents[1]
# Kernels lie in these packages, and by the layers can take code and constants from no others.
_KERNEL_PACKAGES = (
    "core", "sky", "detect", "network", "measure", "segment", "associate", "diffuse", "skymodel",
)  # fmt: skip
_SETTINGS: dict[str, Any] = {
    "nogil": True,
    # Sums may be reordered so that they vectorise. NaN keeps its meaning: it marks blank pixels.
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


@cache
def source_hash() -> str:
    """Return a hash of all the code that kernels are made from.

    numba checks only a kernel's own file, and would miss a change in a helper that it calls.
    """
    digest = hashlib.sha256()
    for package in _KERNEL_PACKAGES:
        for path in sorted((_PACKAGE / package).glob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def cache_folder() -> Path | None:
    """Return the folder for compiled kernels, or None if there is no place for one.

    It is the first that can be written to, or that already holds kernels, as in a container.
    """
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    parents = [_CONFIG.CACHE_DIR, _PACKAGE / "__pycache__", Path(home, "hetufinder")]
    for parent in filter(None, parents):
        folder = Path(parent, f"kernels-{source_hash()}")
        try:
            if not any(folder.glob("*/*.nbi")):
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            continue
        return folder
    return None


def has_compiled_kernels() -> bool:
    folder = cache_folder()
    return folder is not None and any(folder.glob("*/*.nbi"))


class _Locator:
    """Tells numba where one kernel is cached. The folder's name vouches for the source."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._path = Path(cache_folder() or "", function.__module__)

    @classmethod
    def from_function(cls, function: Callable[..., Any], _file: str) -> _Locator:
        return cls(function)

    def get_cache_path(self) -> str:
        return str(self._path)

    def ensure_cache_path(self) -> None:
        self._path.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return source_hash()

    def get_disambiguator(self) -> str:
        return "kernel"


class _Stored(CompileResultCacheImpl):
    """What the cache holds of a kernel."""

    _locator_classes: Any = (_Locator,)

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """Leave out the Python environments of a kernel's helpers, which no kernel uses.

        Loading those would import much of numba's compiler.
        """
        *code_and_signature, _environments = super().reduce(compiled)
        return *code_and_signature, ()


class _StoredAlone(_Stored):
    """The same, for a kernel that no other kernel calls."""

    def reduce(self, compiled: Any) -> tuple[Any, ...]:
        """Keep the machine code, but of LLVM's own form of it only the name that Python calls.

        That form is for linking into other kernels, and takes longer to load than all the rest.
        """
        (name, kind, (machine_code, _bitcode)), *rest = super().reduce(compiled)
        entry = compiled.fndesc.llvm_cpython_wrapper_name
        outline = llvm.parse_assembly(f'define void @"{entry}"() {{ ret void }}')
        return (name, kind, (machine_code, outline.as_bitcode())), *rest


class _Cache(FunctionCache):
    """numba's cache, which would import its whole compiler and SciPy before each first load.

    That takes as long as a small image does, and compiled kernels need only numba's allocator.
    """

    def __init__(self, function: Callable[..., Any], stored: type[_Stored]) -> None:
        self._impl_class: Any = stored
        super().__init__(function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:  # a read-only or full folder costs the next run its time, and no more
            self.disable()


def _cached(function: Function, stored: type[_Stored]) -> Function:
    compiled = numba.njit(**_SETTINGS)(function)
    if _CONFIG.DISABLE_JIT:
        return cast(Function, compiled)
    compiled.compile = without_collection()(compiled.compile)  # which saves a sixth of the time
    if cache_folder() is not None:
        compiled._cache = _Cache(function, stored)
    return cast(Function, compiled)


def kernel(function: Function) -> Function:
    """Compile a function that only Python calls. That happens on first use, and is then cached."""
    return _cached(function, _StoredAlone)


def shared_kernel(function: Function) -> Function:
    """Compile and cache a function that both Python and other kernels call."""
    return _cached(function, _Stored)


def subkernel(function: Function) -> Function:
    """Compile a helper of kernels. It is cached as a part of them."""
    return cast(Function, numba.njit(**_SETTINGS)(function))


def inlined(function: Function) -> Function:
    """Make a helper a part of the function that calls it, before that function is compiled.

    numba optimises a helper again within each function above it, so a long chain of large helpers
    is slow to compile. This is for the links of such a chain that are called from few places.
    """
    return cast(Function, numba.njit(inline="always", **_SETTINGS)(function))
