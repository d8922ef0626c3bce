"""The table of agents. Each is imported only when it is asked for."""

from pkgutil import resolve_name
from typing import Any, NamedTuple

from agents.base import Options
from polar_env import Agent, InputError, Scenario
from polar_env.errors import choose
from polar_env.model.scenario import ScenarioLike
from polar_env.settings import FieldError


class Entry(NamedTuple):
    agent: str
    learner: str | None = None
    """What trains it, if it has weights."""


AGENTS = {
    "random": Entry("agents.baselines.closed_form:RandomAgent"),
    "mrt": Entry("agents.baselines.closed_form:Mrt"),
    "zf": Entry("agents.baselines.closed_form:Zf"),
    "rzf": Entry("agents.baselines.closed_form:Rzf"),
    "wmmse": Entry("agents.baselines.wmmse:Wmmse"),
    "sca": Entry("agents.baselines.sca:Sca"),
    "multistart": Entry("agents.baselines.multistart:Multistart"),
    "dnn": Entry("agents.paper.agent:DnnAgent", "agents.paper.agent:DnnLearner"),
    "gnn": Entry("agents.paper.agent:GnnAgent", "agents.paper.agent:GnnLearner"),
    "unrolled-gnn": Entry("agents.unrolled.agent:UnrolledGnn", "agents.unrolled.learner:UnrolledLearner"),
    "ppo": Entry("agents.rl.agent:PpoAgent", "agents.rl.on_policy:PpoLearner"),
    "sac": Entry("agents.rl.agent:SacAgent", "agents.rl.off_policy:SacLearner"),
    "td3": Entry("agents.rl.agent:Td3Agent", "agents.rl.off_policy:Td3Learner"),
}


def make(name: str, scenario: ScenarioLike = "paper", **options: Any) -> Agent:
    """Build an agent for a scenario.

    Every agent takes `seed` and `device`, and those with weights take `checkpoint`. docs/agents.md lists the rest.
    """
    settings = options_of(name, **options)
    return resolve_name(choose("agent", name, AGENTS).agent)(Scenario.load(scenario), settings)


def options_of(name: str, **options: Any) -> Options:
    """An agent's options, validated. None leaves an option at its default."""
    given = {key: value for key, value in options.items() if value is not None}
    try:
        return resolve_name(choose("agent", name, AGENTS).agent).options_class(**given)
    except FieldError as error:
        raise InputError(f"{name}: {error}") from None


def learner_of(name: str) -> Any:
    """The `Learner` class of an agent with weights."""
    learner = choose("agent", name, AGENTS).learner
    if learner is None:
        trainable = ", ".join(key for key, entry in AGENTS.items() if entry.learner)
        raise InputError(f"{name} has no weights to train; these do: {trainable}")
    return resolve_name(learner)
