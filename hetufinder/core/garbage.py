"""Sparing Python's garbage collector the objects of libraries, which are never garbage."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_FROZEN_BY_PYTHON = 1000  # at most; more than this have been frozen by the caller, and stay so


@contextmanager
def without_collection() -> Iterator[None]:
    """Collect no garbage in this block. Threads may use it at the same time."""
    was_collecting = gc.isenabled()
    if was_collecting:
        gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@contextmanager
def importing_libraries() -> Iterator[None]:
    """Collect no garbage in this block, and then count all objects as old.

    Imports make over 100,000 objects. Searching those as they are made, and again as they age,
    would take a tenth of a small run. Old objects are still collected, only less often.
    """
    with without_collection():
        yield
        if gc.get_freeze_count() < _FROZEN_BY_PYTHON:
            gc.freeze()
            gc.unfreeze()  # into the oldest generation
