"""Reaching a Dask cluster."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Client, LocalCluster

from polar_env.errors import InputError, describe

DASK_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    # Dask's default returns every freed array to the system, and the page faults double a job's time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    # A cluster gets its files inside the tasks, so that the scheduler can replace those that a lost worker held.
    "distributed.admin.large-graph-warning-threshold": "1 PB",
}


@contextmanager
def connect(scheduler: str | None, workers: int) -> Iterator[Client]:
    """A client of that scheduler, or of a new local cluster that listens on loopback alone."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(DASK_SETTINGS))
        # The client logs a traceback when it loses the scheduler, which the command reports in one line.
        stack.callback((log := logging.getLogger("distributed.client")).setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        address: Any = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=None,
                # Ctrl-C reaches the workers too, and the command closes them in good order.
                preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
                local_directory=stack.enter_context(tempfile.TemporaryDirectory()),
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = stack.enter_context(Client(address, timeout=15))
        except (OSError, ValueError) as error:
            raise InputError(f"cannot reach the scheduler {scheduler} ({describe(error)})") from None
        if not client.nthreads():
            print("Waiting for workers to join the scheduler", flush=True)
        yield client
