"""The folder of finished jobs."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from polar_env.errors import check_version
from polar_env.storage import json_bytes, write_files

FORMAT_VERSION = 3
MANIFEST, WEIGHTS, CURVE, OUTCOME, DESCRIPTION = ".json", ".safetensors", ".csv", ".npz", ".txt"


class JobStore:
    """A job's files are named by its key and a serial number, so a job that is redone replaces nothing.

    Its manifest holds the hashes of those files, and of its *sources*: the user's code, and the weights of the
    training that it followed.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.names: dict[str, str] = {}
        """By key, the name of each job that this run has found or saved."""
        self.reasons: dict[str, None] = {}
        """Why saved jobs could not be used."""
        self._serials = defaultdict[str, list[int]](list)
        for path in folder.glob(f"*{MANIFEST}"):
            key, _, serial = path.stem.partition("-")
            if serial.isdecimal():
                self._serials[key].append(int(serial))

    def find(self, key: str, sources: Mapping[str, str]) -> str | None:
        """The name of the job's latest result from these sources, if that is whole."""
        changed: list[str] = []
        for name in (f"{key}-{serial}" for serial in sorted(self._serials[key], reverse=True)):
            path = self.folder / f"{name}{MANIFEST}"
            try:
                manifest = json.loads(path.read_bytes())
                check_version(path, manifest["format_version"], FORMAT_VERSION)
                if differences := manifest["sources"].items() ^ sources.items():
                    changed = changed or [f"{min(differences)[0]} has changed"]
                    continue
                if all(_digest(path.with_suffix(end).read_bytes()) == sha for end, sha in manifest["files"].items()):
                    return name
            except (FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError, KeyError):
                pass
            changed = [f"the saved job {path.with_suffix('')} is damaged"]
            break
        self.reasons |= dict.fromkeys(changed)
        return None

    def path(self, key: str, suffix: str) -> Path:
        """A file of a job that this run has found or saved."""
        return self.folder / f"{self.names[key]}{suffix}"

    def save(self, key: str, sources: Mapping[str, str], files: Mapping[str, bytes]) -> None:
        """Write a job's files, which are given by suffix. Its manifest lands last, and marks it as done."""
        self._serials[key].append(serial := max(self._serials[key], default=0) + 1)
        digests = {suffix: _digest(content) for suffix, content in files.items()}
        manifest = json_bytes({"format_version": FORMAT_VERSION, "sources": sources, "files": digests})
        name = f"{key}-{serial}"
        write_files(self.folder, {name + end: content for end, content in {**files, MANIFEST: manifest}.items()})
        self.names[key] = name


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
