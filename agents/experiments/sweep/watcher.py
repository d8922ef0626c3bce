"""Noting all that a user's code imports, reads, or looks for and does not find."""

import inspect
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from agents.experiments.sweep.disks import Disk
from agents.experiments.sweep.sources import Source, file_state, is_installed, is_within
from agents.experiments.sweep.surroundings import Surroundings
from polar_env import InputError

_HOUSEKEEPERS = (
    *("numba.", "polar_env.compiling.", "matplotlib.font_manager.", "linecache.", "inspect."),
    *("importlib.metadata.", "importlib_metadata.", "threadpoolctl.", "ctypes.util.", "platform."),
)
"""Modules that look only at caches and at the machine, so that no result depends on what they find."""


class Watcher:
    """Keeps the state of each source as the job first saw it. It is also an import finder."""

    def __init__(self, disk: Disk, surroundings: Surroundings) -> None:
        self.disk, self.surroundings, self.projects = disk, surroundings, surroundings.projects
        self.seen: dict[Source, Any] = {}
        self.own = list(disk.private_folders)
        """What the job made itself."""
        self._lock, self._busy = threading.RLock(), False

    def enter(self) -> None:
        """Take the driver's current folder and search path."""
        around = self.surroundings
        installed = [entry for entry in sys.path if entry and is_installed(entry)]
        sys.path[:] = [*map(self.disk.place, around.early_imports), *installed]
        sys.path += map(self.disk.place, around.late_imports)
        os.chdir(self.reading(around.folder))
        for path in around.include:
            self.reading(path)

    def reading(self, path: Any, kind: str = "file") -> Any:
        """Note that the job looks at a path, and return the path to use in its place."""
        with self._users_path(path) as name:
            if name is None:
                return path
            if self._see(Source(kind, name)) is None and (included := self._included(path)):
                return self.disk.place(included)
            return self._in_place_of(path, name)

    def reading_in_place(self, path: Any) -> None:
        """Note that the job reads a path that cannot be changed, which must then hold what the driver has there."""
        with self._users_path(path) as name:
            if name is None:
                return
            state = self._see(Source("file", name))
            if os.fsdecode(path) == name != self.disk.place(name) and state != file_state(name):
                raise InputError(f"this worker's {name} is not the driver's; open it by a relative path")

    def writing(self, path: Any, afresh: bool) -> Any:
        """The path to write to. What is written `afresh` is the job's own, and no source, from here on."""
        with self._users_path(path) as name:
            if name is None:
                return path
            folder = os.path.dirname(name)  # noqa: PTH120
            if not (Path(os.fsdecode(path)).is_absolute() and Path(os.fsdecode(path)).parent.is_dir()):
                self.disk.look_at(Source("file", folder))
                path = self._in_place_of(path, name)
            if afresh:
                self.own.append(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100
            return path

    def running(self, program: str) -> None:
        """Note that the job starts another program, whose reading cannot be seen."""
        if not (_callers_are(_HOUSEKEEPERS) or self._is_importing_a_library()):
            self.seen[Source("program", program)] = None

    def variable(self, name: str, caller: FrameType) -> str | None:
        """Note that an environment variable is read, and return the driver's value if that takes its place."""
        if caller.f_code.co_filename.startswith("<") or is_installed(caller.f_code.co_filename, self.projects):
            return None
        with self._lock:
            self.seen[Source("variable", name)] = None
            return self.disk.variable(name)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Find a module as Python does, noting each of the user's folders that it could have come from."""
        if path is None:
            self.seen[Source("import", name)] = None
        folders = [self._offering(entry, name.rpartition(".")[2]) for entry in (sys.path if path is None else path)]
        found = PathFinder.find_spec(name, folders, target)
        if found and found.has_location:
            self.reading(found.origin)
        return found

    def sources(self) -> dict[Source, Any]:
        """All that the job has looked at. The driver fills in the states of imports, variables and programs."""
        names = {name.partition(".")[0] for name in list(sys.modules)} - sys.stdlib_module_names
        return {Source("import", name): None for name in names - {"agents", "polar_env", "__main__"}} | self.seen

    def _offering(self, folder: str, module: str) -> str:
        with self._users_path(folder or ".", importing=True) as name:
            if name is None:
                return folder
            self._see(Source("file", name))
            if self._see(Source("module", os.path.join(name, module))):  # noqa: PTH118
                sys.path_importer_cache.pop(self.disk.place(name), None)
            return self.disk.place(name)

    def _see(self, source: Source) -> Any:
        if source not in self.seen:
            self.seen[source] = self.disk.look_at(source)
        return self.seen[source]

    def _in_place_of(self, path: Any, name: str) -> Any:
        return path if (place := self.disk.place(name)) == name else place

    def _included(self, path: Any) -> str | None:
        """The `--include` file that goes by this path from the policy's folder, or by this bare name."""
        home, wanted = self.surroundings.home, Path(os.fsdecode(path))
        files = [Path(file) for file in self.surroundings.include]
        found = {
            file
            for file in files
            if wanted == (file.relative_to(home) if file.is_relative_to(home) else Path(file.name))
        }
        if len(found) > 1:
            raise InputError(f"{len(found)} of the --include files are named {wanted}; open one by its path")
        return str(found.pop()) if found else None

    @contextmanager
    def _users_path(self, path: Any, importing: bool = False) -> Iterator[str | None]:
        """The driver's name for a path, or None if it is not the user's. Nothing is watched inside the block."""
        with self._lock:
            if self._busy or not isinstance(path, str | bytes | os.PathLike):
                yield None
                return
            self._busy = True
            try:
                whole = os.path.join(os.getcwd(), os.fsdecode(path))  # noqa: PTH109, PTH118
                name = self.disk.origin(whole)
                yield name if self._is_users(os.path.normpath(whole), os.path.normpath(name), importing) else None
            finally:
                self._busy = False

    def _is_users(self, place: str, name: str, importing: bool) -> bool:
        if is_within(place, self.own) or "__pycache__" in name or is_installed(name, self.projects):
            return False
        return importing or not _callers_are(_HOUSEKEEPERS)

    def _is_importing_a_library(self) -> bool:
        """Whether the innermost module that is being imported is an installed one."""
        files = (frame.f_code.co_filename for frame in _callers() if frame.f_code.co_name == "<module>")
        importing = any(frame.f_code.co_filename == "<frozen importlib._bootstrap>" for frame in _callers())
        return importing and is_installed(next(files, ""), self.projects)


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def _callers_are(modules: tuple[str, ...]) -> bool:
    names = (f"{frame.f_globals.get('__name__')}." for frame in _callers())
    return any(name.startswith(modules) for name in names)
