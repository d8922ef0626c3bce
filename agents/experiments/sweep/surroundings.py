"""The folders in which a user's code runs and finds its modules."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from agents.experiments.sweep.sources import is_installed


@dataclass(frozen=True)
class Surroundings:
    """Where a user's code runs, as absolute paths on the driver."""

    folder: str
    """The current folder."""
    early_imports: tuple[str, ...]
    """The user's folders that Python searches before its own library."""
    late_imports: tuple[str, ...]
    home: str
    """The folder of the policy's file."""
    plugins: tuple[str, ...] = ()
    include: tuple[str, ...] = ()

    @classmethod
    def here(cls, home: Path, plugins: Sequence[Path] = (), include: Sequence[Path] = ()) -> "Surroundings":
        folder, entries = str(Path.cwd()), [os.path.abspath(entry) for entry in sys.path]  # noqa: PTH100
        library = entries.index(str(Path(os.__file__).parent))
        early, late = (
            tuple(entry for entry in part if not is_installed(entry, [folder, *_python_path()]))
            for part in (entries[:library], entries[library:])
        )
        files = (tuple(str(path.expanduser().resolve()) for path in paths) for paths in (plugins, include))
        return cls(folder, early, late, str(home), *files)

    @property
    def projects(self) -> tuple[str, ...]:
        """The folders that are known to be the user's."""
        plugins = (str(Path(plugin).parent) for plugin in self.plugins)
        return self.folder, self.home, *self.early_imports, *self.late_imports, *plugins


def _python_path() -> list[str]:
    return [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep)]  # noqa: PTH100
