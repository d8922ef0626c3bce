"""Importing a user's policy from a file or a module."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from polar_env import InputError
from polar_env.model.plugins import plugin_files
from polar_env.storage import fingerprint


class PolicyNotFound(InputError):
    """The policy's own file, module or name is missing, as opposed to something that it imports."""


def import_policy(source: str, is_file: bool) -> ModuleType:
    """Import a policy as `python file.py` or `python -m module` would find it and its neighbours.

    Its folder stays first on the search path, for what it imports later. Two policies may each have a `model.py`,
    so each needs a process of its own.
    """
    path = Path(source).expanduser().resolve()
    folder = str(path.parent if is_file else Path.cwd())
    sys.path[:] = [folder, *(entry for entry in sys.path if entry != folder)]
    _forget_namesakes(Path(folder))
    return _load_file(source, path) if is_file else _load_module(source)


def _forget_namesakes(folder: Path) -> None:
    """Forget the modules that plugins imported from beside themselves, where `folder` has its own of that name."""
    for name in list(sys.modules):
        top = name.partition(".")[0]
        if any(_holds(file.parent, top) for file in plugin_files() if file.parent != folder) and _holds(folder, top):
            del sys.modules[name]


def _holds(folder: Path, module: str) -> bool:
    return (folder / f"{module}.py").is_file() or (folder / module / "__init__.py").is_file()


def _load_module(source: str) -> ModuleType:
    try:
        return importlib.import_module(source)
    except ModuleNotFoundError as error:
        if f"{source}.".startswith(f"{error.name}."):
            raise PolicyNotFound(f"there is no module named {source!r}") from None
        raise


def _load_file(source: str, path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"policy_{fingerprint(str(path))}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise PolicyNotFound(f"there is no policy file at {source}")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    # Compiled here, because cached bytecode misses an edit that keeps the size and the second.
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module
