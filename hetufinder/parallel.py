"""Compiled kernels, and the threads that run them.

Kernels release the GIL and are spread over plain threads. Unlike numba's own thread pool, these
are safe after a fork and inside other people's worker processes.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")

# Sums may be reordered so that they vectorise. NaN keeps its meaning: it marks blank pixels.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz"}


def kernel(function: Function) -> Function:
    """Compile ``function`` on first use and cache it beside the source or in the user's cache."""
    compiled = numba.njit(cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")
    return cast(Function, compiled(function))


def cores_for(limit: int | None) -> int:
    """The cores that this process may use, which on a cluster is less than the machine has."""
    allowed = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(limit or allowed, allowed)


def in_threads(work: Callable[[Item], Result], items: Iterable[Item], cores: int) -> list[Result]:
    """``work`` applied to each item, in order, on at most ``cores`` threads."""
    items = list(items)
    if cores == 1 or len(items) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(cores) as pool:
        return list(pool.map(work, items))


def in_slices(
    work: Callable[[int, int], Result], count: int, cores: int, *, step: int
) -> list[Result]:
    """``work(start, stop)`` over ``range(count)``. The cuts do not depend on ``cores``."""
    return in_threads(lambda at: work(at, min(at + step, count)), range(0, count, step), cores)
