"""Handing jobs to Dask, which starts an evaluation once its training is done, and saving each as it finishes."""

import queue
import sys
import uuid
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, get_worker
from distributed.comm import CommClosedError

from agents.experiments.options import progress_bar
from agents.experiments.sweep.cluster import connect
from agents.experiments.sweep.input_files import InputFile
from agents.experiments.sweep.jobs import Files, Job, Refusal, Supervision, perform
from agents.experiments.sweep.own_code import own_code
from agents.experiments.sweep.plan import Plan
from agents.experiments.sweep.store import WEIGHTS, JobStore
from polar_env.errors import InputError, describe

POLL_S = 0.5
MOST_REASONS = 3
FIRST_NOTICE_S = 30.0


class _Run(NamedTuple):
    """What the jobs of one command share."""

    name: str
    code: str
    is_remote: bool
    uses_torch: bool
    first_notice_s: float


def run_jobs(
    plans: list[Plan], store: JobStore, scheduler: str | None, workers: int | None, resume: bool
) -> dict[str, str]:
    """Do the jobs that cannot be reused. Return, by key, the name and the reason of each that failed.

    A job that may refuse, and did, has just its `Refusal`.
    """
    jobs = {key: job for plan in plans for key, job in plan.jobs.items()}
    if not (todo := jobs_to_do(jobs, store, resume)):
        return {}
    uses_torch = any(plan.uses_torch for plan in plans)
    run = _Run(f"polar-swipt-{uuid.uuid4().hex}", own_code(), bool(scheduler), uses_torch, FIRST_NOTICE_S)
    with connect(scheduler, min(workers or CPU_COUNT, len(todo))) as client:
        try:
            return _collect(client, run, todo, store)
        except (CancelledError, ConnectionError, CommClosedError) as error:
            raise InputError(
                f"lost the scheduler {scheduler or 'of the local workers'} after {len(store.names)} of {len(jobs)} "
                "jobs; those are saved, and --resume continues from them"
            ) from error


def jobs_to_do(jobs: dict[str, Job], store: JobStore, resume: bool) -> dict[str, Job]:
    """Take from the store the jobs that can be reused, say why others cannot, and return those."""
    todo: dict[str, Job] = {}
    resumable = 0
    for key, job in jobs.items():
        if name := (job.after is None or job.after in store.names) and store.find(key, _sources(job, store)):
            store.names[key] = name
            resumable += job.code is not None
        if not name or (job.code and not resume):
            todo[key] = job
    store.names = {key: name for key, name in store.names.items() if key not in todo}
    print(f"Reusing {len(store.names)} of {len(jobs)} jobs")
    for reason in list(store.reasons)[:MOST_REASONS]:
        print(f"Redoing jobs, since {reason}")
    if resumable and not resume:
        print(
            f"Redoing {resumable} saved jobs that run your code, and keeping their earlier results. "
            "If nothing that it reads has changed, --resume reuses them."
        )
    elif not resume and any(job.code for job in todo.values()):
        print("Jobs that run your code are redone each time, unless you pass --resume.")
    sys.stdout.flush()
    return todo


def _sources(job: Job, store: JobStore) -> dict[str, str]:
    code = {file.path: file.digest for file in job.code.files} if job.code else {}
    return code | ({"their training": InputFile.at(store.path(job.after, WEIGHTS)).digest} if job.after else {})


def _submit(client: Client, run: _Run, todo: dict[str, Job], store: JobStore) -> dict[Future, Job]:
    @cache
    def sent(files: tuple[InputFile, ...]) -> Future:
        """The files' contents, as a task of their own, so that they travel once and outlive any worker."""
        return client.submit(tuple, [file.read() for file in files], key=f"files-{uuid.uuid4().hex}")

    def submit(jobs: list[Job], trained: list[Future | None], key: str, priority: int) -> list[Future]:
        contents = [[sent(files) for files in job.inputs if run.is_remote] for job in jobs]
        return client.map(partial(_perform, run), jobs, contents, trained, key=key, priority=priority, pure=False)

    trainings = [job for job in todo.values() if not job.evaluation]
    trained = dict(
        zip((job.key for job in trainings), submit(trainings, [None] * len(trainings), "train", 0), strict=True)
    )
    evaluations = [
        replace(job, weights=InputFile.at(store.path(job.after, WEIGHTS))) if job.after in store.names else job
        for job in todo.values()
        if job.evaluation
    ]
    evaluated = submit(evaluations, [trained.get(job.after or "") for job in evaluations], "evaluate", 1)
    return dict(zip([*trained.values(), *evaluated], [*trainings, *evaluations], strict=True))


def _collect(client: Client, run: _Run, todo: dict[str, Job], store: JobStore) -> dict[str, str]:
    client.subscribe_topic(run.name, lambda event: print(event[1], file=sys.stderr, flush=True))
    pending, failures, done = _submit(client, run, todo, store), dict[str, str](), queue.SimpleQueue[Future]()
    for future in pending:
        future.add_done_callback(done.put)
    with progress_bar() as bar:
        task = bar.add_task("jobs", total=len(todo))
        try:
            while pending:
                try:
                    future = done.get(timeout=POLL_S)
                except queue.Empty:
                    if client.status != "running":
                        raise ConnectionError from None
                    continue
                if (after := pending[future].after) and after not in store.names and after not in failures:
                    done.put(future)  # Its training is done too, and is saved first.
                    continue
                job, result = pending.pop(future), _result(future)
                if not isinstance(result, str):
                    store.save(job.key, _sources(job, store), result)
                elif isinstance(result, Refusal):
                    failures[job.key] = result
                elif after not in failures:
                    failures[job.key] = f"{job.name}: {result}"
                    print(f"error: failed job: {failures[job.key]}", file=sys.stderr, flush=True)
                bar.advance(task)
        finally:
            if pending and client.status == "running":
                client.cancel(list(pending))
    return failures


def _perform(run: _Run, job: Job, contents: list[tuple[bytes, ...]], trained: Files | str | None) -> Files | str:
    """On a worker: the job's result, or why it failed."""
    if isinstance(trained, str):
        return trained
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def check() -> None:
        if task.state == "cancelled":  # Its sweep has ended, and others may be waiting for this worker.
            raise InputError("the sweep has ended")

    supervision = Supervision(run.uses_torch, run.first_notice_s, partial(worker.log_event, run.name), check)
    try:
        if run.code != own_code():
            raise InputError("the worker has another version of polar-swipt than this command")
        return perform(job, trained[WEIGHTS] if trained else None, contents if run.is_remote else None, supervision)
    except (Exception, SystemExit) as error:
        return describe(error)


def _result(future: Future) -> Files | str:
    if future.status == "error":
        error = future.exception()
        return "its worker died every time that it was tried" if isinstance(error, KilledWorker) else describe(error)
    return future.result()
