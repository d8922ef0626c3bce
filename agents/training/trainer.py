"""The training loop of every learned agent: validate, keep the best weights, log, and resume."""

import csv
import io
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from agents.training.checkpoint import WEIGHTS_FILE, Checkpoint
from agents.training.recipes import Recipe
from polar_env import InputError, Scenario, score
from polar_env.arrays import Array
from polar_env.data.files import ChannelFile
from polar_env.data.sampler import ChannelSampler, Pool, generator
from polar_env.storage import claim_folder, write_files

CURVE_FILE = "curve.csv"
RESUME_FILE = "resume.safetensors"
Row = dict[str, float]


class Learner(ABC):
    """One agent's way of learning. An iteration depends only on the saved state and its own number."""

    recipe_class: ClassVar[type[Recipe]] = Recipe
    fine_tunes: ClassVar[bool] = False
    """Whether training begins from the shipped weights unless told otherwise."""
    most_draws = 256
    """The largest batch that fits in memory."""
    details: dict[str, Any]
    """What the weights need beside them, such as the input scaling."""

    @abstractmethod
    def __init__(
        self, scenario: Scenario, recipe: Any, device: str, pool: Pool | None, start: Checkpoint | None
    ) -> None:
        """Begin from fresh weights or from `start`, to learn on the scenario's model or on `pool`."""

    @abstractmethod
    def advance(self, iteration: int) -> tuple[float, int]:
        """Run one iteration; return its mean training reward and the number of episodes that it used."""

    @abstractmethod
    def act(self, scenario: Scenario, observations: Array) -> Array:
        """The actions of the present weights."""

    @abstractmethod
    def weights(self) -> dict[str, Array]:
        """What an agent needs."""

    @abstractmethod
    def state(self) -> dict[str, Array]:
        """What a resumed run needs."""

    @abstractmethod
    def restore(self, state: dict[str, Array]) -> None: ...

    def validation_scenarios(self, scenario: Scenario) -> list[Scenario]:
        return [scenario]


def validate(learner: Learner, scenario: Scenario, recipe: Recipe, pool: Pool | None) -> Row:
    """Mean results on the validation stream, which is the same at every call."""
    count = recipe.validation_episodes if pool is None else min(recipe.validation_episodes, len(pool))
    scores = [
        score(case, draws.channels, learner.act(case, draws.observations))
        for case in learner.validation_scenarios(scenario)
        for draws in ChannelSampler(case, generator(recipe.seed, "validation"), pool).chunks(
            count, min(learner.most_draws, 256)
        )
    ]
    return {
        f"validation_{name}": float(np.concatenate([getattr(chunk, name) for chunk in scores]).mean())
        for name in ("reward", "sum_rate", "feasible")
    }


def run_training(
    agent: str,
    learner_class: type[Learner],
    scenario: Scenario,
    recipe: Recipe,
    out: Path,
    *,
    device: str = "cpu",
    channels: ChannelFile | None = None,
    start: Checkpoint | None = None,
    overwrite: bool = False,
    report: Callable[[Row], None] = lambda row: None,
) -> Path:
    """Train into the folder `out`, resuming an unfinished run of the same settings. Return the weights' path."""
    origin = {"channels": channels and channels.fingerprint(), "start": start and start.fingerprint()}
    settings = recipe.model_dump() | origin
    saved = None
    with suppress(InputError) if overwrite else nullcontext():  # Overwriting spares only this very run.
        saved = _unfinished(out, agent, scenario, settings)
    claim_folder(out, [WEIGHTS_FILE, CURVE_FILE], overwrite or saved is not None)
    training_pool, validation_pool = channels.hold_out() if channels else (None, None)
    learner = learner_class(scenario, recipe, device, training_pool, start)
    curve: list[Row] = []
    if saved and saved.tensors:
        learner.restore(saved.tensors)
        curve = saved.details["curve"]
    else:  # From here on, the folder is known as this run's.
        empty = Checkpoint(agent, scenario, settings, {"curve": []}, {})
        write_files(out, {RESUME_FILE: empty.to_bytes()})

    def record(row: Row) -> None:
        """Validate and save. The weights land before the state that counts on them."""
        row |= validate(learner, scenario, recipe, validation_pool)
        _require_finite(row["validation_reward"], row["iteration"], out)
        if row["validation_reward"] > max((past["validation_reward"] for past in curve), default=-math.inf):
            details = learner.details | {name: row[name] for name in ("iteration", "validation_reward")}
            best = {WEIGHTS_FILE: Checkpoint(agent, scenario, settings, details, learner.weights()).to_bytes()}
        else:
            best = {}
        curve.append(row)
        resume = Checkpoint(agent, scenario, settings, {"curve": curve}, learner.state())
        write_files(out, best | {RESUME_FILE: resume.to_bytes(), CURVE_FILE: _as_csv(curve)})
        report(row)

    last = curve[-1] if curve else {"iteration": 0, "episodes": 0, "seconds": 0.0, "training_reward": math.nan}
    if start and not curve:  # Fine-tuning must beat the weights that it began with.
        record(dict(last))
    episodes, began, rewards = last["episodes"], time.perf_counter() - last["seconds"], []
    for iteration in range(int(last["iteration"]) + 1, recipe.iterations + 1):
        reward, used = learner.advance(iteration)
        _require_finite(reward, iteration, out)
        episodes += used
        rewards.append(reward)
        if iteration % recipe.validate_every == 0 or iteration == recipe.iterations:
            seconds = round(time.perf_counter() - began, 2)
            mean = sum(rewards) / len(rewards)
            record({"iteration": iteration, "episodes": episodes, "seconds": seconds, "training_reward": mean})
            rewards = []
    write_files(out, {CURVE_FILE: _as_csv(curve)})
    (out / RESUME_FILE).unlink()
    return out / WEIGHTS_FILE


def _unfinished(out: Path, agent: str, scenario: Scenario, settings: dict[str, Any]) -> Checkpoint | None:
    if not (out / RESUME_FILE).exists():
        return None
    saved = Checkpoint.read(out / RESUME_FILE)
    if not saved.tensors and not (out / WEIGHTS_FILE).exists():
        return None  # It stopped before its first validation, and left nothing to keep.
    before = {"agent": saved.agent, **dict(saved.scenario), **saved.recipe}
    for name, value in {"agent": agent, **dict(scenario), **settings}.items():
        if before.get(name) != value:
            raise InputError(
                f"{out} holds an unfinished run with {name}={before.get(name)}, not {value}; "
                "repeat its command to resume it, choose another --out, or pass --overwrite"
            )
    return saved


def _require_finite(reward: float, iteration: float, out: Path) -> None:
    if not math.isfinite(reward):
        kept = f"the best weights are kept in {out}" if (out / WEIGHTS_FILE).exists() else "no weights were saved"
        raise InputError(
            f"training stopped at iteration {iteration}: the loss is not finite; {kept}. Try a lower --learning-rate"
        )


def _as_csv(curve: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(curve[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(curve)
    return text.getvalue().encode()
