"""Running jobs in other processes: this machine's, or the workers of a Dask cluster.

A worker is given one job at a time. So when a worker dies, the job that killed it is known, and no
other is blamed.
"""

from __future__ import annotations

import gc
import logging
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, suppress
from types import ModuleType
from typing import Any, Protocol, TypeVar

from hetufinder.core.errors import InputError, require_extra

Job = TypeVar("Job")
Result = TypeVar("Result")

_TRIES = 2  # a worker may also die of something other than its job
_POLL_SECONDS = 0.02
_ASK_SECONDS = 0.5  # between questions to a scheduler about its workers
_WAIT_FOR_WORKERS_SECONDS = 30.0

_MAIN_SCRIPT_LOCK = threading.Lock()
_log = logging.getLogger(__name__)


class WorkerDied(RuntimeError):
    def __init__(self) -> None:
        super().__init__("Its worker was killed. It may have run out of memory: try tile_size=.")


class PoolLost(InputError):
    """No more jobs can be run."""


class Pool(Protocol):
    def workers(self) -> Collection[Hashable]:
        """Return the workers that are alive."""

    def submit(self, worker: Any, work: Callable[..., Any], job: Any) -> Any:
        """Start a job on a worker, and return its future."""

    def outcome(self, worker: Any, future: Any) -> Any:
        """Return the result of a finished job, or its exception."""


def _start_worker() -> None:
    """Keep the libraries of a worker to one thread, since there is a worker for each core."""
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    gc.set_threshold(100_000)  # most objects are the libraries', and are never freed


class LocalPool:
    """Spawned processes. It opens no port, and starts a new process for one that is killed."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._executors: dict[int, ProcessPoolExecutor] = {}

    def workers(self) -> range:
        return range(self._count)

    def submit(self, worker: int, work: Callable[..., Any], job: Any) -> Future:
        if worker in self._executors:
            with suppress(BrokenProcessPool):  # unless it died while it was idle
                return self._executors[worker].submit(work, job)
        executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start_worker)
        self._executors[worker] = executor
        with _deaf_to_interrupts(), _without_main_script():
            return executor.submit(work, job)

    def outcome(self, worker: int, future: Future) -> Any:
        error = future.exception()
        if isinstance(error, BrokenProcessPool):
            self._executors.pop(worker).shutdown()
            return WorkerDied()
        return error or future.result()

    def close(self) -> None:
        """End the workers at once. Products are written so that this leaves none half done."""
        for executor in self._executors.values():
            for process in list((executor._processes or {}).values()):
                process.kill()
            executor.shutdown(cancel_futures=True)


@contextmanager
def _deaf_to_interrupts() -> Iterator[None]:
    """Make processes that start in this block ignore Ctrl-C, so that only their parent answers."""
    earlier = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, earlier)


@contextmanager
def _without_main_script() -> Iterator[None]:
    """Keep processes that start in this block from running the caller's script again.

    A spawned process imports its parent's script. No job needs that, and a script without a
    ``__name__ == "__main__"`` guard would start its own work again in every worker.
    """
    with _MAIN_SCRIPT_LOCK:
        script = sys.modules["__main__"]
        sys.modules["__main__"] = ModuleType("__main__")
        try:
            yield
        finally:
            sys.modules["__main__"] = script


class ClusterPool:
    """The workers of a running Dask scheduler."""

    def __init__(self, address: str) -> None:
        with require_extra("scheduler= needs Dask", "cluster"):
            from distributed import Client
        try:
            self.client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PoolLost(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        self._address = address
        self._workers: list[str] = []
        self._asked_at = -math.inf

    def workers(self) -> list[str]:
        if time.monotonic() - self._asked_at > _ASK_SECONDS:
            self._workers = self._ask_for_workers() or self._wait_for_workers()
            self._asked_at = time.monotonic()
        return self._workers

    def _ask_for_workers(self) -> list[str]:
        with suppress(OSError, RuntimeError, AttributeError, CancelledError):
            if self.client.status == "running":
                return list(self.client.nthreads(callback_timeout=10))
        raise PoolLost(f"The Dask scheduler at {self._address} was lost.")

    def _wait_for_workers(self) -> list[str]:
        _log.warning("The Dask scheduler at %s has no workers. Waiting for one.", self._address)
        demand = self.client.submit(int, pure=False)  # an adaptive cluster starts one for it
        limit = time.monotonic() + _WAIT_FOR_WORKERS_SECONDS
        while time.monotonic() < limit:
            time.sleep(_ASK_SECONDS)
            workers = self._ask_for_workers()
            if workers:
                demand.release()
                return workers
        raise PoolLost(
            f"The Dask scheduler at {self._address} has no workers. Start some with: "
            f"dask worker --nthreads 1 {self._address}"
        )

    def submit(self, worker: str, work: Callable[..., Any], job: Any) -> Any:
        return self.client.submit(work, job, workers=[worker], pure=False)

    def outcome(self, worker: str, future: Any) -> Any:
        from distributed import KilledWorker

        if future.status == "error":
            error = future.exception()
            return WorkerDied() if isinstance(error, KilledWorker) else error
        with suppress(CancelledError, TimeoutError):
            if future.status == "finished":
                return future.result(timeout=10)
        self._asked_at = -math.inf
        self.workers()  # it raises if the scheduler is the cause
        return WorkerDied()

    def close(self) -> None:
        with suppress(OSError):
            self.client.close(timeout=2)


def run_jobs(
    work: Callable[[Job], Result], jobs: Sequence[Job], *, scheduler: str | None, workers: int
) -> Generator[tuple[Job, Result | Exception], None, None]:
    """Yield each job with its result or its error, as it ends.

    One worker is this process. If a cluster is lost, ``PoolLost`` is raised.
    """
    if multiprocessing.current_process().daemon:  # another pool's worker, which may start none
        workers = 1
    if not jobs or (not scheduler and min(workers, len(jobs)) == 1):
        for job in jobs:
            try:
                yield job, work(job)
            except Exception as error:  # noqa: BLE001 - one job must not end the others
                yield job, error
        return
    pool = ClusterPool(scheduler) if scheduler else LocalPool(min(workers, len(jobs)))
    with closing(pool):
        yield from _run_on(pool, work, jobs)


def _run_on(
    pool: Pool, work: Callable[[Job], Result], jobs: Sequence[Job]
) -> Iterator[tuple[Job, Result | Exception]]:
    waiting = deque(range(len(jobs)))
    tries: Counter[int] = Counter()
    running: dict[Hashable, tuple[int, Any]] = {}
    something_ended = threading.Event()
    while waiting or running:
        alive = pool.workers()
        for worker in alive:
            if waiting and worker not in running:
                n = waiting.popleft()
                tries[n] += 1
                future = pool.submit(worker, work, jobs[n])
                future.add_done_callback(lambda _: something_ended.set())
                running[worker] = n, future
        something_ended.wait(_POLL_SECONDS)
        something_ended.clear()
        for worker, (n, future) in list(running.items()):
            if worker in alive and not future.done():
                continue
            del running[worker]
            outcome = pool.outcome(worker, future)
            if isinstance(outcome, WorkerDied) and tries[n] < _TRIES:
                waiting.append(n)
            else:
                yield jobs[n], outcome
