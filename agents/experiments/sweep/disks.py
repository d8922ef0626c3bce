"""How a job reaches the driver's files: directly on the same machine, or through copies on another."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from agents.experiments.sweep.sources import FOLDER, UNREADABLE, Source, file_state, state_of
from polar_env import InputError
from polar_env.storage import replacing

PIECE_BYTES = 2**24
STILL_THERE = ["value", ""]
"""A question that is asked only to see whether it is answered."""
Ask = Callable[[list[Any]], Any]
"""Puts a question to the driver, which replies with `answer`."""


class InputFile(NamedTuple):
    """A file that a job is given, as it was when the sweep began."""

    path: str
    digest: str

    @classmethod
    def at(cls, path: Path) -> "InputFile":
        return cls(str(path.absolute()), str(file_state(str(path))))


def answer(question: list[Any]) -> Any:
    """The driver's reply to a `Mirror`: a piece of a file, a variable's value, or the state of a source."""
    kind, name, *offset = question
    if kind == "piece":
        with Path(name).open("rb") as file:
            file.seek(*offset)
            return file.read(PIECE_BYTES)
    return os.environ.get(name) if kind == "value" else state_of(Source(kind, name))


class Disk:
    """The driver's files, for a job on the driver's machine."""

    private_folders: tuple[str, ...] = ()
    """Where the worker keeps files of its own."""

    def look_at(self, source: Source) -> Any:
        """A source's state. Afterwards the job finds at `place` whatever the driver has."""
        return state_of(source)

    def place(self, path: str) -> str:
        """Where the job finds the driver's absolute path."""
        return path

    def origin(self, path: str) -> str:
        """The driver's name for an absolute path that the job uses."""
        return path

    def variable(self, name: str) -> str | None:
        """The driver's value of an environment variable, if the job did not inherit it."""
        return None

    def fetch(self, file: InputFile) -> Path:
        """A path at which to read an input file."""
        if file_state(file.path) != file.digest:
            raise _changed(file)
        return Path(file.path)


class Mirror(Disk):
    """The driver's files on another machine, each copied when a job first looks for it.

    Args:
        ask: reaches the driver.
        root: the job's own folder, which stands for the root of the driver's disk.
        downloads: the folder in which this worker keeps what it has fetched during this sweep.
    """

    def __init__(self, ask: Ask, root: Path, downloads: Path) -> None:
        self.ask, self.root, self.downloads = ask, str(root), downloads
        self.private_folders = (str(downloads),)

    def look_at(self, source: Source) -> Any:
        state, place = self.ask(list(source)), Path(self.place(source.name))
        if source.kind == "module":
            for ending in state:
                self.look_at(Source("file", source.name + ending))
        elif source.kind == "listing" and state is not None:
            place.mkdir(parents=True, exist_ok=True)
            for name in state:  # Empty stand-ins, each filled when the job looks at it.
                (place / name).mkdir(exist_ok=True) if name.endswith("/") else (place / name).touch()
        elif source.kind == "file" and state == FOLDER:
            place.mkdir(parents=True, exist_ok=True)
        elif source.kind == "file" and state not in (None, UNREADABLE):
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.fetch(InputFile(source.name, state)), place)
        return state

    def place(self, path: str) -> str:
        return self.root + os.path.normpath(path)

    def origin(self, path: str) -> str:
        return path.removeprefix(self.root) or os.sep

    def variable(self, name: str) -> str | None:
        return self.ask(["value", name])

    def fetch(self, file: InputFile) -> Path:
        path = self.downloads / file.digest / Path(file.path).name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            digest = hashlib.sha256()
            with replacing(path) as partial, partial.open("wb") as copy:
                while piece := self.ask(["piece", file.path, copy.tell()]):
                    copy.write(piece)
                    digest.update(piece)
                if digest.hexdigest() != file.digest:
                    raise _changed(file)
        return path


def _changed(file: InputFile) -> InputError:
    return InputError(f"{file.path} changed while the sweep ran; run the sweep again")
