"""Naming work that takes long, so that a policy that hangs is known by its name."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

FIRST_NOTICE_S = 30.0


@contextmanager
def naming_a_stall(name: str) -> Iterator[None]:
    """While the block lasts, say so on standard error: after `FIRST_NOTICE_S`, then ever more rarely."""
    ended = threading.Event()

    def watch() -> None:
        waited_s, due_s = 0.0, FIRST_NOTICE_S
        while not ended.wait(due_s - waited_s):
            print(f"still running after {due_s:.0f} s: {name}", file=sys.stderr, flush=True)
            waited_s, due_s = due_s, 4 * due_s

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
