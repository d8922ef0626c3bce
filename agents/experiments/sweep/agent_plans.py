"""The agents of a sweep as workers are to run them."""

import sys
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from agents.experiments.child_process import ChildProcess, ProcessEnded, ProcessStalled
from agents.experiments.flags import field_value
from agents.experiments.policies import PolicyNotFound
from agents.experiments.specs import Spec
from agents.experiments.sweep.input_files import InputFile
from agents.experiments.sweep.settings import Sweep
from agents.experiments.sweep.user_code import Imports, UserCode
from agents.registry import AGENTS, options_of, recipe_class_of
from agents.train_by_name import recipe_of
from agents.training.checkpoint import load, locate, serves_every_scenario
from agents.training.recipes import NetworkRecipe, Recipe
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario, load_plugin
from polar_env.evaluation.watch import naming_stalls
from polar_env.model.scenario import scenario_fields


@dataclass(frozen=True)
class AgentPlan:
    """One agent."""

    spec: Spec
    """Without the options that are the sweep's business."""
    overrides: dict[str, Any]
    """Its own scenario fields."""
    code: UserCode | None
    """Set if a user's code runs in its jobs."""
    uses_torch: bool = False
    checkpoint: Checkpoint | None = None
    weights: InputFile | None = None
    """The checkpoint's file."""
    train_seeds: tuple[int, ...] = ()
    """Empty unless it is trained at each point."""
    recipe: dict[str, Any] = field(default_factory=dict)
    follows: frozenset[str] = frozenset()
    """The sweep's settings of training that apply to it: `train_seeds`, and fields of the recipe."""

    def recipe_at(self, scenario: Scenario) -> Recipe:
        """Its whole recipe, validated."""
        if self.spec.is_policy:
            recipe = NetworkRecipe(**NetworkRecipe.defaults(scenario) | self.recipe)
            recipe.check(scenario)
            return recipe
        return recipe_of(self.spec.target, scenario, **self.recipe)


class _Imported(NamedTuple):
    is_network: bool = False
    uses_torch: bool = False
    imports: Imports = Imports()


def agent_plans(sweep: Sweep, specs: list[Spec]) -> list[AgentPlan]:
    """Each agent's part in the sweep. A user's file is imported, in another process, to see what it is and uses."""
    imported = cache(partial(_import_apart, sweep))
    found = cache(partial(UserCode.find, plugins=sweep.plugin, include=sweep.include))
    return [_agent_plan(sweep, spec, imported, found) for spec in specs]


def _agent_plan(
    sweep: Sweep, spec: Spec, imported: Callable[[str | None], _Imported], found: Callable[[Imports], UserCode]
) -> AgentPlan:
    if spec.is_designs:
        raise InputError(f"{spec.target} holds designs for one scenario; score it with evaluate")
    spec, overrides = _take(spec, scenario_fields())
    if clash := overrides.keys() & sweep.vary.keys():
        raise InputError(f"{spec.label} sets {clash.pop()}, which the sweep varies")
    name = spec.target.rpartition(":")[2]
    if spec.is_policy:
        (has_weights, uses_torch, imports), home = imported(spec.target), Path.cwd()
        if spec.is_file:
            path = Path(spec.source).expanduser().resolve()
            home, spec = path.parent, spec._replace(target=f"{path.as_posix()}:{name}")
        code: UserCode | None = found(imports._replace(folders=(home, *imports.folders)))
    else:
        has_weights = uses_torch = AGENTS[name].learner is not None
        code = found(imported(None).imports) if sweep.plugin else None
    agent = AgentPlan(spec, {key: field_value(text) for key, text in overrides.items()}, code, uses_torch)
    if has_weights and "checkpoint" in spec.options:
        spec, given = _take(spec, {"checkpoint"})
        path = locate(name, scenario := Scenario.load(sweep.scenario), given["checkpoint"])
        agent = replace(agent, spec=spec, checkpoint=load(name, scenario, path), weights=InputFile.at(path))
    elif has_weights and (spec.is_policy or not serves_every_scenario(name)):
        agent = _in_training(sweep, agent)
    if not spec.is_policy:
        options_of(name, **agent.spec.options)
    return agent


def _in_training(sweep: Sweep, agent: AgentPlan) -> AgentPlan:
    recipe_class = NetworkRecipe if agent.spec.is_policy else recipe_class_of(agent.spec.target)
    spec, own = _take(agent.spec, recipe_class.model_fields)
    if sweep.channels and not sweep.train_channels:
        raise InputError(
            f"{spec.label} would be trained on the scenario's model, or on the draws that it is evaluated on; "
            "give a file of other draws with --train-channels, or give it weights with checkpoint=DIR"
        )
    shared = {name: value for name, value in sweep.recipe.items() if name in recipe_class.model_fields.keys() - own}
    follows = frozenset(shared) | (set() if "seed" in own else {"train_seeds"})
    seeds = [Recipe().replace(seed=own.pop("seed")).seed] if "seed" in own else sweep.train_seeds or [0]
    return replace(agent, spec=spec, train_seeds=tuple(dict.fromkeys(seeds)), recipe=shared | own, follows=follows)


def _take(spec: Spec, names: Container[str]) -> tuple[Spec, dict[str, str]]:
    """The spec without these options, and the options."""
    taken = {key: value for key, value in spec.options.items() if key in names}
    return spec._replace(options={key: value for key, value in spec.options.items() if key not in taken}), taken


def _import_apart(sweep: Sweep, target: str | None) -> _Imported:
    """Import the plugins, and a policy if there is one."""
    try:
        with (
            ChildProcess(_import, sweep.timeout, [__name__]) as process,
            naming_stalls({f"the import of {target or 'the plugins'}": process}),
        ):
            return process.call(sweep.plugin, target)
    except (ProcessEnded, ProcessStalled):
        return _Imported()  # Its jobs fail likewise, and are named.


def _import(plugins: list[Path], target: str | None) -> _Imported:
    sys.dont_write_bytecode = True
    for path in plugins:
        load_plugin(path)
    try:
        is_network = target is not None and Spec(target, {}, target).is_network()
    except PolicyNotFound:
        raise
    except (Exception, SystemExit):
        is_network = False  # Its jobs report the error, if it arises on the workers too.
    return _Imported(is_network, "torch" in sys.modules, Imports.so_far())
