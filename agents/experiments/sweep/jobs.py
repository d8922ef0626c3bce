"""The work that a worker does: one training or one evaluation, whose files it returns as bytes."""

import io
import json
import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from agents.base import Options
from agents.experiments.child_process import ChildProcess, ProcessEnded
from agents.experiments.console import safe_printing
from agents.experiments.options import ChannelOptions, use_threads
from agents.experiments.specs import Spec
from agents.experiments.sweep.input_files import InputFile, located, unchanged
from agents.experiments.sweep.store import CURVE, DESCRIPTION, FORMAT_VERSION, OUTCOME, WEIGHTS
from agents.experiments.sweep.user_code import UserCode
from agents.train_by_name import train
from agents.training.trainer import CURVE_FILE
from polar_env import ChannelFile, InputError, Scenario, evaluate
from polar_env.closed_forms.bounds import Bounds
from polar_env.errors import check_version, describe
from polar_env.evaluation.agent import built
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.watch import naming_stalls

Files: TypeAlias = dict[str, bytes]
"""What a job returns, by suffix."""

_ONE_AT_A_TIME = threading.Lock()
"""A job owns its process's torch seed and thread count."""


class Refusal(str):
    """Why an agent does not take a scenario: the `InputError` that making or training it raised."""

    __slots__ = ()


class ChannelInput(NamedTuple):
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
    code: UserCode | None = None
    """Set if a user's code runs, which then gets a process of its own."""
    timeout_s: float | None = None
    draws: ChannelInput | None = None
    recipe: dict[str, Any] | None = None
    evaluation: Evaluation | None = None
    weights: InputFile | None = None
    training_file: InputFile | None = None
    """That of a solver's estimator."""
    after: str | None = None
    """The key of the training whose weights it needs."""
    may_refuse: bool = False
    """Whether a `Refusal` is an answer, and not a failure."""
    describe: Callable[[Any, Path | None], Any] | None = None
    """From the agent and its weights to what is saved, as JSON, beside its outcome."""

    @property
    def inputs(self) -> list[tuple[InputFile, ...]]:
        """Its files, in groups that other jobs share."""
        single = [(file,) for file in (self.draws and self.draws.file, self.weights, self.training_file) if file]
        return [self.code.files, *single] if self.code else [*single]


class Supervision(NamedTuple):
    """How a worker runs the process of a job of a user's code."""

    uses_torch: bool
    """Whether such processes should begin with torch imported."""
    first_notice_s: float
    warn: Callable[[str], object]
    """Tells the user that it is still running."""
    check: Callable[[], object]
    """Raises if its result is no longer wanted."""


def perform(
    job: Job, weights: bytes | None, contents: Sequence[Sequence[bytes]] | None, supervision: Supervision
) -> Files | Refusal:
    """Do a job. One whose process ends is tried once more, since the system may have killed it.

    Args:
        weights: those of the training that it follows, unless they are the file `job.weights`.
        contents: on a cluster, those of `job.inputs`. Otherwise the files are read in place, and must not change.
    """
    try:
        return _attempt(job, weights, contents, supervision)
    except ProcessEnded:
        return _attempt(job, weights, contents, supervision)


def _attempt(
    job: Job, weights: bytes | None, contents: Sequence[Sequence[bytes]] | None, supervision: Supervision
) -> Files | Refusal:
    files = [file for group in job.inputs for file in group]
    with _ONE_AT_A_TIME, safe_printing(), tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        if contents is None:
            with unchanged(files):
                return _supervised(job, partial(_work, job, weights, scratch, None), supervision)
        for file, content in zip(files, (content for group in contents for content in group), strict=True):
            (copy := located(file.path, scratch / "copies")).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        return _supervised(job, partial(_work, job, weights, scratch, scratch / "copies"), supervision)


def _supervised(job: Job, work: Callable[[], Files | Refusal], supervision: Supervision) -> Files | Refusal:
    if job.code is None:
        return work()
    with (
        ChildProcess(work, job.timeout_s, [__name__, *["torch"] * supervision.uses_torch]) as process,
        naming_stalls({job.name: process}, supervision.first_notice_s, supervision.warn),
    ):
        return process.call(check=supervision.check)


def _work(job: Job, weights: bytes | None, scratch: Path, copies: Path | None) -> Files | Refusal:
    use_threads(1)
    spec, checkpoint = job.spec, job.weights and located(job.weights.path, copies)
    if weights is not None:
        (checkpoint := scratch / f"trained{WEIGHTS}").write_bytes(weights)
    if checkpoint:
        spec = spec._replace(options=spec.options | {"checkpoint": str(checkpoint)})
    if job.training_file:
        spec = spec._replace(options=spec.options | {"training_file": str(located(job.training_file.path, copies))})
    if spec.is_file:
        spec = spec._replace(target=str(located(spec.target, copies)))
    if job.code:
        job.code.enter(copies)
    scenario, pool = Scenario(**job.scenario), None
    if job.draws:
        pool = job.draws.reading.replace(channels=located(job.draws.file.path, copies)).open_channels(scenario)
    try:
        if job.evaluation:
            agent = spec.build(scenario, job.evaluation.seed, job.device)
            agent = built(agent, scenario) if job.may_refuse else agent
        else:
            files = _train(spec, scenario, pool, job.device, job.recipe or {}, scratch / "run")
    except InputError as error:
        if job.may_refuse:
            return Refusal(describe(error))
        raise
    if job.evaluation:
        files = {DESCRIPTION: json.dumps(job.describe(agent, checkpoint)).encode()} if job.describe else {}
        files |= _evaluate(spec.label, agent, scenario, pool, job.evaluation)
    if job.code:
        job.code.require_all_imports(copies)
    return files


def _train(
    spec: Spec, scenario: Scenario, pool: ChannelFile | None, device: str, recipe: dict[str, Any], out: Path
) -> Files:
    agent, device = spec.load_target() if spec.is_policy else spec.target, spec.options.get("device", device)
    options = {name: text for name, text in spec.options.items() if spec.is_policy and name not in Options.model_fields}
    weights = train(agent, scenario, out, channels=pool, device=device, network_options=options, **recipe)
    return {CURVE: (out / CURVE_FILE).read_bytes(), WEIGHTS: weights.read_bytes()}


def _evaluate(label: str, agent: Any, scenario: Scenario, pool: ChannelFile | None, task: Evaluation) -> Files:
    results = evaluate({label: agent}, scenario, channels=pool, **task._asdict())
    if results.failures:
        raise InputError(results.failures[label])
    buffer, bounds = io.BytesIO(), {name: getattr(results, name) for name in Bounds._fields}
    np.savez(buffer, format_version=FORMAT_VERSION, **results.outcomes[label].arrays(), **bounds)
    return {OUTCOME: buffer.getvalue()}


def read_result(path: Path) -> tuple[Outcome, Bounds]:
    """A saved evaluation's outcome and bounds."""
    with np.load(path, allow_pickle=False) as saved:
        check_version(path, int(saved["format_version"]), FORMAT_VERSION)
        return Outcome.from_arrays(saved), Bounds(*(saved[name] for name in Bounds._fields))
