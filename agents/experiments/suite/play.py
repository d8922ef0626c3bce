"""Playing the tasks: as a sweep's jobs for agents named in text, and in this process for Python objects."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from agents.experiments.specs import Spec, parse_specs
from agents.experiments.suite.method import Method, method_of
from agents.experiments.suite.tasks import SEED, TASKS
from agents.experiments.sweep.checks import refuse_idle_settings
from agents.experiments.sweep.jobs import Refusal, read_result
from agents.experiments.sweep.plan import Plan, make_plan
from agents.experiments.sweep.run import RunOptions
from agents.experiments.sweep.settings import Sweep
from agents.experiments.sweep.store import DESCRIPTION, OUTCOME, JobStore
from agents.registry import AGENTS, recipe_class_of
from agents.training.checkpoint import locate, serves_every_scenario
from polar_env import InputError, Scenario, evaluate
from polar_env.errors import describe
from polar_env.evaluation.agent import built
from polar_env.evaluation.outcome import Outcome
from polar_env.model.scenario import scenario_fields

TASK_FIELD = "{task}"
SEQUENTIAL_RECIPE = ("horizon", "discount")
"""The fields of a recipe that a one-step task has no use for."""


class Played(NamedTuple):
    """An agent's training runs on a task, and the method of each."""

    outcome: Outcome
    methods: list[Method]


Entry: TypeAlias = Played | Refusal | str
"""An agent on a task: its results, why it skips the task, or why it failed."""
Entries: TypeAlias = dict[str, dict[str, Entry]]
"""By agent and then by task."""


def play_objects(agents: Mapping[str, Any], tasks: Sequence[str]) -> Entries:
    """Each agent is a class or function that makes one from the scenario, or a list of them for its training runs."""
    runs = {name: list(given) if isinstance(given, list | tuple) else [given] for name, given in agents.items()}
    for name, makers in runs.items():
        if not makers or not all(isinstance(x, type) or (callable(x) and not hasattr(x, "act")) for x in makers):
            raise InputError(f"the tasks differ, so {name} must be a class or function that takes the scenario")
    return {name: {task: _played_here(name, makers, task) for task in tasks} for name, makers in runs.items()}


def _played_here(name: str, makers: list[Any], task: str) -> Entry:
    scenario = TASKS[task].scenario
    try:
        made = [built(maker, scenario) for maker in makers]
        results = evaluate({name: made}, scenario, TASKS[task].episodes, SEED)
    except InputError as error:
        return Refusal(describe(error))
    except Exception as error:
        return describe(error)
    return results.failures.get(name) or Played(results.outcomes[name], [method_of(agent, None) for agent in made])


def play_named(sweep: Sweep, tasks: Sequence[str], store: JobStore, options: RunOptions, resume: bool) -> Entries:
    """Play `sweep.agents`, with its settings of training, as one sweep of one point for each agent and task."""
    from agents.experiments.sweep.dispatch import run_jobs  # Dask is slow to import.

    specs, _ = parse_specs(sweep.agents, pool=True)
    for spec in specs:
        if spec.is_designs:
            raise InputError(f"{spec.target} holds designs for one scenario; score it with evaluate")
        for field in spec.options.keys() & scenario_fields().keys():
            raise InputError(f"the suite's tasks are frozen, so {spec.label} cannot set {field}; use sweep for that")
    by_label = {spec.label: [run for run in specs if run.label == spec.label] for spec in specs}
    planned = {label: _plans(sweep, runs, tasks) for label, runs in by_label.items()}
    plans = [plan for own in planned.values() for plan in own.values() if isinstance(plan, Plan)]
    refuse_idle_settings(sweep, [agent for plan in plans for agent in plan.agents], SEQUENTIAL_RECIPE)
    failures = run_jobs(plans, store, options.scheduler, options.workers, resume)
    return {
        label: {task: _entry(plan, store, failures) if isinstance(plan, Plan) else plan for task, plan in own.items()}
        for label, own in planned.items()
    }


def _plans(sweep: Sweep, runs: list[Spec], tasks: Sequence[str]) -> dict[str, Plan | Refusal]:
    """One agent's. What keeps it from every task is bad input, unless it is that no weights are shipped."""
    plans: dict[str, Plan | Refusal] = {}
    errors, imported = [], dict[str | None, Any]()
    for name in tasks:
        task, scenario = TASKS[name], TASKS[name].scenario
        try:
            agents = [_for_task(spec, name, scenario, sweep).text() for spec in runs]
        except InputError as error:
            plans[name] = Refusal(describe(error))
            continue
        recipe = {key: sweep.recipe[key] for key in sweep.recipe if scenario.sequential or key not in SEQUENTIAL_RECIPE}
        point = {"scenario": task.preset, "fields": task.fields, "episodes": task.episodes, "seed": SEED}
        try:
            plan = make_plan(sweep.replace(agents=agents, recipe=recipe, **point), [*dict(sweep), *recipe], imported)
        except InputError as error:
            errors.append(error)
            plans[name] = Refusal(describe(error))
            continue
        plan.jobs = {
            key: replace(job, name=f"{job.name} on {name}", may_refuse=True, describe=method_of)
            for key, job in plan.jobs.items()
        }
        plans[name] = plan
    if errors and not any(isinstance(plan, Plan) for plan in plans.values()):
        raise errors[0]
    return plans


def _for_task(spec: Spec, task: str, scenario: Scenario, sweep: Sweep) -> Spec:
    """With the task's name in its options and, unless it has weights or is to be trained, the shipped ones."""
    options = {key: value.replace(TASK_FIELD, task) for key, value in spec.options.items()}
    if not spec.is_policy and AGENTS[spec.target].learner and "checkpoint" not in options:
        trains = sweep.train_seeds or sweep.recipe or options.keys() & recipe_class_of(spec.target).model_fields
        if serves_every_scenario(spec.target) or not trains:
            options["checkpoint"] = str(locate(spec.target, scenario, None))
    return spec._replace(options=options)


def _entry(plan: Plan, store: JobStore, failures: Mapping[str, str]) -> Entry:
    """A mean over only the training runs that succeed would flatter the agent, so it needs them all."""
    for key, job in plan.jobs.items():
        if (reason := failures.get(key)) is not None:
            return reason if isinstance(reason, Refusal) else reason.removeprefix(f"{job.name}: ")
    (jobs,) = plan.cells[0].agents.values()
    outcome = Outcome.pooled({run: read_result(store.path(job.key, OUTCOME))[0] for run, job in jobs.runs.items()})
    methods = [Method(*json.loads(store.path(job.key, DESCRIPTION).read_bytes())) for job in jobs.runs.values()]
    return Played(outcome, methods)
