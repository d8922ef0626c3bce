"""The agents of a sweep as workers are to run them."""

import sys
from collections.abc import Callable, Container
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from agents.experiments.flags import field_value
from agents.experiments.policies import PolicyNotFound
from agents.experiments.specs import Spec
from agents.experiments.sweep.disks import InputFile
from agents.experiments.sweep.process import ProcessEnded, ProcessStalled, in_new_process
from agents.experiments.sweep.settings import Sweep
from agents.experiments.sweep.stalls import naming_a_stall
from agents.experiments.sweep.surroundings import Surroundings
from agents.registry import AGENTS, options_of, recipe_class_of
from agents.train_by_name import recipe_of
from agents.training.checkpoint import load, locate, serves_every_scenario
from agents.training.recipes import NetworkRecipe, Recipe
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario, load_plugin
from polar_env.model.scenario import scenario_fields


@dataclass(frozen=True)
class Entrant:
    """One agent."""

    spec: Spec
    """Without the options that are the sweep's business."""
    overrides: dict[str, Any]
    """Its own scenario fields."""
    surroundings: Surroundings | None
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


def entrants_of(sweep: Sweep, specs: list[Spec]) -> list[Entrant]:
    """Each agent's part in the sweep. A user's file is imported, in another process, to see whether it is a network."""
    imported = cache(partial(_import_apart, sweep))
    return [_entrant(sweep, spec, imported) for spec in specs]


def _entrant(sweep: Sweep, spec: Spec, imported: Callable[[str], _Imported]) -> Entrant:
    if spec.is_designs:
        raise InputError(f"{spec.target} holds designs for one scenario; score it with evaluate")
    spec, overrides = _take(spec, scenario_fields())
    if clash := overrides.keys() & sweep.vary.keys():
        raise InputError(f"{spec.label} sets {clash.pop()}, which the sweep varies")
    home, name, surroundings = Path.cwd(), spec.target, None
    if spec.is_policy:
        has_weights, uses_torch = imported(spec.target)
        name = spec.target.rpartition(":")[2]
        if spec.is_file:
            path = Path(spec.source).expanduser().resolve()
            home, spec = path.parent, spec._replace(target=f"{path}:{name}")
        surroundings = Surroundings.here(home, sweep.plugin, sweep.include)
    else:
        has_weights = uses_torch = AGENTS[name].learner is not None
        surroundings = Surroundings.here(home, sweep.plugin, sweep.include) if sweep.plugin else None
    entrant = Entrant(spec, {key: field_value(text) for key, text in overrides.items()}, surroundings, uses_torch)
    if has_weights and "checkpoint" in spec.options:
        spec, given = _take(spec, {"checkpoint"})
        path = locate(name, scenario := Scenario.load(sweep.scenario), given["checkpoint"])
        entrant = replace(entrant, spec=spec, checkpoint=load(name, scenario, path), weights=InputFile.at(path))
    elif has_weights and (spec.is_policy or not serves_every_scenario(name)):
        entrant = _in_training(sweep, entrant)
    if not spec.is_policy:
        options_of(name, **entrant.spec.options)
    return entrant


def _in_training(sweep: Sweep, entrant: Entrant) -> Entrant:
    recipe_class = NetworkRecipe if entrant.spec.is_policy else recipe_class_of(entrant.spec.target)
    spec, own = _take(entrant.spec, recipe_class.model_fields)
    if sweep.channels and not sweep.train_channels:
        raise InputError(
            f"{spec.label} would be trained on the scenario's model, or on the draws that it is evaluated on; "
            "give a file of other draws with --train-channels, or give it weights with checkpoint=DIR"
        )
    shared = {name: value for name, value in sweep.recipe.items() if name in recipe_class.model_fields.keys() - own}
    follows = frozenset(shared) | (set() if "seed" in own else {"train_seeds"})
    seeds = [Recipe().replace(seed=own.pop("seed")).seed] if "seed" in own else sweep.train_seeds or [0]
    return replace(entrant, spec=spec, train_seeds=tuple(dict.fromkeys(seeds)), recipe=shared | own, follows=follows)


def _take(spec: Spec, names: Container[str]) -> tuple[Spec, dict[str, str]]:
    """The spec without these options, and the options."""
    taken = {key: value for key, value in spec.options.items() if key in names}
    return spec._replace(options={key: value for key, value in spec.options.items() if key not in taken}), taken


def _import_apart(sweep: Sweep, target: str) -> _Imported:
    with naming_a_stall(f"importing {target}"):
        try:
            return in_new_process(partial(_import, sweep.plugin, Spec(target, {}, target)), timeout_s=sweep.timeout)
        except (ProcessEnded, ProcessStalled):
            return _Imported()  # Its jobs fail likewise, and are named.


def _import(plugins: list[Path], spec: Spec, ask: object) -> _Imported:
    sys.dont_write_bytecode = True
    for path in plugins:
        load_plugin(path)
    try:
        return _Imported(spec.is_network(), "torch" in sys.modules)
    except PolicyNotFound:
        raise
    except (Exception, SystemExit):
        return _Imported()  # Its jobs report the error, if it arises on the workers too.
