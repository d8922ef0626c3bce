"""Routing a process's file access through a `Watcher`, for the rest of that process's life.

Python's audit events report opening and listing, but cannot send either elsewhere, and report neither a test of
whether a file exists nor what a compiled library opens. So the functions themselves are wrapped too.
"""

import gc
import inspect
import os
import sys
from collections.abc import Callable
from functools import partial, wraps
from importlib.machinery import PathFinder, SourceFileLoader
from multiprocessing.process import BaseProcess
from pathlib import Path
from types import CodeType
from typing import Any

import h5py
import safetensors

from agents.experiments.sweep.sources import is_installed
from agents.experiments.sweep.watcher import Watcher

_STARTING_A_PROGRAM = ("subprocess.Popen", "os.system", "os.exec", "os.spawn", "os.posix_spawn", "os.fork")


def install(watcher: Watcher) -> None:
    """From now on, every path that this process uses goes by the watcher."""

    def opening(path: Any, mode: str = "r", *rest: Any, **keywords: Any) -> Any:
        afresh = "w" in mode or "x" in mode
        return watcher.writing(path, afresh) if afresh or ("a" in mode and "+" not in mode) else watcher.reading(path)

    def opening_by_flags(path: Any, flags: int, *rest: Any, **keywords: Any) -> Any:
        return opening(path, "w" if flags & (os.O_TRUNC | os.O_EXCL) else "a" if flags & os.O_WRONLY else "r")

    def reading(path: Any, *rest: Any, **keywords: Any) -> Any:
        return watcher.reading(path)

    def following(path: Any, *rest: Any, **keywords: Any) -> Any:
        """`realpath` asks of each part of a path only whether it is a link."""
        return (as_link if sys._getframe(2).f_code.co_name.endswith("realpath") else reading)(path)

    def as_link(path: Any, **keywords: Any) -> Any:
        watcher.reading(path, "link")
        return path

    places: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(("stat", "access", "chdir"), reading),
        **dict.fromkeys(("listdir", "scandir"), lambda path: watcher.reading(path, "listing")),
        "lstat": following,
        "readlink": as_link,
        "mkdir": lambda path, *rest, **keywords: watcher.writing(path, afresh=False),
        "open": opening_by_flags,
    }
    for name, placed in places.items():
        setattr(os, name, _watched(getattr(os, name), placed, "path"))
    _rebind([(open, opening, "file"), (safetensors.safe_open, reading, "filename")])
    open_hdf5, start = h5py.File.__init__, BaseProcess.start

    def opening_hdf5(file: Any, name: Any, mode: str = "r", *rest: Any, **keywords: Any) -> None:
        open_hdf5(file, opening(name, "r" if mode == "a" else mode), mode, *rest, **keywords)

    def starting(process: BaseProcess) -> None:
        watcher.running("multiprocessing")
        start(process)

    h5py.File.__init__, BaseProcess.start = opening_hdf5, starting  # type: ignore[assignment, method-assign]
    _watch_imports(watcher)
    _watch_variables(watcher)
    sys.addaudithook(partial(_audit, watcher))


def _watched(function: Callable[..., Any], placed: Callable[..., Any], keyword: str) -> Callable[..., Any]:
    """A function whose first argument is a path, working on `placed(its arguments)` instead."""

    @wraps(function, updated=())
    def watched(*arguments: Any, **keywords: Any) -> Any:
        path, *rest = arguments or [keywords.pop(keyword, ".")]
        if keywords.get("dir_fd") is None:
            path = placed(path, *rest, **keywords)
        return function(path, *rest, **keywords)

    return watched


def _rebind(readers: list[tuple[Any, Callable[..., Any], str]]) -> None:
    """Wrap functions wherever a module or a table holds them, since NumPy and others keep their own `open`."""
    referrers = gc.get_referrers(*(function for function, _, _ in readers))
    # Classes are left alone, since a wrapper would turn into a method there.
    holders = [each for each in referrers if type(each) is dict and "__module__" not in each]
    wrappers = {id(function): _watched(function, placed, keyword) for function, placed, keyword in readers}
    for holder in holders:
        holder.update({key: wrappers[id(value)] for key, value in holder.items() if id(value) in wrappers})


def _watch_imports(watcher: Watcher) -> None:
    """A user's module is compiled afresh: cached bytecode misses an edit that keeps the size and the second."""
    cached = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        if is_installed(loader.path, watcher.projects):
            return cached(loader, name)
        return compile(Path(loader.path).read_bytes(), loader.path, "exec", dont_inherit=True)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment, method-assign]
    sys.meta_path.insert(sys.meta_path.index(PathFinder), watcher)


def _watch_variables(watcher: Watcher) -> None:
    own: set[str] = set()

    class Environment(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> str:
            caller: Any = inspect.currentframe()
            while caller.f_globals.get("__name__") in (__name__, "os", "collections.abc"):
                caller = caller.f_back
            value = None if name in own else watcher.variable(name, caller)
            return super().__getitem__(name) if value is None else value

        def __setitem__(self, name: str, value: str) -> None:
            own.add(name)
            super().__setitem__(name, value)

    os.environ.__class__ = Environment


def _audit(watcher: Watcher, event: str, arguments: tuple[Any, ...]) -> None:
    """What passes the wrappers by, such as `io.FileIO`, is still noted."""
    if event == "open" and arguments[1] is not None:  # Without a mode it is `os.open`, which is wrapped.
        if not arguments[2] & (os.O_TRUNC | os.O_EXCL | os.O_WRONLY):
            watcher.reading_in_place(arguments[0])
    elif event in ("os.listdir", "os.scandir"):
        if not sys._getframe(1).f_code.co_filename.startswith("<frozen importlib"):
            watcher.reading(arguments[0] or ".", "listing")
    elif event in ("sqlite3.connect", "ctypes.dlopen"):
        watcher.reading_in_place(arguments[0])
    elif event in ("tempfile.mkdtemp", "tempfile.mkstemp"):
        watcher.own.append(os.path.abspath(arguments[0]))  # noqa: PTH100
    elif event in _STARTING_A_PROGRAM:
        watcher.running(event)
