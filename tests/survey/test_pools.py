"""Workers that die, schedulers that fail, and Ctrl-C."""

import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hetufinder.survey import pools
from hetufinder.survey.pools import PoolLost, WorkerDied, run_jobs
from skies import saved, sky

KILLER = "__import__('os')._exit(9)"
JOBS = ["1", "2", KILLER, "4", "5", "6"]  # expressions, so that workers need none of this file


def assert_only_the_killer_fails(outcomes):
    assert isinstance(outcomes.pop(KILLER), WorkerDied)
    assert outcomes == {job: int(job) for job in JOBS if job != KILLER}


def cluster_of(workers):
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def test_a_job_that_kills_a_local_worker_fails_alone():
    assert_only_the_killer_fails(dict(run_jobs(eval, JOBS, scheduler=None, workers=2)))


def test_a_job_that_kills_a_clusters_worker_fails_alone():
    with cluster_of(2) as cluster:
        outcomes = dict(run_jobs(eval, JOBS, scheduler=cluster.scheduler_address, workers=1))
    assert_only_the_killer_fails(outcomes)


def test_a_scheduler_without_workers_is_reported(monkeypatch):
    monkeypatch.setattr(pools, "_WAIT_FOR_WORKERS_SECONDS", 0.6)
    with cluster_of(0) as cluster, pytest.raises(PoolLost, match="has no workers"):
        list(run_jobs(eval, ["1"], scheduler=cluster.scheduler_address, workers=1))


def test_ctrl_c_during_a_batch_prints_one_line():
    for n in range(60):
        saved(sky(seed=n), f"{n}.fits")
    words = ["-m", "hetufinder", "batch", "inputs=*.fits", "outdir=out", "ncores=2", "quiet=True"]
    with subprocess.Popen(
        [sys.executable, *words],
        start_new_session=True,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as batch:
        while not any(Path("out").glob("*/record.json")) and batch.poll() is None:
            time.sleep(0.02)
        os.killpg(batch.pid, signal.SIGINT)
        said = batch.communicate()[1]
    assert batch.returncode == 130 and len(said.strip().splitlines()) == 1, said
