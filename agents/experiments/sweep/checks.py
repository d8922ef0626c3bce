"""What a sweep refuses before any work starts: settings with no effect, and draws that an agent was trained on."""

from collections.abc import Container, Iterable

from agents.experiments.flags import flag_of
from agents.experiments.options import changed_fields, refuse_unused
from agents.experiments.sweep.agent_plans import AgentPlan
from agents.experiments.sweep.settings import Sweep
from agents.registry import recipe_classes
from polar_env import ChannelFile, InputError, Scenario
from polar_env.data.seen import SeenDraws
from polar_env.errors import unknown
from polar_env.evaluation.metrics import metrics_of

VALIDATED = ("reward", "sum_rate", "feasible")
"""The metrics that a training curve holds."""


def refuse_idle_fields(sweep: Sweep, agents: list[AgentPlan], points: list[list[Scenario]]) -> None:
    """A scenario field must matter to some agent at some point. `points` has each agent's scenarios."""
    base, from_file = Scenario.load(sweep.scenario), sweep.channels is not None
    for name in (
        *changed_fields(base, sweep.fields),
        *(name for name in sweep.vary if name not in sweep.varied_options),
    ):
        following = [own for agent, own in zip(agents, points, strict=True) if name not in agent.overrides]
        if not following:
            raise InputError(f"{name} has no effect, since every agent sets its own")
        refuse_unused([name], (scenario for own in following for scenario in own), from_file)
    for agent, own in zip(agents, points, strict=True):
        refuse_unused(changed_fields(base, agent.overrides), own, from_file)


def refuse_idle_settings(sweep: Sweep, agents: list[AgentPlan], optional: Container[str]) -> None:
    """Refuse the sweep's own settings where they would do nothing, apart from those that are `optional`."""
    known = {name: None for recipe in recipe_classes() for name in recipe.model_fields if name != "seed"}
    for name in sweep.recipe.keys() - known:
        raise InputError(
            "a sweep's training seeds are its train_seeds" if name == "seed" else unknown("recipe field", name, known)
        )
    trains = any(agent.train_seeds for agent in agents)
    followed = {name for agent in agents for name in agent.follows}
    untrained = "no agent is trained: only one that needs weights and has no checkpoint is"
    unfollowed = "each agent that is trained sets its own, or has no such setting" if trains else untrained
    idle = {name: unfollowed for name in sweep.recipe if name not in followed}
    if sweep.train_seeds and "train_seeds" not in followed:
        idle["train_seeds"] = unfollowed
    if not trains:
        idle |= {name: untrained for name in ("train_channels", "convergence") if getattr(sweep, name)}
    if not any(agent.code for agent in agents):
        idle |= {name: "no code of yours runs in this sweep" for name in ("include", "timeout") if getattr(sweep, name)}
    if sweep.device != "cpu" and not any(agent.uses_torch for agent in agents):
        idle["device"] = "no agent uses torch"
    for name, reason in idle.items():
        if name not in optional:
            raise InputError(f"{flag_of(name)} has no effect, since {reason}")


def refuse_unplottable(metric: str, x_metric: str | None, convergence: bool, available: Iterable[str]) -> None:
    """The plot's metrics must be among those that the sweep measures."""
    if convergence and x_metric:
        raise InputError("--x-metric has no effect with --convergence, whose x axis is the iteration")
    names = list(VALIDATED if convergence else available)
    for name in (metric, x_metric):
        if name is not None and name not in names:
            what = "training curves hold" if convergence else "this sweep measures"
            raise InputError(f"{name} cannot be plotted; {what} {', '.join(names)}")


def measured(points: list[list[Scenario]]) -> dict[str, None]:
    """The metrics of any of these scenarios."""
    kinds = {scenario.sequential: scenario for own in points for scenario in own}
    return {name: None for scenario in kinds.values() for name in metrics_of(scenario)}


def refuse_seen(who: str, seen: SeenDraws, file: ChannelFile, episodes: int) -> None:
    """Refuse to evaluate on the first `episodes` of a file if any of them is among the draws of a training."""
    if count := sum(map(seen.count, file.chunks(episodes))):
        raise InputError(
            f"{who} {count:,} of the draws in {file.path}, which would flatter the results; "
            "evaluate on other draws, or pass --allow-trained-draws"
        )
