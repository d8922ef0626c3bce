"""What counts as a user's code: the Python files in the folders that it imports from, and the `--include` files."""

import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from typing import NamedTuple, Self

from agents.experiments.sweep.input_files import InputFile, located
from agents.experiments.sweep.own_code import PACKAGES
from polar_env import InputError, load_plugin

_INSTALLED = (*PACKAGES, *(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "platstdlib", "scripts")))


class Imports(NamedTuple):
    """Where a process has found modules that are not installed."""

    folders: tuple[Path, ...] = ()
    """In the order in which they are searched."""
    packages: frozenset[Path] = frozenset()
    """The folders, within those, that hold the modules' files."""

    @classmethod
    def so_far(cls) -> Self:
        modules = dict(_imported_modules())
        searched = [folder for entry in sys.path if (folder := Path(entry).resolve()) in modules.values()]
        return cls((*searched, *sorted(modules.values())), frozenset(path.parent for path in modules))


@dataclass(frozen=True)
class UserCode:
    """One version of the code that an agent's jobs run. Its paths are absolute."""

    current_folder: str
    folders: tuple[str, ...]
    """Those that it imports from, in the order in which they are searched."""
    plugins: tuple[str, ...]
    files: tuple[InputFile, ...]

    @classmethod
    def find(cls, imports: Imports, plugins: Sequence[Path], include: Iterable[Path]) -> Self:
        """As it is now."""
        plugins = [path.expanduser().resolve() for path in plugins]
        entries = [Path(entry).resolve() for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
        on_path = [path for path in entries if not _is_installed(path) and path != PACKAGES[0].parent]
        folders = dict.fromkeys([*imports.folders, *on_path, *(path.parent for path in plugins)])
        files = {*plugins, *(file for folder in {*folders, *imports.packages} for file in _python_files(folder))}
        for path in (Path(os.path.abspath(path.expanduser())) for path in include):  # noqa: PTH100 (it keeps links)
            if not path.exists():
                raise InputError(f"there is no file or folder at {path} to --include")
            files |= {file for file in (path, *path.rglob("*")) if file.is_file() and "__pycache__" not in file.parts}
        texts = (tuple(path.as_posix() for path in paths) for paths in (folders, plugins))
        return cls(Path.cwd().as_posix(), next(texts), next(texts), tuple(map(InputFile.at, sorted(files))))

    def enter(self, copies: Path | None) -> None:
        """In a job's own process: take the command's current folder, and load the plugins."""
        sys.dont_write_bytecode = True  # Cached bytecode misses an edit that keeps the size and the second.
        (folder := located(self.current_folder, copies)).mkdir(parents=True, exist_ok=True)
        os.chdir(folder)
        if copies:
            sys.path[:0] = [str(located(folder, copies)) for folder in self.folders]
        for plugin in self.plugins:
            load_plugin(located(plugin, copies))

    def require_all_imports(self, copies: Path | None) -> None:
        """At a job's end: refuse its result if it imported a file whose version the sweep does not know."""
        known = {located(file.path, copies).resolve() for file in self.files}
        digests = {file.digest for file in self.files}  # A worker with a shared disk may import the original.
        for path, _ in _imported_modules():
            if path not in known and InputFile.at(path).digest not in digests:
                raise InputError(f"it imported {path}, which is not in the folders of your code; pass it to --include")


def _imported_modules() -> Iterator[tuple[Path, Path]]:
    """Each imported module that is not installed: its file, and the folder that it was found from.

    Libraries generate modules too, which are private or belong to an installed package.
    """
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    for name, file in files.items():
        top = files.get(name.partition(".")[0]) or file
        if isinstance(file, str) and not name.startswith("_") and not _is_installed(top) and Path(file).is_file():
            path = Path(file).resolve()
            depth = name.count(".") + (path.stem == "__init__")
            yield path, path.parents[min(depth, len(path.parents) - 1)]


@cache
def _is_installed(name: str | Path) -> bool:
    if {"site-packages", "dist-packages"} & {*Path(name).parts}:
        return True
    return any(map(Path(name).resolve().is_relative_to, _INSTALLED))


def _python_files(folder: Path) -> list[Path]:
    """Those in a folder, and in its subfolders as deep as each has some. Data and environments are never walked."""
    files: list[Path] = []
    with suppress(OSError):
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
        files += [entry for entry in entries if entry.name.endswith((".py", *EXTENSION_SUFFIXES)) and entry.is_file()]
        for entry in (entry for entry in entries if entry.name.isidentifier() and any(entry.glob("*.py"))):
            if not _is_installed(entry) and not folder.resolve().is_relative_to(entry.resolve()):  # A link may loop.
                files += _python_files(entry)
    return files
