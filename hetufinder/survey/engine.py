"""Running jobs on Dask: on a cluster of this machine's own, or on the user's."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from hetufinder.errors import InputError

Job = TypeVar("Job")
Result = TypeVar("Result")

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def _client(stack: ExitStack, scheduler: str | None, workers: int) -> Any:
    """A local cluster listens on loopback only, with keys made for this run: Dask runs whatever
    it is sent, and other users of the machine can reach loopback too.
    """
    import dask
    from distributed import Client, LocalCluster

    if scheduler:
        try:
            return stack.enter_context(Client(scheduler, timeout=10, set_as_default=False))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    quiet = {
        "distributed.worker.profile.enabled": False,
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
    }
    stack.enter_context(dask.config.set(quiet))
    cluster = LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        worker_dashboard_address="127.0.0.1:0",
        security=True,
        memory_limit=0,
        silence_logs=logging.CRITICAL,
        env=_ONE_THREAD,
    )
    return stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))


def completed(
    work: Callable[[Job], Result], jobs: Sequence[Job], *, scheduler: str | None, workers: int
) -> Iterator[tuple[Job, Result | Exception]]:
    """Each job with its result or its error, as it ends. Dask repeats those of a lost worker."""
    if not jobs or (not scheduler and min(workers, len(jobs)) == 1):
        for job in jobs:
            try:
                yield job, work(job)
            except Exception as error:  # noqa: BLE001 - one job must not end the others
                yield job, error
        return
    from distributed import as_completed

    with ExitStack() as stack:
        client = _client(stack, scheduler, min(workers, len(jobs)))
        pending = dict(zip(client.map(work, jobs, pure=False), jobs, strict=True))
        for future in as_completed(list(pending), loop=client.loop):
            yield (
                pending.pop(future),
                future.result() if future.status == "finished" else future.exception(),
            )
