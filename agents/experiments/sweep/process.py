"""Running a user's code in a process of its own, where it meets no other's modules and can end nothing else."""

import math
import multiprocessing
import os
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

from agents.experiments.children import GRACE_S, ending, follow_parent
from agents.experiments.sweep.disks import STILL_THERE, Ask
from polar_env.errors import InputError, describe

T = TypeVar("T")
_PRELOADED = [f"agents.experiments.sweep.{name}" for name in ("entrants", "jobs", "hooks")]
_CHECK_S = 10.0
_SAFE_PATH = "PYTHONSAFEPATH"
"""Set while the fork server starts, or it would take an `agents.py` in the current folder for this package."""


class ProcessEnded(InputError):
    """The process ended before it gave its result."""


class ProcessStalled(InputError):
    """The process took too long, and was ended."""


def in_new_process(
    work: Callable[[Ask], T], ask: Ask | None = None, uses_torch: bool = False, timeout_s: float | None = None
) -> T:
    """The result of `work`, which may put questions to `ask`. Its errors come back as `InputError`s.

    Where the system can, each process is forked from a server that has only imported this package, and torch too
    if the first call `uses_torch`.
    """
    method = "forkserver" if "forkserver" in multiprocessing.get_all_start_methods() else "spawn"
    context: Any = multiprocessing.get_context(method)
    context.set_forkserver_preload([*_PRELOADED, *["torch"] * uses_torch])
    multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may have no children.
    (ours, theirs), safe_path = context.Pipe(), os.environ.get(_SAFE_PATH, "")
    process = context.Process(target=_main, args=(work, theirs, safe_path), daemon=True)
    os.putenv(_SAFE_PATH, "1")
    process.start()
    os.putenv(_SAFE_PATH, safe_path)
    theirs.close()
    began = time.monotonic()
    try:
        while True:
            if (left_s := began + (timeout_s or math.inf) - time.monotonic()) <= 0:
                raise ProcessStalled(f"it did not finish within the timeout of {timeout_s:g} s")
            if not (ready := wait([ours, process.sentinel], min(left_s, _CHECK_S))):
                if ask:
                    ask(STILL_THERE)  # This fails if the driver has gone, and so frees a shared cluster's worker.
                continue
            if ours not in ready:  # Its own children may be holding the pipe open.
                raise EOFError
            kind, content = ours.recv()
            if kind != "question":
                break
            ours.send(ask and ask(content))
        process.join(GRACE_S)
    except (EOFError, ConnectionError):
        process.join(GRACE_S)
        raise ProcessEnded(f"its process ended {ending(process.exitcode)}") from None
    finally:
        process.kill()
        ours.close()
    if kind == "error":
        raise InputError(content)
    return content


def _main(work: Callable[[Ask], Any], parent: Connection, safe_path: str) -> None:
    follow_parent()
    multiprocessing.current_process().daemon = False
    os.environ[_SAFE_PATH] = safe_path

    def ask(question: list[Any]) -> Any:
        parent.send(("question", question))
        return parent.recv()

    try:
        message = "result", work(ask)
    except (Exception, SystemExit) as error:
        message = "error", describe(error)
    with suppress(BrokenPipeError):
        parent.send(message)
