"""A checkpoint's file: safetensors with JSON metadata, so loading one runs no code."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from agents.training.hints import train_command
from agents.training.users_code import code_hashes
from polar_env import InputError, Scenario
from polar_env.arrays import Array
from polar_env.data.seen import SeenDraws
from polar_env.errors import check_version, describe
from polar_env.model.effects import unused_fields

FORMAT_VERSION = 4
WEIGHTS_FILE = "weights.safetensors"
RESUME_FILE = "resume.safetensors"
_KEY = "polar-swipt"
_SEEN = "polar-swipt:trained-on"
_COMPLEX = ":complex"
"""Ends the name of a complex tensor, which is stored with a last axis for its two parts."""


@dataclass(frozen=True)
class Checkpoint:
    """Tensors, and everything needed to use them or to make them again."""

    agent: str
    scenario: Scenario
    recipe: dict[str, Any]
    details: dict[str, Any]
    """The input scaling, and how far training had come."""
    tensors: dict[str, Array]
    finished: bool = True
    """Whether the run that made these weights reached its last iteration."""
    trained_on: SeenDraws | None = None
    """The draws of files that these weights, or those that they began from, were trained or validated on."""

    def to_bytes(self) -> bytes:
        """The file's content."""
        tensors = dict(_as_stored(name, tensor) for name, tensor in self.tensors.items())
        if self.trained_on is not None:
            tensors[_SEEN] = self.trained_on.sketches
        record = {
            "format_version": FORMAT_VERSION,
            "agent": self.agent,
            "scenario": self.scenario.model_dump(),
            "recipe": self.recipe,
            "details": self.details,
            "finished": self.finished,
            "trained_on_files": [] if self.trained_on is None else self.trained_on.files,
            "sha256": _digest(tensors),
        }
        return safetensors.numpy.save(tensors, {_KEY: json.dumps(record)})

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read a file of any version up to this release's, and check it against its checksum."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                record = json.loads((file.metadata() or {})[_KEY])
                stored = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            check_version(path, record["format_version"], FORMAT_VERSION)
            if record["sha256"] != _digest(stored):
                raise InputError(f"the checkpoint {path} is damaged: its tensors do not match its checksum")
            # In version 1, only the state beside the weights shows that a run did not end.
            finished = record.get("finished", not (path.name == WEIGHTS_FILE and path.with_name(RESUME_FILE).exists()))
            seen = SeenDraws(stored.pop(_SEEN), record.get("trained_on_files", ())) if _SEEN in stored else None
            if seen is None and record["recipe"].get("channels"):
                seen = SeenDraws(files=[record["recipe"]["channels"]])
            tensors = dict(_from_stored(name, tensor) for name, tensor in stored.items())
            scenario = Scenario.stored(record["scenario"])
            return cls(record["agent"], scenario, record["recipe"], record["details"], tensors, finished, seen)
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged or is not a polar-swipt checkpoint ({describe(error)})") from None

    def fingerprint(self) -> str:
        """A hash of the tensors."""
        return _digest(self.tensors)

    def notes(self, scenario: Scenario, network: type | None = None) -> list[str]:
        """What a reader must know of these weights' results on `scenario`; nothing, if they were made for it.

        Args:
            network: the class that is to run them, if it is a user's.
        """
        notes = []
        if not self.finished:
            notes.append(
                f"unfinished training (weights of iteration {self.details['iteration']} of {self.recipe['iterations']})"
            )
        differs = scenario.differences(self.scenario).keys() - unused_fields(scenario).keys()
        # A network's spread, whose recipe has a share, holds one-step scenarios that observe the channel as its own.
        alike = scenario.observes_estimate == self.scenario.observes_estimate and not scenario.sequential
        if differs and not (self.recipe.get("spread") and (alike or "spread_share" not in self.recipe)):
            notes.append(f"trained on another scenario ({self.scenario})")
        if trained_with := self.recipe.get("code_hashes"):
            edited = [
                title for title, now in code_hashes(scenario, network).items() if trained_with.get(title, now) != now
            ]
            notes += [f"{title} has been edited since these weights were trained" for title in edited]
        if self.trained_on is not None and self.trained_on.files:
            notes.append("trained on a channel file whose draws it did not record")
        return notes

    def require(self, scenario: Scenario, *fields: str) -> None:
        """Refuse a scenario that differs in fields to which the weights are tied."""
        for field in fields:
            trained, wanted = getattr(self.scenario, field), getattr(scenario, field)
            if trained != wanted:
                raise InputError(
                    f"the {self.agent} checkpoint is for {field}={trained}, but the scenario has {wanted}; "
                    f"train new weights with: {train_command(self.agent, scenario)}"
                )


def _as_stored(name: str, tensor: Array) -> tuple[str, Array]:
    if np.iscomplexobj(tensor):
        return name + _COMPLEX, np.ascontiguousarray(np.stack([tensor.real, tensor.imag], -1))
    return name, np.asarray(tensor, order="C")


def _from_stored(name: str, tensor: Array) -> tuple[str, Array]:
    if name.endswith(_COMPLEX):
        return name.removesuffix(_COMPLEX), tensor.view(f"c{2 * tensor.itemsize}")[..., 0]
    return name, tensor


def _digest(tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}".encode() + tensors[name].tobytes())
    return digest.hexdigest()
