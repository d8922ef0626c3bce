"""Finding and loading the weights that a `checkpoint=` option means."""

import os
from pathlib import Path

import numpy as np

from agents.base import Options
from agents.training.hints import train_command
from agents.training.weights_file import WEIGHTS_FILE, Checkpoint
from polar_env import PRESETS, InputError, Scenario
from polar_env.errors import choose, unknown

PRETRAINED = Path(__file__).parent.parent / "pretrained"
SHIPPED = "preset:"
"""Before a preset's name, this means the shipped weights whatever the current folder holds."""


class TrainedOptions(Options):
    """The options of an agent with weights."""

    checkpoint: str | Path | None = None
    """A weights file, a training run's folder, or the preset whose shipped weights to take."""


def serves_every_scenario(agent: str) -> bool:
    """Whether one set of shipped weights serves every scenario, so that a sweep need not train the agent."""
    return (PRETRAINED / f"{agent}.safetensors").exists()


def shipped(agent: str, scenario: Scenario) -> Path | None:
    """The weights shipped for exactly this scenario, or else for all that observe the channel as it does."""
    names = [f"{agent}.{scenario.preset}"]
    if serves_every_scenario(agent):
        kind = "tracking" if scenario.sounding == "one-round" else "pilots"
        names += [f"{agent}.{kind}"] * scenario.observes_estimate + [agent]
    return next((path for name in names if (path := PRETRAINED / f"{name}.safetensors").exists()), None)


def checkpoint_under(checkpoint: str | os.PathLike[str], folder: Path) -> str:
    """A `checkpoint=` option that was written in `folder`, as text with only one meaning.

    >>> checkpoint_under("indoor", Path("nowhere")), checkpoint_under("./indoor", Path())
    ('preset:indoor', './indoor')
    """
    text = os.fspath(checkpoint)
    if not text:
        raise InputError("checkpoint= is empty; give a weights file, a run's folder or a preset's name")
    if isinstance(checkpoint, str) and text.lower().startswith(SHIPPED):
        choose("preset", text[len(SHIPPED) :], PRESETS)
        return text.lower()
    path = folder / (os.path.expanduser(text) if isinstance(checkpoint, str) else text)  # noqa: PTH111
    if isinstance(checkpoint, str) and text.lower() in PRESETS:
        if path.is_file() or any(path.glob("*.safetensors")):
            raise InputError(
                f"the checkpoint {text!r} is ambiguous: it names both a preset and your {path}. "
                f"Write ./{text} for yours, or {SHIPPED}{text} for the shipped weights"
            )
        return SHIPPED + text.lower()
    return f"./{path}" if str(path).lower() in PRESETS or str(path).lower().startswith((SHIPPED, "~")) else str(path)


def locate(agent: str, scenario: Scenario, checkpoint: str | os.PathLike[str] | None) -> Path:
    """The file that a `checkpoint=` option means. A `Path` is never a preset's name."""
    meant = None if checkpoint is None else checkpoint_under(checkpoint, Path())
    if meant is None or meant.startswith(SHIPPED):
        made_for = scenario if meant is None else Scenario.load(meant.removeprefix(SHIPPED))
        if path := shipped(agent, made_for):
            return path
        raise InputError(
            f"no {agent} weights are shipped for the scenario ({made_for}); "
            f"make them with: {train_command(agent, scenario)}"
        )
    path = Path(meant) / WEIGHTS_FILE if Path(meant).is_dir() else Path(meant)
    if not path.is_file():
        is_name = len(path.parts) == 1 and not path.suffix and meant == checkpoint and not meant.startswith(".")
        raise InputError(f"there is no checkpoint at {path}" + is_name * f"; {unknown('preset', meant, PRESETS)}")
    return path


def load(agent: str, scenario: Scenario, checkpoint: str | os.PathLike[str] | None) -> Checkpoint:
    """Find, read and check the weights for an agent.

    >>> load("dnn", Scenario.load("dense"), "preset:indoor").notes(Scenario.load("dense"))
    ['trained on another scenario (indoor)']
    """
    path = locate(agent, scenario, checkpoint)
    found = Checkpoint.read(path)
    if found.agent != agent:
        raise InputError(f"{path} holds {found.agent} weights, not {agent} weights")
    if "curve" in found.details:
        raise InputError(f"{path} is the state of an unfinished run; its weights are in {path.with_name(WEIGHTS_FILE)}")
    # A user's network may hold infinities on purpose, as in an attention mask.
    is_bad = np.isnan if "network_options" in found.recipe else lambda tensor: ~np.isfinite(tensor)
    if any(is_bad(tensor).any() for tensor in found.tensors.values()):
        raise InputError(f"the checkpoint {path} is damaged: it holds numbers that are not finite")
    return found
