"""Naming the agent that an evaluation is waiting for."""

import logging
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from polar_env.compiling import is_compiling
from polar_env.evaluation.entrant import Entrant

STALL_S = 10.0
"""A call that takes this long is reported, and again each time that it has taken twice as long."""


@contextmanager
def naming_stalls(entrants: Mapping[str, Entrant]) -> Iterator[None]:
    """While inside, warn on standard error of any entrant whose call does not return."""
    finished = threading.Event()

    def watch() -> None:
        due = dict.fromkeys(entrants, STALL_S)
        while not finished.wait(STALL_S / 10):
            for name, entrant in entrants.items():
                if (stall := entrant.stall()) and stall[0] >= due[name] and not is_compiling():
                    logging.getLogger(__name__).warning(
                        "after %.0f s, still waiting for %s %s", stall[0], name, stall[1]
                    )
                    due[name] = 2 * stall[0]

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        finished.set()
        thread.join()
