"""The work that a worker does: one training or one evaluation, whose files it returns as bytes."""

import io
import tempfile
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from agents.base import Options
from agents.experiments.options import ChannelOptions, use_threads
from agents.experiments.specs import Spec
from agents.experiments.sweep.disks import Ask, Disk, InputFile, Mirror
from agents.experiments.sweep.process import ProcessEnded, in_new_process
from agents.experiments.sweep.store import CURVE, FORMAT_VERSION, OUTCOME, WEIGHTS, Finished
from agents.experiments.sweep.surroundings import Surroundings
from agents.experiments.sweep.watcher import Watcher
from agents.train_by_name import train
from agents.training.trainer import CURVE_FILE
from polar_env import ChannelFile, InputError, Scenario, evaluate, load_plugin
from polar_env.closed_forms.bounds import Bounds
from polar_env.errors import check_version
from polar_env.evaluation.outcome import Outcome

_ONE_AT_A_TIME = threading.Lock()
"""A job owns its process's torch seed and thread count."""


class Draws(NamedTuple):
    """A channel file."""

    file: InputFile
    reading: ChannelOptions
    """How to read it. The worker adds its own path."""
    fingerprint: str
    """A hash of the draws, whichever way they were saved."""


class Evaluation(NamedTuple):
    """The arguments of `evaluate`."""

    episodes: int
    seed: int
    priced_bound: bool
    allow_trained_draws: bool


@dataclass(frozen=True)
class Job:
    """A training, if it has a recipe, or else an evaluation."""

    key: str
    """A hash of the settings that the result depends on."""
    name: str
    spec: Spec
    scenario: dict[str, Any]
    """Its fields, since a plugin's scenario can be built only once the plugin is loaded."""
    device: str
    surroundings: Surroundings | None = None
    """Set if a user's code runs, which then gets a process of its own and is watched."""
    timeout_s: float | None = None
    draws: Draws | None = None
    recipe: dict[str, Any] | None = None
    evaluation: Evaluation | None = None
    weights: InputFile | None = None
    after: str | None = None
    """The key of the training whose weights it needs."""

    @property
    def results(self) -> tuple[str, ...]:
        """The suffixes of its files."""
        return (OUTCOME,) if self.evaluation else (WEIGHTS, CURVE)


class Remote(NamedTuple):
    """How a worker on another machine reaches the driver's files."""

    ask: Ask
    downloads: Path


def perform(job: Job, weights: bytes | None, remote: Remote | None, uses_torch: bool) -> Finished:
    """Do a job. One whose process ends is tried once more, since the system may have killed it.

    Args:
        weights: those of the training that it follows, unless they are the file `job.weights`.
        uses_torch: whether the processes of this sweep's jobs should begin with torch imported.
    """
    ask, downloads = remote or (None, None)

    def attempt() -> Finished:
        with _ONE_AT_A_TIME, tempfile.TemporaryDirectory() as scratch:
            work = partial(_work, job, weights, Path(scratch).resolve(), downloads)
            if job.surroundings is None:
                return work(ask)
            return in_new_process(work, ask, uses_torch, job.timeout_s)

    try:
        return attempt()
    except ProcessEnded:
        return attempt()


def _work(job: Job, weights: bytes | None, scratch: Path, downloads: Path | None, ask: Any) -> Finished:
    use_threads(1)
    disk = Disk() if downloads is None else Mirror(ask, scratch / "disk", downloads)
    (folder := scratch / "job").mkdir()
    spec, channel_path, watcher = job.spec, job.draws and disk.fetch(job.draws.file), None
    checkpoint = job.weights and disk.fetch(job.weights)
    if weights is not None:
        (checkpoint := folder / f"trained{WEIGHTS}").write_bytes(weights)
    if checkpoint:
        spec = spec._replace(options=spec.options | {"checkpoint": str(checkpoint)})
    if job.surroundings:
        from agents.experiments.sweep.hooks import install  # It imports h5py, which other jobs can do without.

        watcher = Watcher(disk, job.surroundings)
        watcher.own += [str(path) for path in (folder, channel_path, checkpoint) if path]
        watcher.enter()
        install(watcher)
        for plugin in job.surroundings.plugins:
            load_plugin(disk.place(plugin))
        spec = spec._replace(target=disk.place(spec.target)) if spec.is_file else spec
    scenario = Scenario(**job.scenario)
    pool = job.draws.reading.replace(channels=channel_path).open_channels(scenario) if job.draws else None
    if job.evaluation:
        files = _evaluate(spec, scenario, pool, job.device, job.evaluation)
    else:
        files = _train(spec, scenario, pool, job.device, job.recipe or {}, folder / "run")
    return Finished(files, watcher.sources() if watcher else {})


def _train(
    spec: Spec, scenario: Scenario, pool: ChannelFile | None, device: str, recipe: dict[str, Any], out: Path
) -> dict[str, bytes]:
    agent, device = spec.load_target() if spec.is_policy else spec.target, spec.options.get("device", device)
    options = {name: text for name, text in spec.options.items() if spec.is_policy and name not in Options.model_fields}
    weights = train(agent, scenario, out, channels=pool, device=device, network_options=options, **recipe)
    return {CURVE: (out / CURVE_FILE).read_bytes(), WEIGHTS: weights.read_bytes()}


def _evaluate(
    spec: Spec, scenario: Scenario, pool: ChannelFile | None, device: str, task: Evaluation
) -> dict[str, bytes]:
    results = evaluate({spec.label: spec.build(scenario, task.seed, device)}, scenario, channels=pool, **task._asdict())
    if results.failures:
        raise InputError(results.failures[spec.label])
    buffer, bounds = io.BytesIO(), {name: getattr(results, name) for name in Bounds._fields}
    np.savez(buffer, format_version=FORMAT_VERSION, **results.outcomes[spec.label].arrays(), **bounds)
    return {OUTCOME: buffer.getvalue()}


def read_result(path: Path) -> tuple[Outcome, Bounds]:
    """A saved evaluation's outcome and bounds."""
    with np.load(path, allow_pickle=False) as saved:
        check_version(path, int(saved["format_version"]), FORMAT_VERSION)
        return Outcome.from_arrays(saved), Bounds(*(saved[name] for name in Bounds._fields))
