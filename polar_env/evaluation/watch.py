"""Naming the agent or the job that a command is waiting for."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Protocol

from polar_env.compiling import is_compiling

STALL_S = 10.0
"""A call that takes this long is reported, and again each time that it has taken twice as long."""
_LOG = logging.getLogger(__name__)


class Stalling(Protocol):
    def stall(self) -> tuple[float, str] | None:
        """While it is busy: the seconds that its present call has taken, and words for where it is."""


@contextmanager
def naming_stalls(
    watched: Mapping[str, Stalling],
    first_s: float | None = None,
    warn: Callable[[str], object] = _LOG.warning,
) -> Iterator[None]:
    """While inside, warn of any call that has not returned after `first_s`. Compiling does not count."""
    finished, first = threading.Event(), first_s or STALL_S

    def watch() -> None:
        due, compiled_at = dict.fromkeys(watched, first), time.monotonic()
        while not finished.wait(first / 10):
            if is_compiling():
                compiled_at = time.monotonic()
            for name, each in watched.items():
                seconds, where = each.stall() or (0.0, "")
                if min(seconds, time.monotonic() - compiled_at) >= due[name]:
                    warn(f"after {seconds:.0f} s, still waiting for {name} {where}".rstrip())
                    due[name] = 2 * seconds

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
