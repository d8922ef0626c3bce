"""Writing results without ever losing earlier ones: one writer at a time, and whole files or none."""

import errno
import functools
import hashlib
import json
import os
import platform
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

from polar_env.errors import InputError, check_version

Content: TypeAlias = bytes | Iterable[bytes] | Callable[[Path], object]
"""A file's bytes, its pieces in order, or a function that writes it at the path given."""

RECORD_FILE = "record.json"
_LOCK = ".polar-swipt.lock"
_RECORD_KINDS = {"sweep": "sweep", "agents": "evaluate", "machine": "benchmark"}
"""The key that tells each kind of record that does not state its kind."""
_NO_LOCKS = {errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOTSUP}
"""What network disks without locks answer."""
_HOLDERS: dict[Path, int] = {}
"""The locks that this process holds, each with its thread."""


@contextmanager
def writing_folder(
    folder: Path, kind: str, names: Iterable[str] = (), overwrite: bool = False, subfolders: Iterable[str] = ()
) -> Iterator[None]:
    """Be the only writer of `folder`, which is made if need be. Enter this before any work starts.

    The system frees the lock of a writer that dies, and the next writer clears its partial files.

    Args:
        kind: the command whose results these are. Another command's `record.json` is never replaced.
        names: the files that must not be there already, unless `overwrite`.
        subfolders: where else this kind of writer leaves partial files.

    >>> with tempfile.TemporaryDirectory() as name, writing_folder(Path(name), "evaluate", ["a.txt"]):
    ...     write_files(Path(name), {"a.txt": b"done"})
    """
    with _locked(folder / _LOCK, folder):
        found = _kind_in(folder)
        if found not in (None, kind) and kind != "train":  # A training writes no record, so nothing collides.
            raise InputError(f"{folder} holds the results of {found}, which {kind} would spoil; choose another --out")
        refuse_existing([folder / name for name in names], overwrite)
        for place in (folder, *(folder / name for name in subfolders)):
            for partial in place.glob(".partial-*-*"):
                # A file that is written on its own has its own lock, and its writer may be alive.
                with suppress(InputError), _locked(_lock_of(place / _target_of(partial)), partial):
                    partial.unlink(missing_ok=True)
        yield


@contextmanager
def writing_file(path: Path, overwrite: bool = False) -> Iterator[Path]:
    """Be the only writer of one file. Yield where to write it; it lands if the block ends without an error.

    >>> with tempfile.TemporaryDirectory() as name, writing_file(Path(name, "a.txt")) as partial:
    ...     partial.write_text("done")
    4
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    with _locked(_lock_of(path), path):
        refuse_existing([path], overwrite)
        for partial in path.parent.glob(".partial-*-*"):
            if _target_of(partial) == path.name:
                partial.unlink()
        with replacing(path) as partial:
            yield partial


@contextmanager
def _locked(lock_file: Path, guarded: Path) -> Iterator[None]:
    """Hold a lock, which one thread may take again. Leave neither its file nor new, empty folders behind."""
    from filelock import Timeout

    lock_file = lock_file.resolve()
    if _HOLDERS.get(lock_file) == threading.get_ident():
        yield
        return
    new_folders = [folder for folder in lock_file.parents if not folder.exists()]
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = _acquired(lock_file)
    except Timeout:
        raise InputError(f"another run is writing to {guarded}; wait for it to end, or choose another --out") from None
    except OSError as error:
        raise InputError(f"cannot write to {guarded}: {error.strerror}") from None
    _HOLDERS[lock_file] = threading.get_ident()
    try:
        yield
    finally:
        del _HOLDERS[lock_file]
        with suppress(OSError):  # Windows removes it on release instead.
            lock_file.unlink()
        lock.release()
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


def _acquired(lock_file: Path) -> Any:
    """The system's lock or, on a disk that has none, a file whose presence stands for one."""
    from filelock import FileLock, SoftFileLock

    try:
        (lock := FileLock(lock_file)).acquire(blocking=False)
        return lock
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    (soft_lock := SoftFileLock(f"{lock_file}.held")).acquire(blocking=False)
    return soft_lock


def _lock_of(path: Path) -> Path:
    return path.with_name(f".{path.name}{_LOCK}")


def _target_of(partial: Path) -> str:
    return partial.name.split("-", 2)[2]


def _kind_in(folder: Path) -> str | None:
    if not (folder / RECORD_FILE).is_file():
        return None
    try:
        record = json.loads((folder / RECORD_FILE).read_text(encoding="utf-8-sig"))
        return record.get("kind") or next((kind for key, kind in _RECORD_KINDS.items() if key in record), None)
    except (ValueError, AttributeError):
        return None


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    """Refuse to replace any of these files, unless `overwrite`. Even then, refuse one that cannot be replaced."""
    for path in filter(Path.exists, paths):
        if not overwrite:
            raise InputError(f"{path} already exists; choose another --out, or pass --overwrite")
        _move(path, path, path)


def _move(source: Path, target: Path, named: Path) -> None:
    """Rename a file. Windows refuses that, even to the same name, while another program has either one open."""
    try:
        source.replace(target)
    except PermissionError:
        raise InputError(
            f"cannot replace {named}; close any program that has it open, or choose another --out"
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only if the block ends without an error."""
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        _move(partial, path, path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _set_aside(paths: Iterable[Path]) -> Iterator[None]:
    """Take these files away. They come back, in place of any new ones, if the block ends with an error."""
    earlier = {path: path.with_name(f".earlier-{os.getpid()}-{path.name}") for path in paths}
    vacated = []
    try:
        for path, aside in earlier.items():
            if path.exists():
                _move(path, aside, path)
            vacated.append(path)
        yield
    except BaseException:
        for path in reversed(vacated):
            path.unlink(missing_ok=True)
            if earlier[path].exists():
                earlier[path].replace(path)
        raise
    for aside in earlier.values():
        aside.unlink(missing_ok=True)


def write_files(folder: Path, contents: Mapping[str, Content], obsolete: Iterable[str] = ()) -> None:
    """Write all the files in full before any replaces an earlier one; they then land in the order given.

    Files that come with a record replace the earlier ones, and the `obsolete`, all together or not at all. The old
    record goes first and the new one comes last, so not even a kill leaves one beside another run's tables.
    """
    names = sorted(contents, key=lambda name: name == RECORD_FILE)
    with ExitStack() as earlier, ExitStack() as stack:
        partials = {name: stack.enter_context(replacing(folder / name)) for name in reversed(names)}
        for name, content in contents.items():
            if isinstance(content, bytes):
                partials[name].write_bytes(content)
            elif callable(content):
                content(partials[name])
            else:
                with partials[name].open("wb") as file:
                    file.writelines(content)
        if RECORD_FILE in contents:
            earlier.enter_context(_set_aside(folder / name for name in (RECORD_FILE, *names, *obsolete)))


def keep_earlier(folder: Path, paths: Iterable[Path]) -> Path:
    """Copy results that are about to be replaced into a new subfolder, and return that."""
    kept = Path(tempfile.mkdtemp(prefix="earlier-", dir=folder))
    write_files(kept, {path.name: functools.partial(shutil.copyfile, path) for path in paths})
    return kept


def json_bytes(value: Any) -> bytes:
    return (json.dumps(value, indent=1, ensure_ascii=False) + "\n").encode()


def versions() -> dict[str, str]:
    """For a record: those of Python and of the packages that compute results."""
    packages = ("polar-swipt", "numpy", "numba", "torch", "gymnasium", "stable-baselines3")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


def read_record(folder: Path, newest: int) -> dict[str, Any]:
    """A folder's `record.json`, if its format version is known."""
    record = json.loads((folder / RECORD_FILE).read_text(encoding="utf-8-sig"))
    check_version(folder / RECORD_FILE, record["format_version"], newest)
    return record


def fingerprint(value: Any) -> str:
    """A short name for JSON-like settings, which changes whenever they do."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
