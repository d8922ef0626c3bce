"""What the child processes that run users' code have in common."""

import multiprocessing
import os
import signal
import threading

GRACE_S = 5.0
"""How long such a process may take to end by itself."""


def follow_parent() -> None:
    """In a child: leave Ctrl-C to the parent, and end when the parent does, however that happens."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def ending(status: int | None) -> str:
    """How a process ended, from its exit code.

    >>> ending(3)
    'with exit status 3'
    """
    if status is not None and status < 0:
        return f"by signal {-status} ({signal.strsignal(-status)})"
    return f"with exit status {status}"
