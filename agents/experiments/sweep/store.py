"""The folder of finished jobs."""

import importlib
import json
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from agents.experiments.sweep.sources import Source, state_of
from polar_env.errors import check_version
from polar_env.storage import fingerprint, write_files

FORMAT_VERSION = 2
SOURCES, WEIGHTS, CURVE, OUTCOME = ".json", ".safetensors", ".csv", ".npz"
_STATED_BY_THE_DRIVER = ("import", "variable", "program")


@dataclass
class Finished:
    """What a job returns."""

    files: dict[str, bytes]
    """By suffix."""
    sources: dict[Source, Any]
    """The state of each thing that the user's code looked at."""


class Store:
    """A job's files are named by the hash of its settings, then that of its sources' states.

    So the results of an edited policy are saved beside the earlier ones, which count again if the edit is undone.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: dict[str, str] = {}
        """By key, the name of each job that is known to be up to date."""
        self.changed: dict[Source, None] = {}
        """Why saved jobs were found to be out of date."""
        self._saved = defaultdict[str, list[Path]](list)
        for path in sorted(folder.glob(f"[!.]*{SOURCES}"), key=lambda path: path.stat().st_mtime):
            self._saved[path.stem.partition("-")[0]].append(path)
        importlib.invalidate_caches()
        # Starting a cluster changes this process's variables, so they are taken now.
        self._states = {source: state_of(source) for source in (Source("variable", name) for name in os.environ)}

    def find(self, key: str, results: tuple[str, ...]) -> bool:
        """Whether the job is saved whole, with files of these suffixes, and all of its sources are unchanged."""
        changed: list[Source] = []
        for path in self._saved[key]:
            if all(path.with_suffix(suffix).exists() for suffix in results):
                changed = [source for source, state in _read_sources(path).items() if self._state_of(source) != state]
                if not changed:
                    self.names[key] = path.stem
                    return True
        self.changed |= dict.fromkeys(changed)
        return False

    def path(self, key: str, suffix: str) -> Path:
        """A file of a job that is up to date."""
        return self.folder / f"{self.names[key]}{suffix}"

    def sources(self, key: str) -> dict[Source, Any]:
        return _read_sources(self.path(key, SOURCES))

    def save(self, key: str, finished: Finished) -> None:
        """Write a job's files. The list of its sources lands last, and marks it as done."""
        rows = [
            [*source, self._state_of(source) if source.kind in _STATED_BY_THE_DRIVER else finished.sources[source]]
            for source in sorted(finished.sources)
        ]
        name = f"{key}-{fingerprint(rows)}"
        files = finished.files | {SOURCES: json.dumps({"format_version": FORMAT_VERSION, "sources": rows}).encode()}
        write_files(self.folder, {name + suffix: content for suffix, content in files.items()})
        self.names[key] = name

    def _state_of(self, source: Source) -> Any:
        if source not in self._states and source.kind != "variable":
            self._states[source] = state_of(source)
        return self._states.get(source)


def _read_sources(path: Path) -> dict[Source, Any]:
    record = json.loads(path.read_bytes())
    check_version(path, record["format_version"], FORMAT_VERSION)
    return {Source(kind, name): state for kind, name, state in record["sources"]}
