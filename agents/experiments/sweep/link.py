"""The line on which remote workers ask the driver about its files. It runs through the scheduler."""

import shutil
import threading
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from distributed import Client, Queue, get_worker

from agents.experiments.sweep.disks import Ask, answer
from polar_env.errors import InputError, describe

PATIENCE_S = 300


@contextmanager
def serving(client: Client, run: str) -> Iterator[None]:
    """On the driver: answer the jobs of this run, and afterwards remove what the workers fetched."""
    questions = Queue(run, client)

    def serve() -> None:
        with suppress(Exception):  # The scheduler is lost, which the main thread reports.
            while (message := questions.get()) is not None:
                address, question = message
                try:
                    reply = {"answer": answer(question)}
                except OSError as error:
                    reply = {"error": describe(error)}
                with closing(Queue(address, client)) as replies:
                    replies.put(reply)

    threading.Thread(target=serve, daemon=True).start()
    try:
        yield
    finally:
        if client.status == "running":
            questions.put(None)
            questions.close()
            client.run(_clear, run, on_error="ignore")


def run_folder(run: str, worker: Any = None) -> Path:
    """On a worker: the folder of one run, which no other sweep shares."""
    return Path((worker or get_worker()).local_directory, run).resolve()


def _clear(run: str, dask_worker: Any) -> None:
    shutil.rmtree(run_folder(run, dask_worker), ignore_errors=True)


@contextmanager
def asking(run: str) -> Iterator[Ask]:
    """On a worker: the function that asks the driver."""
    (folder := run_folder(run)).mkdir(exist_ok=True)
    with closing(Queue(run)) as questions, closing(Queue(f"{run}-{uuid.uuid4().hex}")) as replies:

        def ask(question: list[Any]) -> Any:
            if not folder.exists():
                raise InputError("the sweep has ended")
            if question[0] == "module" and question[1] in _modules(run):
                return _modules(run)[question[1]]
            questions.put([replies.name, question])
            try:
                reply = replies.get(timeout=PATIENCE_S)
            except TimeoutError:
                raise InputError(f"the driver did not answer within {PATIENCE_S} s") from None
            if "error" in reply:
                raise InputError(reply["error"])
            found = list(reply["answer"]) if isinstance(reply["answer"], tuple) else reply["answer"]
            if question[0] == "module":
                _modules(run)[question[1]] = found
            return found

        yield ask


@lru_cache(8)
def _modules(run: str) -> dict[str, list[str]]:
    """The answers about modules, since each job of a run asks the same hundreds of questions."""
    return {}
