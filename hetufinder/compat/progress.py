"""Progress on a terminal, and the notice that kernels are being compiled."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from numba.core import event

COMPILING = "Compiling for this machine. That happens once, and takes about half a minute."


class _CompileNotice(event.Listener):
    def __init__(self, say: Callable[[str], object]) -> None:
        self.say = say
        self.said = False

    def on_start(self, event: event.Event) -> None:
        if not self.said:
            self.said = True
            self.say(COMPILING)

    def on_end(self, event: event.Event) -> None:
        """Nothing to add."""


def compile_notice(
    *, quiet: bool, say: Callable[..., object] = print
) -> AbstractContextManager[Any]:
    """Return a context in which the first kernel to be compiled prints a notice."""

    def say_unless_quiet(text: str) -> None:
        if not quiet:
            say(text, file=sys.stderr)

    listener = _CompileNotice(say_unless_quiet)
    return event.install_listener("numba:compile", listener)


def _bar(**style: Any) -> Any:
    """Return a progress bar, which is drawn only on a terminal."""
    from tqdm import tqdm

    class Bar(tqdm):  # without tqdm's monitor thread and process lock, which outlive a bar
        monitor_interval = 0
        _lock = threading.RLock()

    return Bar(leave=False, disable=None, **style)


@contextmanager
def counting(unit: str, *, quiet: bool) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with how many things are done, and how many there are."""
    if quiet:
        yield lambda done, total: None
        return
    with _bar(unit=f" {unit}") as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield show


@contextmanager
def stage_bar(stages: Sequence[str], *, quiet: bool) -> Iterator[Callable[[str], None]]:
    """Yield a function to call with the name of each stage as it begins."""
    if quiet:
        yield lambda stage: None
        return
    with _bar(total=len(stages), bar_format="{desc:<11}{bar:30} {n}/{total} [{elapsed}]") as bar:

        def announce(stage: str) -> None:
            bar.n = stages.index(stage)
            bar.set_description_str(stage)

        with compile_notice(quiet=False, say=bar.write):
            yield announce
