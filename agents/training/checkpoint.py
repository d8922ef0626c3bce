"""Checkpoints: safetensors with JSON metadata, so loading one runs no code."""

import hashlib
import json
import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from agents.base import Options
from polar_env import PRESETS, InputError, Scenario
from polar_env.arrays import Array
from polar_env.errors import check_version, describe, unknown

FORMAT_VERSION = 1
WEIGHTS_FILE = "weights.safetensors"
PRETRAINED = Path(__file__).parent.parent / "pretrained"
_KEY = "polar-swipt"


@dataclass(frozen=True)
class Checkpoint:
    """Tensors, and everything needed to use them or to make them again."""

    agent: str
    scenario: Scenario
    recipe: dict[str, Any]
    details: dict[str, Any]
    """The input scaling, and how far training had come."""
    tensors: dict[str, Array]

    def to_bytes(self) -> bytes:
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in self.tensors.items()}
        record = {
            "format_version": FORMAT_VERSION,
            "agent": self.agent,
            "scenario": self.scenario.model_dump(),
            "recipe": self.recipe,
            "details": self.details,
            "sha256": _digest(tensors),
        }
        return safetensors.numpy.save(tensors, {_KEY: json.dumps(record)})

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                record = json.loads((file.metadata() or {})[_KEY])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            check_version(path, record["format_version"], FORMAT_VERSION)
            if record["sha256"] != _digest(tensors):
                raise InputError(f"the checkpoint {path} is damaged: its tensors do not match its checksum")
            scenario = Scenario(**record["scenario"])
            return cls(record["agent"], scenario, record["recipe"], record["details"], tensors)
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is damaged or is not a polar-swipt checkpoint ({describe(error)})") from None

    def fingerprint(self) -> str:
        return _digest(self.tensors)

    def require(self, scenario: Scenario, *fields: str) -> None:
        """Refuse a scenario that differs in fields to which the weights are tied."""
        for field in fields:
            trained, wanted = getattr(self.scenario, field), getattr(scenario, field)
            if trained != wanted:
                raise InputError(
                    f"the {self.agent} checkpoint is for {field}={trained}, but the scenario has {wanted}; "
                    f"train new weights with: {train_command(self.agent, scenario)}"
                )


def _digest(tensors: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(f"{name}{tensors[name].shape}".encode() + tensors[name].tobytes())
    return digest.hexdigest()


class TrainedOptions(Options):
    """The options of an agent with weights."""

    checkpoint: str | Path | None = None
    """A weights file, a training run's folder, or the preset whose shipped weights to take."""


def train_command(agent: str, scenario: Scenario) -> str:
    """The command that trains `agent` for exactly this scenario."""
    preset, overrides = scenario.nearest_preset()
    words = ["polar-swipt", "train", "--agent", agent, "--scenario", preset]
    for field, value in overrides.items():
        words += [f"--{field.replace('_', '-')}", *map(str, value if isinstance(value, tuple) else [value])]
    return shlex.join(words)


def serves_every_scenario(agent: str) -> bool:
    return (PRETRAINED / f"{agent}.safetensors").exists()


def shipped(agent: str, scenario: Scenario) -> Path | None:
    """The weights shipped for every scenario, or else for exactly this one."""
    path = PRETRAINED / f"{agent if serves_every_scenario(agent) else f'{agent}.{scenario.preset}'}.safetensors"
    return path if path.exists() else None


def locate(agent: str, scenario: Scenario, checkpoint: str | os.PathLike[str] | None) -> Path:
    """The file that a `checkpoint=` option means."""
    if isinstance(checkpoint, str) and checkpoint.lower() in PRESETS:
        scenario, checkpoint = Scenario.load(checkpoint), None
    if checkpoint is None:
        if path := shipped(agent, scenario):
            return path
        raise InputError(
            f"no {agent} weights are shipped for the scenario ({scenario}); "
            f"make them with: {train_command(agent, scenario)}"
        )
    path = Path(checkpoint)
    path = path / WEIGHTS_FILE if path.is_dir() else path
    if not path.is_file():
        hint = "" if path.suffix else f"; {unknown('preset', str(checkpoint), PRESETS)}"
        raise InputError(f"there is no checkpoint at {path}{hint}")
    return path


def load(agent: str, scenario: Scenario, checkpoint: str | os.PathLike[str] | None) -> Checkpoint:
    """Find, read and check the weights for an agent."""
    path = locate(agent, scenario, checkpoint)
    found = Checkpoint.read(path)
    if found.agent != agent:
        raise InputError(f"{path} holds {found.agent} weights, not {agent} weights")
    if not all(np.isfinite(tensor).all() for tensor in found.tensors.values()):
        raise InputError(f"the checkpoint {path} is damaged: it holds numbers that are not finite")
    return found
