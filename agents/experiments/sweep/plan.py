"""Turning a sweep into jobs. Bad settings are refused here, before any work starts."""

from collections.abc import Container
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from agents.experiments.specs import parse_specs
from agents.experiments.sweep import checks
from agents.experiments.sweep.agent_plans import AgentPlan, agent_plans, option_text
from agents.experiments.sweep.input_files import InputFile
from agents.experiments.sweep.jobs import ChannelInput, Evaluation, Job
from agents.experiments.sweep.own_code import libraries, own_code
from agents.experiments.sweep.settings import Sweep, axes_of
from polar_env import InputError, Scenario
from polar_env.data.seen import SeenDraws
from polar_env.evaluation.episodes import episode_count
from polar_env.model.effects import switched_off
from polar_env.settings import FieldError
from polar_env.storage import fingerprint


class AgentJobs(NamedTuple):
    """One agent at one point."""

    runs: dict[str, Job]
    """Its evaluations by the name of the training run: one for each training seed, or just one."""
    bounds: Job
    """The evaluation that computes the tightest bounds for its scenario."""
    notes: tuple[str, ...]
    """What a reader must know of its checkpoint."""


class Cell(NamedTuple):
    """One point of the grid."""

    values: dict[str, Any]
    """The varied fields."""
    agents: dict[str, AgentJobs]
    """By agent's label."""


@dataclass
class Plan:
    """A sweep's jobs by key, each after the one that it needs, and where their results belong."""

    sweep: Sweep
    reference: str | None
    scenario: Scenario
    """The first agent's, at the first point."""
    agents: list[AgentPlan]
    cells: list[Cell] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)
    channel_files: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The record of each reading of a channel file, by its description."""

    @property
    def uses_torch(self) -> bool:
        """Whether any job of a user's code does."""
        return any(agent.uses_torch for agent in self.agents if agent.code)


class _Data(NamedTuple):
    episodes: int
    evaluation: ChannelInput | None
    training: ChannelInput | None


def make_plan(sweep: Sweep, optional: Container[str] = (), imported: dict[str | None, Any] | None = None) -> Plan:
    """The jobs of a sweep. Settings named in `optional` are let pass even if they have no effect.

    Plans that are given one dict as `imported` import a user's file once between them.

    >>> len(make_plan(Sweep(agents=["rzf", "dnn"], train_seeds=[0, 1], vary={"num_users": [2, 3]})).jobs)
    10
    """
    specs, reference = parse_specs(sweep.agents, sweep.reference, pool=True)
    at_points = agent_plans(sweep, specs, {} if imported is None else imported)
    agents = list({id(agent): agent for own in at_points for agent in own}.values())
    points = [sweep.points(own[0].overrides) for own in at_points]
    checks.refuse_idle_fields(sweep, [own[0] for own in at_points], points)
    checks.refuse_idle_settings(sweep, agents, optional)
    convergence = sweep.convergence and any(agent.train_seeds for agent in agents)
    checks.refuse_unplottable(sweep.metric, sweep.x_metric, convergence, checks.measured(points))
    plan, data = Plan(sweep, reference, points[0][0], agents), dict[Any, _Data]()
    for index, values in enumerate(_values(sweep, points)):
        by_label, bounding = dict[str, AgentJobs](), dict[Scenario, Job]()
        # The priced bound is slow, so one job computes it for each scenario, and the reference's comes first.
        pairs = [(own[index], scenarios[index]) for own, scenarios in zip(at_points, points, strict=True)]
        for agent, scenario in sorted(pairs, key=lambda pair: pair[0].spec.label != reference):
            if (shape := (scenario.slots, scenario.channel_shape)) not in data:
                data[shape] = _data(plan, scenario, agents)
            priced = (sweep.priced_bound or reference is not None) and scenario not in bounding
            runs = _add_jobs(plan, agent, scenario, values, data[shape], priced)
            notes = tuple(agent.checkpoint.notes(scenario)) if agent.checkpoint else ()
            jobs = AgentJobs(runs, first := next(iter(runs.values())), notes)
            if priced or scenario in bounding:
                jobs = jobs._replace(bounds=bounding.setdefault(scenario, first))
            label = agent.spec.label
            by_label[label] = _pooled(label, by_label[label], jobs) if label in by_label else jobs
        plan.cells.append(Cell(values, {spec.label: by_label[spec.label] for spec in specs}))
    return plan


def _values(sweep: Sweep, points: list[list[Scenario]]) -> list[dict[str, Any]]:
    """The varied fields at each point, as the scenarios that use them hold them."""
    grid, typed = sweep.grid(), dict[tuple[str, str], Any]()
    typed |= {(name, repr(value)): option_text(value) for name in sweep.varied_options for value in sweep.vary[name]}
    for values, scenarios in zip(grid, zip(*points, strict=True), strict=True):
        for name, value in values.items():
            for scenario in scenarios:
                if (name, repr(value)) not in typed and name not in switched_off(scenario):
                    typed[name, repr(value)] = getattr(scenario, name)
    grid = [{name: typed.get((name, repr(value)), value) for name, value in values.items()} for values in grid]
    for axis in axes_of(sweep.vary, sweep.together):
        if len({repr([values[name] for name in axis]) for values in grid}) < len(sweep.vary[axis[0]]):
            given = " and ".join(str(sweep.vary[name]) for name in axis)
            raise FieldError(f"the values of {' and '.join(axis)} must differ; got {given}", axis[0])
    return grid


def _data(plan: Plan, scenario: Scenario, agents: list[AgentPlan]) -> _Data:
    sweep = plan.sweep
    sources = [sweep.channel_source(training) for training in (False, True)]
    evaluation, training = files = [source.open_channels(scenario) for source in sources]
    episodes = episode_count(sweep.episodes, evaluation, scenario)
    if evaluation and not sweep.allow_trained_draws:
        if training:
            checks.refuse_seen("--train-channels holds", SeenDraws.of(training.chunks()), evaluation, episodes)
        for agent in agents:
            if agent.checkpoint and (seen := agent.checkpoint.trained_on):
                checks.refuse_seen(f"{agent.spec.label} was trained on", seen, evaluation, episodes)
    plan.channel_files |= {str(file): file.record() for file in files if file}
    draws = [
        ChannelInput(InputFile.at(file.path), source.replace(channels=None), plan.channel_files[str(file)]["sha256"])
        if file
        else None
        for file, source in zip(files, sources, strict=True)
    ]
    return _Data(episodes, *draws)


def _add_jobs(
    plan: Plan, agent: AgentPlan, scenario: Scenario, values: dict[str, Any], data: _Data, priced: bool
) -> dict[str, Job]:
    """Add an agent's jobs at one point, and return its evaluations."""
    sweep, spec, code = plan.sweep, agent.spec, agent.code
    name = " ".join([spec.label, *(f"{field}={value}" for field, value in values.items())])
    blank = Job("", name, spec, scenario.model_dump(), sweep.device, code, sweep.timeout)
    if "training_file" in spec.options and not spec.is_policy:
        blank = replace(blank, training_file=InputFile.at(Path(spec.options["training_file"]).expanduser()))
    place = code and [code.current_folder, code.plugins]  # Its files are checked by the store, which names a change.
    common = [own_code(), libraries(), sweep.device, spec.target, spec.options, blank.scenario, place]

    def add(identity: list[Any], draws: ChannelInput | None, **fields: Any) -> Job:
        files = draws and draws.fingerprint, blank.training_file and blank.training_file.digest
        key = fingerprint([common, identity, *files])
        return plan.jobs.setdefault(key, replace(blank, key=key, draws=draws, **fields))

    def evaluation(priced: bool, **fields: Any) -> Job:
        task = Evaluation(data.episodes, sweep.seed, priced, sweep.allow_trained_draws)
        identity = [task, fields.get("after"), agent.weights and agent.weights.digest]
        return add(identity, data.evaluation, evaluation=task, weights=agent.weights, **fields)

    runs: dict[str, Job] = {}
    for seed in agent.train_seeds:
        whole = agent.recipe_at(scenario).model_dump() | {"seed": seed}
        recipe, with_seed = agent.recipe | {"seed": seed}, f"{name} with seed {seed}"
        training = add([whole], data.training, name=f"training {with_seed}", recipe=recipe)
        runs[str(seed)] = evaluation(priced and not runs, name=with_seed, after=training.key)
    return runs or {"0": evaluation(priced)}


def _pooled(label: str, earlier: AgentJobs, more: AgentJobs) -> AgentJobs:
    """Agents with one label are training runs of one curve."""
    if next(iter(earlier.runs.values())).scenario != next(iter(more.runs.values())).scenario:
        raise InputError(f"the agents labelled {label!r} differ in scenario; give each a label of its own")
    runs = earlier.runs | more.runs
    if len(runs) < len(earlier.runs) + len(more.runs):
        runs = {str(index): job for index, job in enumerate([*earlier.runs.values(), *more.runs.values()])}
    return AgentJobs(runs, earlier.bounds, earlier.notes + more.notes)
