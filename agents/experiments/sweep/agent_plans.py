"""The agents of a sweep as workers are to run them."""

import inspect
import sys
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from agents.base import Options
from agents.experiments.child_process import ChildProcess, ProcessEnded, ProcessStalled
from agents.experiments.flags import field_value
from agents.experiments.policies import PolicyNotFound
from agents.experiments.specs import Spec
from agents.experiments.sweep.input_files import InputFile
from agents.experiments.sweep.settings import Sweep
from agents.experiments.sweep.user_code import Imports, UserCode
from agents.registry import AGENTS, is_network, options_of, recipe_class_of
from agents.train_by_name import recipe_of
from agents.training.checkpoint import load, locate, serves_every_scenario
from agents.training.recipes import Recipe, UsersRecipe
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario, load_plugin
from polar_env.errors import unknown
from polar_env.evaluation.watch import naming_stalls
from polar_env.model.scenario import scenario_fields

_ANY_KEYWORD = "**"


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
            recipe = UsersRecipe(**UsersRecipe.defaults(scenario) | self.recipe)
            recipe.check(scenario)
            return recipe
        return recipe_of(self.spec.target, scenario, **self.recipe)


class _Imported(NamedTuple):
    is_network: bool = False
    uses_torch: bool = False
    imports: Imports = Imports()
    keywords: tuple[str, ...] = (_ANY_KEYWORD,)
    """Those that the class or function takes after the scenario."""


def agent_plans(sweep: Sweep, specs: list[Spec], memo: dict[str | None, _Imported]) -> list[list[AgentPlan]]:
    """Each agent's part at each point. A user's file is imported, in another process, to see what it is and uses."""
    for spec in (spec for spec in specs if spec.is_designs):
        raise InputError(f"{spec.target} holds designs for one scenario; score it with evaluate")
    found = cache(partial(UserCode.find, plugins=sweep.plugin, include=sweep.include))

    def imported(target: str | None) -> _Imported:
        if target not in memo:
            memo[target] = _import_apart(sweep, target)
        return memo[target]

    @cache
    def plan(index: int, *options: tuple[str, str]) -> AgentPlan:
        return _agent_plan(sweep, specs[index]._replace(options=specs[index].options | dict(options)), imported, found)

    varied = sweep.varied_options
    taken = [{name for name in varied if _takes(spec, name, imported)} for spec in specs]
    for name in (name for name in varied if not any(name in own for own in taken)):
        if any(name in spec.options for spec in specs):
            raise InputError(f"varying {name} has no effect, since every agent that has it sets its own")
        known = [*scenario_fields(), *(option for spec in specs for option in _option_names(spec, imported))]
        raise InputError(unknown("field, or option of these agents,", name, known))
    return [
        [plan(index, *((name, option_text(values[name])) for name in sorted(own))) for values in sweep.grid()]
        for index, own in enumerate(taken)
    ]


def option_text(value: Any) -> str:
    """A varied value as it would follow an agent's name."""
    return ":".join(map(str, value)) if isinstance(value, list) else str(value)


def _takes(spec: Spec, name: str, imported: Callable[[str | None], _Imported]) -> bool:
    """Whether an agent follows a varied option: it has it, and does not set its own."""
    return name not in spec.options and bool({name, _ANY_KEYWORD} & {*_option_names(spec, imported)})


def _option_names(spec: Spec, imported: Callable[[str | None], _Imported]) -> list[str]:
    """An agent's own options, and the fields of its recipe if the sweep trains it."""
    if spec.is_policy:
        own, recipe = imported(spec.target).keywords, UsersRecipe if imported(spec.target).is_network else None
        own += ("checkpoint",) if recipe else ()
    else:
        entry = AGENTS[spec.target]
        own = tuple(resolve_name(entry.agent).options_class.model_fields)
        recipe = resolve_name(entry.recipe) if entry.learner and not serves_every_scenario(spec.target) else None
    names = [*own, *(recipe.model_fields if recipe and "checkpoint" not in spec.options else ())]
    return [name for name in names if name not in Options.model_fields]  # Most agents have no use for those.


def _agent_plan(
    sweep: Sweep, spec: Spec, imported: Callable[[str | None], _Imported], found: Callable[[Imports], UserCode]
) -> AgentPlan:
    spec, overrides = _take(spec, scenario_fields())
    if clash := overrides.keys() & sweep.vary.keys():
        raise InputError(f"{spec.label} sets {clash.pop()}, which the sweep varies")
    name = spec.target.rpartition(":")[2]
    if spec.is_policy:
        (has_weights, uses_torch, imports, _), home = imported(spec.target), Path.cwd()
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
    recipe_class = UsersRecipe if agent.spec.is_policy else recipe_class_of(agent.spec.target)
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
    found, keywords = None, _Imported().keywords
    try:
        if target is not None:
            found = Spec(target, {}, target).load_target()
            _, *rest = inspect.signature(found).parameters.values()
            keywords = tuple(_ANY_KEYWORD if each.kind is each.VAR_KEYWORD else each.name for each in rest)
    except PolicyNotFound:
        raise
    except (Exception, SystemExit):
        pass  # Its jobs report the error, if it arises on the workers too.
    return _Imported(is_network(found), "torch" in sys.modules, Imports.so_far(), keywords)
