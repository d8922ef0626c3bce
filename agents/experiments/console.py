"""Standard output and error."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_CLOSED_PIPE = OSError if os.name == "nt" else BrokenPipeError  # Windows calls it an invalid argument.


class _Stream:
    """A stream that discards its text once nobody reads it."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        if isinstance(stream, io.TextIOWrapper):  # Not every console has µ and ±, and Windows redirects as cp1252.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")

    def write(self, text: str) -> int:
        with self._while_read():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._while_read():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _while_read(self) -> Iterator[None]:
        try:
            yield
        except _CLOSED_PIPE:
            with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def safe_printing() -> Iterator[None]:
    """While inside, no character and no closed pipe, as in `sweep | head`, can stop the work."""
    with redirect_stdout(_Stream(sys.stdout)) as output, redirect_stderr(_Stream(sys.stderr)):
        try:
            yield
        finally:
            output.flush()
