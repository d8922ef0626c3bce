"""The work that a worker does. A job carries all that it needs, and returns its files as bytes."""

import contextlib
import io
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from agents.experiments.options import ChannelOptions, use_threads
from agents.experiments.specs import Spec
from agents.experiments.sweep.sources import own_code
from agents.train_by_name import train
from agents.training.trainer import CURVE_FILE
from polar_env import InputError, Scenario, evaluate
from polar_env.closed_forms.bounds import Bounds
from polar_env.errors import check_version, describe
from polar_env.evaluation.results import METRICS, Outcome

FORMAT_VERSION = 1
WEIGHTS = "polar-swipt-weights.safetensors"
_ONE_AT_A_TIME = threading.Lock()
"""A job owns its process's folder, imports and torch seed."""


@dataclass
class Job:
    """Training, if it has a recipe, or else an evaluation."""

    key: str
    """A hash of everything that the result depends on."""
    name: str
    spec: Spec
    scenario: Scenario
    seed: int
    episodes: int = 0
    recipe: dict[str, Any] | None = None
    files: dict[str, bytes] = field(default_factory=dict)
    after: str | None = None
    """The key of the training whose weights it needs."""

    @property
    def result_file(self) -> str:
        """The file whose presence means that the job is done."""
        return f"{self.key}.npz" if self.recipe is None else f"{self.key}.safetensors"


def perform(job: Job, channels: ChannelOptions, device: str, code: str) -> dict[str, bytes] | str:
    """The job's files by name, or why it failed."""
    try:
        if code != own_code():
            raise InputError("the worker has another version of polar-swipt than the driver")
        with _ONE_AT_A_TIME, _workspace(job.files):
            use_threads(1)
            return (_evaluate if job.recipe is None else _train)(job, channels, device)
    except (Exception, SystemExit) as error:
        return describe(error)


@contextlib.contextmanager
def _workspace(files: dict[str, bytes]) -> Iterator[None]:
    """A fresh current folder holding `files`, whose modules are forgotten afterwards."""
    search_path, modules = list(sys.path), set(sys.modules)
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        folder = Path.cwd()
        for relative, content in files.items():
            (folder / relative).parent.mkdir(parents=True, exist_ok=True)
            (folder / relative).write_bytes(content)
        sys.path.insert(0, str(folder))
        try:
            yield
        finally:
            sys.path[:] = search_path
            for module in set(sys.modules) - modules:
                if str(getattr(sys.modules[module], "__dict__", {}).get("__file__")).startswith(str(folder)):
                    del sys.modules[module]


def _train(job: Job, channels: ChannelOptions, device: str) -> dict[str, bytes]:
    recipe = {**(job.recipe or {}), "seed": job.seed}
    weights = train(
        job.spec.target,
        job.scenario,
        "run",
        channels=channels.open_channels(job.scenario),
        device=device,
        **recipe,
    )
    return {
        f"{job.key}.csv": weights.with_name(CURVE_FILE).read_bytes(),
        job.result_file: weights.read_bytes(),
    }


def _evaluate(job: Job, channels: ChannelOptions, device: str) -> dict[str, bytes]:
    agent, pool = job.spec.build(job.scenario, job.seed, device), channels.open_channels(job.scenario)
    results = evaluate({"agent": agent}, job.scenario, job.episodes, job.seed, channels=pool)
    if results.failures:
        raise InputError(results.failures["agent"])
    outcome, buffer = results.outcomes["agent"], io.BytesIO()
    arrays: dict[str, Any] = outcome.metrics | {"timing": outcome.timing, "solver_failures": outcome.solver_failures}
    arrays |= {"upper_bound": results.upper_bound, "proven_infeasible": results.proven_infeasible}
    np.savez(buffer, format_version=FORMAT_VERSION, **arrays)
    return {job.result_file: buffer.getvalue()}


def read_result(path: Path) -> tuple[Outcome, Bounds]:
    """A saved evaluation's outcome and bounds."""
    with np.load(path, allow_pickle=False) as saved:
        check_version(path, int(saved["format_version"]), FORMAT_VERSION)
        outcome = Outcome({name: saved[name] for name in METRICS}, saved["timing"], int(saved["solver_failures"]))
        return outcome, Bounds(*(saved[name] for name in Bounds._fields))
