"""Plain threads, which unlike numba's pool are safe after a fork and in other people's workers."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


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


@contextmanager
def run_in_background(work: Callable[[], Result], cores: int) -> Iterator[Callable[[], Result]]:
    """Begin ``work`` beside the block if there is a core for it. Yields a way to its result."""
    if cores == 1:
        result = work()
        yield lambda: result
        return
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit(work).result


def one_ahead(
    work: Callable[[Item], Result], items: Sequence[Item], cores: int
) -> Iterator[Result]:
    """Yield ``work`` of each item. If there is a core for it, the next is made meanwhile."""
    if cores == 1 or len(items) < 3:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(work, items[0])
        for item in items[1:]:
            result = coming.result()
            coming = pool.submit(work, item)
            yield result
        yield coming.result()


def in_slices(
    work: Callable[[int, int], Result], count: int, cores: int, *, step: int
) -> list[Result]:
    """``work(start, stop)`` over ``range(count)``. The cuts do not depend on ``cores``."""
    return in_threads(lambda at: work(at, min(at + step, count)), range(0, count, step), cores)
