"""Training a built-in agent by its name, or a user's network by its class."""

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from agents.registry import AgentLike, learner_of, name_of, recipe_class_of
from agents.training.checkpoint import load
from agents.training.recipes import Recipe
from agents.training.trainer import Row, run_training
from agents.training.users_code import code_hashes
from polar_env import ChannelFile, InputError, Scenario
from polar_env.model.scenario import ScenarioLike
from polar_env.settings import FieldError
from polar_env.storage import writing_folder


def recipe_of(name: AgentLike, scenario: ScenarioLike | None = None, **settings: Any) -> Recipe:
    """The agent's default recipe, with some settings changed. Given a scenario, it is fitted to it and checked.

    >>> recipe_of("gnn", "indoor", iterations=100).batch_size
    32
    """
    recipe_class = recipe_class_of(name)
    scenario = None if scenario is None else Scenario.load(scenario)
    try:
        recipe = recipe_class(**(recipe_class.defaults(scenario) if scenario else {}) | settings)
    except FieldError as error:
        raise InputError(f"{name_of(name)}: {error}") from None
    if scenario:
        recipe.check(scenario)
    return recipe


def train(
    name: AgentLike,
    scenario: ScenarioLike,
    out: str | os.PathLike[str],
    *,
    channels: ChannelFile | str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    from_scratch: bool = False,
    device: str = "cpu",
    overwrite: bool = False,
    report: Callable[[Row], None] = lambda row: None,
    network_options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Path:
    """Train into the folder `out`, and return the path of the best weights. An unfinished run there resumes.

    Args:
        name: an agent with weights, or a torch module's class. `Net(scenario)` maps observations [n, size] to
            actions [n, size].
        channels: a file of draws to train on; its last tenth is held out for validation.
        checkpoint: weights to begin from. `unrolled-gnn` begins from the shipped ones unless `from_scratch`.
        report: called with each new row of the curve.
        network_options: keywords for a user's network. The checkpoint keeps them, so they are plain JSON values.
        settings: fields of the agent's recipe, such as `iterations`.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as out:
    ...     train("dnn", "indoor", out, iterations=2).name
    'weights.safetensors'
    """
    agent, scenario = name_of(name), Scenario.load(scenario)
    recipe = recipe_of(name, scenario, **settings)
    if checkpoint is not None and from_scratch:
        raise InputError("training begins either from a checkpoint or from scratch, not both")
    if channels is not None and getattr(recipe, "spread", False):
        raise InputError("spread draws its own scenarios, so it cannot train on a channel file")
    if isinstance(name, str) and network_options:
        raise InputError(f"{agent} takes no options of its own in training, got {', '.join(network_options)}")
    with writing_folder(Path(out), "train"):
        if isinstance(channels, str | os.PathLike):
            channels = ChannelFile(channels, scenario)
        if channels is not None:
            channels.require_fits(scenario)
        start = None if checkpoint is None else load(agent, scenario, checkpoint)
        options = (start.recipe.get("network_options", {}) if start else {}) | _as_stored(network_options or {})
        learner = learner_of(name, **options)
        if not getattr(learner, "fine_tunes", False) and from_scratch:
            raise InputError(f"from_scratch has no effect on {agent}, which never begins from shipped weights unasked")
        if getattr(learner, "fine_tunes", False) and not (start or from_scratch):
            start = load(agent, scenario, None)
        identity: dict[str, Any] = {} if isinstance(name, str) else {"network_options": options}
        if hashes := code_hashes(scenario, None if isinstance(name, str) else name):
            identity["code_hashes"] = hashes
        return run_training(
            agent,
            learner,
            scenario,
            recipe,
            Path(out),
            device=device,
            channels=channels,
            start=start,
            overwrite=overwrite,
            report=report,
            identity=identity,
        )


def _as_stored(options: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return json.loads(json.dumps(dict(options), allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InputError(f"network_options must be numbers, text, lists or dicts ({error})") from None
