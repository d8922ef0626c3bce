"""The files that a job is given: read in place on this machine, and from a copy on a cluster."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from polar_env import InputError


class InputFile(NamedTuple):
    """A file as it was when the sweep began."""

    path: str
    """Absolute, on the machine that runs the command."""
    digest: str
    stamp: tuple[int, ...] | None
    """Its size and time, which tell even of an edit that has been undone."""

    @classmethod
    def at(cls, path: Path) -> Self:
        stamp = _stamp(path)
        with path.open("rb") as file:
            return cls(path.absolute().as_posix(), hashlib.file_digest(file, "sha256").hexdigest(), stamp)

    def read(self) -> bytes:
        with unchanged([self]):
            return Path(self.path).read_bytes()


@contextmanager
def unchanged(files: Sequence[InputFile]) -> Iterator[None]:
    """Fail, whatever the block did, unless the files are as they were both before and after it."""

    def check() -> None:
        for file in files:
            if _stamp(Path(file.path)) != file.stamp:
                raise InputError(f"{file.path} changed while the sweep ran; run the sweep again")

    check()
    try:
        yield
    finally:
        check()


def located(path: str, copies: Path | None) -> Path:
    """Where a job finds one of the command's absolute paths. On a cluster, the folder `copies` stands for the root.

    >>> located("C:/study/net.py", Path("copies")).as_posix()
    'copies/C/study/net.py'
    """
    return Path(path) if copies is None else copies / path.replace(":/", "/").lstrip("/")


def _stamp(path: Path) -> tuple[int, ...] | None:
    return ((status := path.stat()).st_size, status.st_mtime_ns) if path.exists() else None
