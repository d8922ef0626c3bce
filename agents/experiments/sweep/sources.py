"""What a job's result can depend on beyond its settings, and the present state of each such thing.

The *driver* is the process that runs the `sweep` command. Its files are the ones that count.
"""

import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.machinery import PathFinder, all_suffixes
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple

import agents
import polar_env
from polar_env.storage import fingerprint

FOLDER, UNREADABLE = "folder", "unreadable"
PACKAGES = tuple(Path(package.__path__[0]) for package in (polar_env, agents))
_SYSTEM_FOLDERS = ("/proc", "/sys", "/dev", "/etc", "/usr", "/lib", "/lib64", "/bin", "/sbin", "/System")
_IN_A_PACKAGE = re.compile(r"[/\\](site|dist)-packages([/\\]|$)|__editable__\.")
"""Pip's folders, and the stand-in that setuptools puts on the search path for an editable install."""


class Source(NamedTuple):
    """One thing that a job looked at.

    | kind | name | state |
    |---|---|---|
    | `file` | a path | a hash of the content, `FOLDER`, or None if there is nothing |
    | `link` | a path | where it points, if it is a symbolic link |
    | `listing` | a folder | the names in it |
    | `module` | a folder, then a module's name | the files by which that folder offers the module |
    | `import` | a top-level module | where the driver finds it; if it is installed, its files' sizes and times too |
    | `variable` | an environment variable | a hash of its value |
    | `program` | a program that the job ran | never the same twice, since nobody saw what the program read |
    """

    kind: str
    name: str

    def change(self) -> str:
        """Why a job that looked at this is redone."""
        if self.kind == "program":
            return "a policy runs another program, whose reading cannot be watched"
        return f"{'the folder' if self.kind == 'listing' else f'the {self.kind}'} {self.name} has changed"


@cache
def own_code() -> str:
    """A hash of this package's source and shipped weights."""
    return code_digest(PACKAGES)


@cache
def libraries() -> dict[str, str | None]:
    """The versions of the libraries with which the built-in agents compute."""
    names = ("numpy", "scipy", "numba", "torch", "stable-baselines3", "gymnasium", "cvxpy", "clarabel")
    return {name: next((found.version for found in distributions(name=name)), None) for name in names}


def code_digest(packages: Iterable[Path]) -> str:
    """A hash of the source and weights in some packages, whichever line ends their checkout has."""
    digests = {}
    for package in packages:
        for path in (*package.rglob("*.py"), *package.rglob("*.safetensors")):
            content = path.read_bytes().replace(b"\r\n", b"\n") if path.suffix == ".py" else path.read_bytes()
            digests[path.relative_to(package.parent).as_posix()] = hashlib.sha256(content).hexdigest()
    return fingerprint(digests)


@cache
def _installation() -> tuple[str, ...]:
    libraries = (sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "scripts"))
    return tuple(map(str, (*libraries, *PACKAGES)))


def is_within(path: str, folders: Iterable[str]) -> bool:
    """Whether a normalised absolute path is one of the folders, or lies in one."""
    return (path + os.sep).startswith(tuple(folder + os.sep for folder in folders))


def is_installed(path: str, projects: Iterable[str] = ()) -> bool:
    """Whether a path belongs to the machine, to Python or to an installed package, of which each worker has its own.

    What lies in one of the user's `projects` is the user's, even under `/usr`, unless it is a package installed there.
    """
    if is_within(path, _installation()) or _IN_A_PACKAGE.search(path):
        return True
    return is_within(path, (*_SYSTEM_FOLDERS, sys.prefix, sys.base_prefix)) and not is_within(path, projects)


def file_state(name: str) -> str | None:
    path = Path(name)
    try:
        if not path.is_file():
            return FOLDER if path.is_dir() else UNREADABLE if path.exists() else None
        status = path.stat()
        return _content_digest(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return UNREADABLE


@lru_cache(4096)
def _content_digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listing_state(name: str) -> list[str] | None:
    try:
        return sorted(path.name + "/" * path.is_dir() for path in Path(name).iterdir() if path.name != "__pycache__")
    except OSError:
        return None


def _module_state(name: str) -> list[str]:
    endings = [*all_suffixes(), *(f"/__init__{suffix}" for suffix in all_suffixes()), "/"]
    return [ending for ending in endings if os.path.exists(name + ending)]  # noqa: PTH110


def _import_state(name: str) -> str | None:
    found = PathFinder.find_spec(name)
    if found is None or (found.origin is None and not is_installed(next(iter(found.submodule_search_locations or "")))):
        return None  # A bare folder of the user's is no module until a job looks inside it.
    places = [Path(place) for place in found.submodule_search_locations or [str(found.origin)]]
    versions = {}
    for place in places:
        if is_installed(str(place)):
            for path in place.rglob("*") if place.is_dir() else [place]:
                if "__pycache__" not in path.parts and path.is_file():
                    versions[str(path)] = (status := path.stat()).st_size, status.st_mtime_ns
    return fingerprint([list(map(str, places)), versions])


def _variable_state(name: str) -> str | None:
    return fingerprint(os.environ[name]) if name in os.environ else None


_STATES = {
    "file": file_state,
    "link": lambda name: str(Path(name).readlink()) if Path(name).is_symlink() else None,
    "listing": _listing_state,
    "module": _module_state,
    "import": _import_state,
    "variable": _variable_state,
    "program": lambda name: os.urandom(8).hex(),
}


def state_of(source: Source) -> Any:
    """The state of a source on this machine now, as JSON would hold it."""
    return _STATES[source.kind](source.name)
