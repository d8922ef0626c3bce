"""Running a user's code in a process of its own, where it meets no other's modules and can end nothing else."""

import math
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

import psutil

from agents.experiments.console import safe_printing
from polar_env.compiling import is_compiling
from polar_env.errors import InputError, describe

GRACE_S = 5.0
"""How long the process may take to end by itself."""
_POLL_S = 0.1
_SAFE_PATH = "PYTHONSAFEPATH"
"""Set while the fork server starts, or it would take an `agents.py` in the current folder for this package."""


class ProcessEnded(InputError):
    """The process ended before it answered."""


class ProcessStalled(InputError):
    """The process took too long, and was ended."""


class ChildProcess:
    """A process that answers calls of `function`. It lasts while this is entered, and so do all that it starts.

    Args:
        function: picklable. Its errors come back as `InputError`s.
        timeout_s: the longest that it may be busy without an answer. Compiling does not count.
        preload: modules that many such processes need. Where the system can, they are imported once, by a server
            from which each process is forked. The first list counts.
        step_s: how long its present step has taken, where a call has many steps that are timed one by one.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        timeout_s: float | None = None,
        preload: Sequence[str] = (),
        step_s: Callable[[], float] = lambda: math.inf,
    ) -> None:
        forks = preload and "forkserver" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")
        if forks:
            context.set_forkserver_preload(list(preload))
        self._timeout_s, self._step_s, self._is_called = timeout_s, step_s, False
        self._began, (self._connection, self._far_end) = context.RawValue("d"), context.Pipe()
        arguments = (function, self._far_end, self._began, os.environ.get(_SAFE_PATH, ""))
        self._process = context.Process(target=_serve, args=arguments)

    def __enter__(self) -> Self:
        multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may have no children.
        os.putenv(_SAFE_PATH, "1")
        self._process.start()
        os.putenv(_SAFE_PATH, os.environ.get(_SAFE_PATH, ""))
        self._far_end.close()
        return self

    def __exit__(self, error: object, *details: object) -> None:
        self.end(0 if error else GRACE_S)

    def call(self, *arguments: Any, check: Callable[[], object] = lambda: None) -> Any:
        """The function's result. `check` is called every so often meanwhile, and may raise."""
        self._began.value, self._is_called = 0.0, True
        try:
            self._connection.send(arguments)
            while not self._connection.poll(_POLL_S):
                check()
                if not self._process.is_alive():  # Its own children may be holding the connection open.
                    raise EOFError
                if self._timeout_s is not None and self.busy_s() > self._timeout_s:
                    self.end()
                    raise ProcessStalled(f"it stalled, with no answer within the timeout of {self._timeout_s:g} s")
            answer = self._connection.recv()
        except (EOFError, OSError):
            self.end(GRACE_S)
            raise ProcessEnded(f"it ended its process {_ending(self._process.exitcode)}") from None
        self._is_called = False
        if isinstance(answer, InputError):
            raise answer
        return answer

    def busy_s(self) -> float:
        """How long the present call has taken since the process took it up, or last compiled."""
        began = self._began.value
        return min(time.monotonic() - began, self._step_s()) if self._is_called and began else 0.0

    def stall(self) -> tuple[float, str]:
        """For `naming_stalls`."""
        return self.busy_s(), ""

    def end(self, grace_s: float = 0) -> None:
        """Hang up, give the process this long to end by itself, and then kill it and all that it started."""
        if not self._connection.closed:
            self._is_called, family = False, _family(self._process.pid)
            self._connection.close()
            self._process.join(grace_s)
            _kill(family, self._process.pid)
            self._process.join()


def _serve(function: Callable[..., Any], connection: Connection, began: Any, safe_path: str) -> None:
    """In the child: answer calls until the parent hangs up. Ctrl-C is left to the parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "setpgrp"):
        os.setpgrp()
    os.environ[_SAFE_PATH] = safe_path
    threading.Thread(target=_follow_parent, args=(began,), daemon=True).start()
    with safe_printing(), suppress(EOFError, ConnectionError):
        while True:
            arguments = connection.recv()
            began.value = time.monotonic()
            try:
                answer = function(*arguments)
            except (Exception, SystemExit) as error:
                answer = InputError(describe(error))
            connection.send(answer)


def _follow_parent(began: Any) -> None:
    """In the child: hold back the parent's clock while compiling, and end when the parent does."""
    parent: Any = multiprocessing.parent_process()
    while parent.is_alive():
        parent.join(_POLL_S)
        if is_compiling():
            began.value = time.monotonic()
    _kill(_family(os.getpid()), os.getpid())
    os._exit(1)


def _family(pid: int) -> list[psutil.Process]:
    """A process and its descendants."""
    try:
        return [*(process := psutil.Process(pid)).children(recursive=True), process]
    except psutil.NoSuchProcess:
        return []


def _kill(family: Iterable[psutil.Process], group: int) -> None:
    """The group holds the descendants whose parents have ended, and the family those that have left the group."""
    for process in family:
        with suppress(psutil.Error):
            if process.pid != os.getpid():
                process.kill()
    with suppress(AttributeError, OSError):  # Windows has no groups.
        os.killpg(group, signal.SIGKILL)


def _ending(status: int | None) -> str:
    if status is not None and status < 0:
        return f"by signal {-status} ({signal.strsignal(-status)})"
    return f"with exit status {status}"
