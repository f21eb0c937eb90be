"""Keeping astropy's complaints about untidy headers from the caller."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_one_thread_at_a_time = threading.RLock()


@contextmanager
def caught_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collect the warnings of a block in a list, and show none.

    Python's filters are shared by all threads. Two threads that saved and restored them in turn
    would leave the caller's warnings silenced, so only one thread is let in.
    """
    with _one_thread_at_a_time, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield caught
