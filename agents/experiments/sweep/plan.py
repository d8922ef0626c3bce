"""Turning a sweep into jobs. Bad settings are refused here, before any work starts."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from agents.experiments.specs import Spec, parse_specs
from agents.experiments.sweep.jobs import WEIGHTS, Job
from agents.experiments.sweep.settings import Sweep
from agents.experiments.sweep.sources import bundle, digest, own_code
from agents.registry import AGENTS, options_of
from agents.train_by_name import recipe_of
from agents.training.checkpoint import locate, serves_every_scenario
from polar_env import InputError, Scenario
from polar_env.evaluation.run import episode_count
from polar_env.storage import fingerprint


class Cell(NamedTuple):
    """One point of the grid."""

    values: dict[str, Any]
    """The varied fields."""
    evaluations: dict[str, list[Job]]
    """By agent's label: a job for each training seed, or just one."""


@dataclass
class Plan:
    sweep: Sweep
    reference: str | None
    cells: list[Cell] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)


class _Entrant(NamedTuple):
    """An agent as workers are to run it."""

    spec: Spec
    overrides: dict[str, str]
    files: dict[str, bytes]
    identity: str
    recipe: dict[str, Any] | None = None
    """How to train it at each point, if it needs that."""


def make_plan(sweep: Sweep) -> Plan:
    points, (specs, reference) = sweep.points(), parse_specs(sweep.agents, sweep.reference)
    entrants = [_entrant(sweep, spec, points[0]) for spec in specs]
    plan, files = Plan(sweep, reference), {}

    def add(name: str, entrant: _Entrant, scenario: Scenario, draws: str | None, seed: int, **fields: Any) -> Job:
        spec = entrant.spec
        agent = [spec.target, spec.options, entrant.identity]
        key = fingerprint([own_code(), sweep.device, agent, scenario.model_dump(), draws, seed, fields])
        return plan.jobs.setdefault(key, Job(key, name, spec, scenario, seed, files=entrant.files, **fields))

    for point in points:
        cell = Cell({name: getattr(point, name) for name in sweep.vary}, {})
        plan.cells.append(cell)
        for entrant in entrants:
            scenario = point.replace(**entrant.overrides)
            if scenario.channel_shape not in files:
                files[scenario.channel_shape] = _draws(sweep, scenario)
            episodes, draws, training_draws = files[scenario.channel_shape]
            name = " ".join([entrant.spec.label, *(f"{key}={value}" for key, value in cell.values.items())])
            trainings = [
                add(f"training {name} with seed {seed}", entrant, scenario, training_draws, seed, recipe=entrant.recipe)
                for seed in dict.fromkeys(sweep.train_seeds if entrant.recipe else [])
            ]
            needs: list[str | None] = [job.key for job in trainings] if trainings else [None]
            cell.evaluations[entrant.spec.label] = [
                add(name, entrant, scenario, draws, sweep.seed, episodes=episodes, after=key) for key in needs
            ]
    return plan


def _draws(sweep: Sweep, scenario: Scenario) -> tuple[int, str | None, str | None]:
    """The number of episodes, and the hashes of the files of evaluation and training draws."""
    files = [sweep.channel_source(training).open_channels(scenario) for training in (False, True)]
    evaluation, training = (None if file is None else file.fingerprint() for file in files)
    if evaluation and evaluation == training:
        raise InputError("--train-channels holds the same draws as --channels")
    return episode_count(sweep.episodes, files[0]), evaluation, training


def _take(spec: Spec, names: Container[str]) -> tuple[Spec, dict[str, str]]:
    """The spec without these options, and the options."""
    taken = {key: value for key, value in spec.options.items() if key in names}
    return spec._replace(options={key: value for key, value in spec.options.items() if key not in taken}), taken


def _entrant(sweep: Sweep, spec: Spec, scenario: Scenario) -> _Entrant:
    spec, overrides = _take(spec, Scenario.model_fields)
    if clash := overrides.keys() & sweep.vary.keys():
        raise InputError(f"{spec.label} sets {clash.pop()}, which the sweep varies")
    if spec.is_policy:
        spec, files, code = bundle(spec, sweep.include)
        return _Entrant(spec, overrides, files, code)
    name, checkpoint, has_weights = spec.target, spec.options.get("checkpoint"), AGENTS[spec.target].learner
    recipe, files = None, {}
    if has_weights and (checkpoint or serves_every_scenario(name)):
        files = {WEIGHTS: locate(name, scenario, checkpoint).read_bytes()}
    elif has_weights:
        if sweep.channels and not sweep.train_channels:
            raise InputError(
                f"{spec.label} must not be trained on the draws that it is evaluated on; "
                f"give another file with --train-channels, or weights as {name},checkpoint=DIR"
            )
        spec, own = _take(spec, recipe_of(name).model_dump().keys() - {"seed"})
        recipe = recipe_of(name, **sweep.recipe | own).model_dump()
    options_of(name, **spec.options)
    if has_weights:
        spec = spec._replace(options=spec.options | {"checkpoint": WEIGHTS})
    return _Entrant(spec, overrides, files, digest(files.values()), recipe)
