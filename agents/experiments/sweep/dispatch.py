"""Handing jobs to Dask, which starts an evaluation once its training is done, and saving each as it finishes."""

import queue
import sys
import uuid
from concurrent.futures import CancelledError
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, get_worker
from distributed.comm import CommClosedError

from agents.experiments.options import progress_bar
from agents.experiments.sweep.cluster import connect
from agents.experiments.sweep.disks import InputFile
from agents.experiments.sweep.jobs import Job, Remote, perform
from agents.experiments.sweep.link import asking, run_folder, serving
from agents.experiments.sweep.plan import Plan
from agents.experiments.sweep.sources import own_code
from agents.experiments.sweep.stalls import naming_a_stall
from agents.experiments.sweep.store import WEIGHTS, Finished, Store
from polar_env.errors import InputError, describe

POLL_S = 0.5
MOST_REASONS = 3


class _Run(NamedTuple):
    """What the jobs of one command share."""

    name: str
    code: str
    is_remote: bool
    uses_torch: bool


def run_jobs(plans: list[Plan], store: Store, scheduler: str | None, workers: int | None) -> dict[str, str]:
    """Do the jobs that `store` lacks. Return, by key, the name and the reason of each that failed."""
    jobs = {key: job for plan in plans for key, job in plan.jobs.items()}
    todo: dict[str, Job] = {}
    for key, job in jobs.items():
        if job.after in todo or not store.find(key, job.results):
            todo[key] = job
    print(f"{len(jobs) - len(todo)} of {len(jobs)} jobs are already saved", flush=True)
    for reason in list(dict.fromkeys(source.change() for source in store.changed))[:MOST_REASONS]:
        print(f"Redoing jobs, since {reason}", flush=True)
    if not todo:
        return {}
    run = _Run(f"polar-swipt-{uuid.uuid4().hex}", own_code(), bool(scheduler), any(plan.uses_torch for plan in plans))
    with connect(scheduler, min(workers or CPU_COUNT, len(todo))) as client:
        try:
            with serving(client, run.name) if scheduler else nullcontext():
                return _collect(client, run, todo, store)
        except (CancelledError, ConnectionError, CommClosedError) as error:
            raise InputError(
                f"lost the scheduler {scheduler or 'of the local workers'} after {len(store.names)} of {len(jobs)} "
                "jobs; those are saved, and the same command resumes"
            ) from error


def _submit(client: Client, run: _Run, todo: dict[str, Job], store: Store) -> dict[Future, Job]:
    submit = partial(client.map, partial(_perform, run), pure=False)
    trainings = [job for job in todo.values() if not job.evaluation]
    trained = dict(zip((job.key for job in trainings), submit(trainings, key="train"), strict=True))
    evaluations = [
        replace(job, weights=InputFile.at(store.path(job.after, WEIGHTS))) if job.after in store.names else job
        for job in todo.values()
        if job.evaluation
    ]
    evaluated = submit(evaluations, [trained.get(job.after or "") for job in evaluations], key="evaluate", priority=1)
    return dict(zip([*trained.values(), *evaluated], [*trainings, *evaluations], strict=True))


def _collect(client: Client, run: _Run, todo: dict[str, Job], store: Store) -> dict[str, str]:
    events: queue.SimpleQueue[Future | str] = queue.SimpleQueue()  # A job's key as it starts, its future as it ends.
    client.subscribe_topic(run.name, lambda event: events.put(event[1]))
    pending, failures, running = _submit(client, run, todo, store), {}, dict[str, ExitStack]()
    for future in pending:
        future.add_done_callback(events.put)
    del future  # Dask frees a result once nothing refers to its future.
    with progress_bar() as bar:
        task = bar.add_task("jobs", total=len(todo))
        try:
            while pending:
                try:
                    event = events.get(timeout=POLL_S)
                except queue.Empty:
                    if client.status != "running":
                        raise ConnectionError from None
                    continue
                if isinstance(event, str):
                    if event not in running and event not in store.names and event not in failures:
                        running[event] = ExitStack()
                        if todo[event].surroundings:
                            running[event].enter_context(naming_a_stall(todo[event].name))
                    continue
                job, result = pending.pop(event), _result(event)
                running.pop(job.key, ExitStack()).close()
                if isinstance(result, str):
                    failures[job.key] = f"{job.name}: {result}"
                else:
                    if job.after in store.names:
                        result.sources = store.sources(str(job.after)) | result.sources
                    store.save(job.key, result)
                bar.advance(task)
        finally:
            for key, watch in running.items():
                watch.close()
                print(f"stopped while running: {todo[key].name}", file=sys.stderr)
            if pending and client.status == "running":
                client.cancel(list(pending))
    return {key: reason for key, reason in failures.items() if todo[key].after not in failures}


def _perform(run: _Run, job: Job, trained: Finished | str | None = None) -> Finished | str:
    """On a worker: the job's result, or why it failed."""
    if isinstance(trained, str):
        return trained
    try:
        if run.code != own_code():
            raise InputError("the worker has another version of polar-swipt than the driver")
        get_worker().log_event(run.name, job.key)
        with asking(run.name) if run.is_remote else nullcontext() as ask:
            remote = ask and Remote(ask, run_folder(run.name))
            finished = perform(job, trained.files[WEIGHTS] if trained else None, remote, run.uses_torch)
        return replace(finished, sources=finished.sources | trained.sources) if trained else finished
    except (Exception, SystemExit) as error:
        return describe(error)


def _result(future: Future) -> Finished | str:
    if future.status == "error":
        error = future.exception()
        return "its worker died every time that it was tried" if isinstance(error, KilledWorker) else describe(error)
    return future.result()
