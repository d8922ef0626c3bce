"""Standard output and error, and the words of commands that are printed to be pasted."""

import io
import os
import re
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

_IS_WINDOWS = os.name == "nt"
_CLOSED_PIPE = OSError if _IS_WINDOWS else BrokenPipeError  # Windows calls it an invalid argument.


def shell_word(text: str) -> str:
    """The text as one word of this system's shell. `cmd.exe` would keep single quotes."""
    if not _IS_WINDOWS:
        return shlex.quote(text)
    if re.fullmatch(r"[\w@+=:,./\\~-]+", text):
        return text
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", text).replace('"', '""') + '"'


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
