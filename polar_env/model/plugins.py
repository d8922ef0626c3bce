"""Loading the files in which users register components."""

import hashlib
import os
import sys
from pathlib import Path
from types import ModuleType

from polar_env.errors import InputError, describe

_LOADED: dict[Path, bytes] = {}


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Run a Python file that registers channel models, harvesters or objectives.

    A file whose content has already been run is skipped. Modules beside the file can be imported from it.

    Examples:
        >>> import pathlib, tempfile, polar_env
        >>> path = pathlib.Path(tempfile.mkdtemp(), "first.py")
        >>> _ = path.write_text(
        ...     "import polar_env; polar_env.register_objective('first-user', lambda s, rates, *_: rates[..., 0])"
        ... )
        >>> polar_env.load_plugin(path)
        >>> polar_env.Scenario(objective="first-user").objective
        'first-user'
    """
    file = Path(path).expanduser().resolve()
    try:
        source = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the plugin {path}: {error.strerror}") from None
    if source in _LOADED.values():
        return
    module = ModuleType(f"polar_swipt_plugin_{hashlib.sha256(source).hexdigest()[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    try:
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(f"the plugin {path} failed: {describe(error)}") from error
    _LOADED[file] = source


def plugin_files() -> list[Path]:
    """The files that `load_plugin` has run, in order."""
    return list(_LOADED)
