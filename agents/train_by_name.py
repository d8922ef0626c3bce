"""Training an agent by name."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agents.registry import learner_of
from agents.training.checkpoint import load
from agents.training.recipes import Recipe
from agents.training.trainer import Row, run_training
from polar_env import ChannelFile, InputError, Scenario
from polar_env.model.scenario import ScenarioLike
from polar_env.settings import FieldError


def recipe_of(name: str, **settings: Any) -> Recipe:
    """The agent's default recipe, with some settings changed."""
    try:
        return learner_of(name).recipe_class(**settings)
    except FieldError as error:
        raise InputError(f"{name}: {error}") from None


def train(
    name: str,
    scenario: ScenarioLike,
    out: str | os.PathLike[str],
    *,
    channels: ChannelFile | str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    from_scratch: bool = False,
    device: str = "cpu",
    overwrite: bool = False,
    report: Callable[[Row], None] = lambda row: None,
    **settings: Any,
) -> Path:
    """Train into the folder `out`, and return the path of the best weights. An unfinished run there resumes.

    Args:
        channels: a file of draws to train on; its last tenth is held out for validation.
        checkpoint: weights to begin from. `unrolled-gnn` begins from the shipped ones unless `from_scratch`.
        report: called with each new row of the curve.
        settings: fields of the agent's recipe, such as `iterations`.
    """
    learner, name, scenario = learner_of(name), name.strip().lower(), Scenario.load(scenario)
    recipe = recipe_of(name, **settings)
    if isinstance(channels, str | os.PathLike):
        channels = ChannelFile(channels, scenario)
    if checkpoint and from_scratch:
        raise InputError("training begins either from a checkpoint or from scratch, not both")
    start = load(name, scenario, checkpoint) if checkpoint or (learner.fine_tunes and not from_scratch) else None
    return run_training(
        name,
        learner,
        scenario,
        recipe,
        Path(out),
        device=device,
        channels=channels,
        start=start,
        overwrite=overwrite,
        report=report,
    )
