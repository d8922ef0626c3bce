"""The table of agents. Each is imported only when it is asked for."""

import sys
from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple, TypeAlias

from agents.base import Options
from agents.training.recipes import Recipe
from polar_env import Agent, InputError, Scenario
from polar_env.errors import choose
from polar_env.model.scenario import ScenarioLike
from polar_env.settings import FieldError

AgentLike: TypeAlias = str | type
"""A built-in agent's name, or the class of a user's torch network."""


class Entry(NamedTuple):
    """Where an agent's classes are."""

    agent: str
    learner: str | None = None
    """What trains it, if it has weights."""
    recipe: str = "agents.training.recipes:Recipe"
    """The settings of its training, whose fields become flags. Its module imports no torch."""


AGENTS = {
    "random": Entry("agents.baselines.closed_form:RandomAgent"),
    "mrt": Entry("agents.baselines.closed_form:Mrt"),
    "zf": Entry("agents.baselines.closed_form:Zf"),
    "rzf": Entry("agents.baselines.closed_form:Rzf"),
    "wmmse": Entry("agents.baselines.wmmse:Wmmse"),
    "sca": Entry("agents.baselines.sca:Sca"),
    "sdr": Entry("agents.baselines.sdr:Sdr"),
    "gradient-ascent": Entry("agents.baselines.gradient_ascent:GradientAscent"),
    "multistart": Entry("agents.baselines.multistart:Multistart"),
    "dnn": Entry("agents.paper.agent:DnnAgent", "agents.paper.agent:DnnLearner", "agents.paper.recipes:DnnRecipe"),
    "gnn": Entry("agents.paper.agent:GnnAgent", "agents.paper.agent:GnnLearner", "agents.paper.recipes:GnnRecipe"),
    "polar-gnn": Entry(
        "agents.polar_gnn.agent:PolarGnnAgent",
        "agents.polar_gnn.agent:PolarGnnLearner",
        "agents.training.recipes:PolarGnnRecipe",
    ),
    "unrolled-gnn": Entry(
        "agents.unrolled.agent:UnrolledGnn",
        "agents.unrolled.learner:UnrolledLearner",
        "agents.unrolled.recipe:UnrolledRecipe",
    ),
    "myopic": Entry("agents.planning.planner:Myopic"),
    "drift-plus-penalty": Entry("agents.planning.drift:DriftPlusPenalty"),
    "kalman": Entry("agents.planning.kalman:Kalman"),
    "price-gnn": Entry(
        "agents.planning.price_gnn:PriceGnn",
        "agents.planning.learner:PriceLearner",
        "agents.planning.recipe:PriceRecipe",
    ),
    "ppo": Entry("agents.rl.agent:PpoAgent", "agents.rl.on_policy:PpoLearner", "agents.rl.recipes:PpoRecipe"),
    "sac": Entry("agents.rl.agent:SacAgent", "agents.rl.off_policy:SacLearner", "agents.rl.recipes:OffPolicyRecipe"),
    "td3": Entry("agents.rl.agent:Td3Agent", "agents.rl.off_policy:Td3Learner", "agents.rl.recipes:OffPolicyRecipe"),
}
_USERS_NETWORK = Entry(
    "agents.training.users_network:UsersAgent",
    "agents.training.users_network:UsersLearner",
    "agents.training.recipes:UsersRecipe",
)


def is_network(candidate: object) -> bool:
    """Whether this is a user's network: the class of a torch module that is not itself a policy, with `act`."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(candidate, type) or not issubclass(candidate, torch.nn.Module):
        return False
    return not hasattr(candidate, "act")


def entry_of(agent: AgentLike) -> Entry:
    """The entry of a built-in agent, or the one that serves every user's network."""
    if isinstance(agent, str):
        return choose("agent", agent, AGENTS)
    if not is_network(agent):
        raise InputError(
            f"{getattr(agent, '__name__', type(agent).__name__ + ' object')} is neither an agent's name nor a network: "
            "give the class itself, a subclass of torch.nn.Module that has `forward` and no `act` method"
        )
    return _USERS_NETWORK


def name_of(agent: AgentLike) -> str:
    """The name by which messages and checkpoints know an agent."""
    entry_of(agent)
    return agent.strip().lower() if isinstance(agent, str) else agent.__name__


def make(name: AgentLike, scenario: ScenarioLike = "paper", **options: Any) -> Agent:
    """Build an agent for a scenario, from its name or from the class of a network that you have trained.

    Every agent takes `seed` and `device`, and those with weights take `checkpoint`. docs/agents.md lists the rest.

    >>> make("gnn", "dense", checkpoint="preset:indoor").checkpoint_notes
    ['trained on another scenario (indoor)']
    """
    agent_class = resolve_name(entry_of(name).agent)
    if isinstance(name, str):
        return agent_class(Scenario.load(scenario), options_of(name, **options))
    ours = {key: options.pop(key) for key in agent_class.options_class.model_fields if key in options}
    return agent_class(name, options, Scenario.load(scenario), options_of(name, **ours))


def options_of(name: AgentLike, **options: Any) -> Options:
    """An agent's options, validated. None leaves an option at its default.

    >>> options_of("rzf", seed="3").seed
    3
    """
    given = {key: value for key, value in options.items() if value is not None}
    try:
        return resolve_name(entry_of(name).agent).options_class(**given)
    except FieldError as error:
        raise InputError(f"{name_of(name)}: {error}") from None


def _trainable(name: AgentLike) -> tuple[str, str]:
    _, learner, recipe = entry_of(name)
    if learner is None:
        trainable = ", ".join(key for key, entry in AGENTS.items() if entry.learner)
        raise InputError(f"{name} has no weights to train; these do: {trainable}, and your own file.py:Net")
    return learner, recipe


def learner_of(name: AgentLike, **network_options: Any) -> Callable[..., Any]:
    """What makes the `Learner` of an agent with weights."""
    learner = resolve_name(_trainable(name)[0])
    return learner if isinstance(name, str) else partial(learner, name, network_options)


def recipe_class_of(name: AgentLike) -> type[Recipe]:
    """The class that holds the settings of an agent's training."""
    return resolve_name(_trainable(name)[1])


def recipe_classes() -> tuple[type[Recipe], ...]:
    """Every agent's recipe class, the shared one first."""
    return tuple(dict.fromkeys([Recipe, *(resolve_name(entry.recipe) for entry in AGENTS.values())]))
