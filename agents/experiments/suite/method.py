"""What the results state of an agent: how it acted, and how many episodes it was trained on."""

from pathlib import Path
from typing import Any, NamedTuple

from agents.planning.planner import Planner
from agents.rl.adapter import FormAgent
from agents.training.weights_file import Checkpoint
from polar_env.envs.forms.table import ONE_STEP_VIEWS
from polar_env.evaluation.agent import _with_wrapped


class Method(NamedTuple):
    """Columns of the summary."""

    acted: str
    """`per-user form`, `compact form`, `gradient` or `full action`."""
    training_episodes: int | None
    """None where that cannot be told."""
    notes: list[str]


def method_of(agent: Any, weights: Path | None) -> Method:
    """From the agent and the checkpoint that it was given. A user's policy may state the rest in two attributes.

    >>> import agents
    >>> method_of(agents.make("rzf"), None)
    Method(acted='full action', training_episodes=0, notes=[])
    """
    forms = {view: name for name, view in ONE_STEP_VIEWS.items()}
    used = {forms.get(part._view_class, "compact") for part in _with_wrapped(agent) if isinstance(part, FormAgent)}
    by_gradient, episodes = getattr(agent, "trained_by_gradient", False), getattr(agent, "training_episodes", None)
    recipe = Checkpoint.read(weights).recipe if weights else {}
    if recipe:
        by_gradient = not isinstance(agent, FormAgent | Planner)  # Those learn from rewards alone.
        episodes = recipe["iterations"] * recipe.get("episodes_per_iteration", recipe["batch_size"])
    elif episodes is None and type(agent).__module__.startswith("agents.") and not _may_have_learned(agent):
        episodes = 0
    acted = [*(f"{form} form" for form in sorted(used - {"full"})), *["gradient"] * bool(by_gradient)]
    notes = ["its training began from other weights, whose episodes are not counted"] * bool(recipe.get("start"))
    return Method(", ".join(acted) or "full action", None if episodes is None else int(episodes), notes)


def _may_have_learned(agent: Any) -> bool:
    return isinstance(agent, FormAgent) or hasattr(agent, "checkpoint_notes")
