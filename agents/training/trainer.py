"""The training loop of every learned agent: validate, keep the best weights, log, and resume."""

import csv
import dataclasses
import io
import math
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from agents.training.learner import Learner
from agents.training.recipes import Recipe
from agents.training.validation import validate
from agents.training.weights_file import RESUME_FILE, WEIGHTS_FILE, Checkpoint
from polar_env import InputError, Scenario, budgets
from polar_env.allocator import keep_freed_blocks
from polar_env.data.files import ChannelFile
from polar_env.data.seen import SeenDraws
from polar_env.storage import refuse_existing, write_files, writing_folder

CURVE_FILE = "curve.csv"
VALIDATION_SEED = 0
"""Every run validates on the same draws, so that the curves of different seeds can be compared."""
Row = dict[str, float]
_HASHED = {
    "channels": "on other channels",
    "start": "that began from other weights",
    "code_hashes": "of your network or plugin before it was edited",
}
"""The settings that are hashes, with what a difference in each means."""


def run_training(
    agent: str,
    make_learner: Callable[..., Learner],
    scenario: Scenario,
    recipe: Recipe,
    out: Path,
    *,
    device: str = "cpu",
    channels: ChannelFile | None = None,
    start: Checkpoint | None = None,
    overwrite: bool = False,
    report: Callable[[Row], None] = lambda row: None,
    identity: dict[str, Any] | None = None,
) -> Path:
    """Train into the folder `out`, resuming an unfinished run of the same settings. Return the weights' path.

    Args:
        make_learner: takes what a `Learner` does.
        identity: what else tells this run from another, such as a user's network's options.
    """
    with writing_folder(out, "train"):
        origin = {"channels": channels and channels.fingerprint(), "start": start and start.fingerprint()}
        settings = recipe.model_dump(mode="json") | origin | (identity or {})
        saved = None
        with suppress(InputError) if overwrite else nullcontext():  # Overwriting spares only this very run.
            saved = _unfinished(out, agent, scenario, recipe, settings)
        refuse_existing([out / WEIGHTS_FILE, out / CURVE_FILE], overwrite or saved is not None)
        keep_freed_blocks(budgets.CHUNK)
        training_pool, validation_pool = channels.hold_out() if channels else (None, None)
        learner = make_learner(scenario, recipe, device, training_pool, start)
        seen = start.trained_on if start else None
        seen = SeenDraws.of(channels.chunks()) | seen if channels else seen
        curve: list[Row] = []
        validation_seed = VALIDATION_SEED
        if saved and saved.tensors:
            learner.restore(saved.tensors)
            # Before version 4, a run validated on its own seed's draws, and its curve must stay comparable.
            curve, validation_seed = saved.details["curve"], saved.details.get("validation_seed", recipe.seed)
        else:  # From here on, the folder is known as this run's.
            write_files(out, {RESUME_FILE: Checkpoint(agent, scenario, settings, {"curve": []}, {}).to_bytes()})

        def record(row: Row) -> None:
            """Validate and save. The weights land before the state that counts on them."""
            row |= validate(learner, scenario, recipe, validation_pool, validation_seed)
            _require_finite(row["validation_reward"], row["iteration"], out, curve)
            files = {}
            if row["validation_reward"] > max((past["validation_reward"] for past in curve), default=-math.inf):
                details = learner.details | {name: row[name] for name in ("iteration", "validation_reward")}
                best = Checkpoint(agent, scenario, settings, details, learner.weights(), False, seen)
                files[WEIGHTS_FILE] = best.to_bytes()
            curve.append(row)
            progress = {"curve": curve, "validation_seed": validation_seed}
            resume = Checkpoint(agent, scenario, settings, progress, learner.state())
            write_files(out, files | {RESUME_FILE: resume.to_bytes(), CURVE_FILE: _as_csv(curve)})
            report(row)

        last = curve[-1] if curve else {"iteration": 0, "episodes": 0, "seconds": 0.0, "training_reward": math.nan}
        if start and not curve:  # Fine-tuning must beat the weights that it began with.
            record(dict(last))
        episodes, began, rewards = last["episodes"], time.perf_counter() - last["seconds"], []
        for iteration in range(int(last["iteration"]) + 1, recipe.iterations + 1):
            reward, used = learner.advance(iteration)
            _require_finite(reward, iteration, out, curve)
            episodes += used
            rewards.append(reward)
            if iteration % recipe.validate_every == 0 or iteration == recipe.iterations:
                seconds = round(time.perf_counter() - began, 2)
                mean = sum(rewards) / len(rewards)
                record({"iteration": iteration, "episodes": episodes, "seconds": seconds, "training_reward": mean})
                rewards = []
        final = dataclasses.replace(Checkpoint.read(out / WEIGHTS_FILE), finished=True, trained_on=seen)
        write_files(out, {WEIGHTS_FILE: final.to_bytes(), CURVE_FILE: _as_csv(curve)})
        (out / RESUME_FILE).unlink()
    return out / WEIGHTS_FILE


def _unfinished(
    out: Path, agent: str, scenario: Scenario, recipe: Recipe, settings: dict[str, Any]
) -> Checkpoint | None:
    if not (out / RESUME_FILE).exists():
        return None
    saved = Checkpoint.read(out / RESUME_FILE)
    if not (out / WEIGHTS_FILE).exists():
        return None  # It stopped before its first validation, and left nothing to keep.
    defaults = {name: field.default for name, field in type(recipe).model_fields.items()}
    before = {"agent": saved.agent, **saved.scenario.model_dump(), **defaults, **saved.recipe}
    before.setdefault("code_hashes", settings.get("code_hashes"))  # Earlier format versions have none.
    for name, value in {"agent": agent, **scenario.model_dump(), **settings}.items():
        if before.get(name) != value:
            difference = _HASHED.get(name, f"with {name}={before.get(name)}, not {value}")
            raise InputError(
                f"{out} holds an unfinished run {difference}; "
                "repeat its command to resume it, choose another --out, or pass --overwrite"
            )
    return saved


def _require_finite(reward: float, iteration: float, out: Path, curve: list[Row]) -> None:
    if not math.isfinite(reward):
        kept = f"the best weights are kept in {out}" if curve else "no weights were saved"
        raise InputError(
            f"training stopped at iteration {iteration}: the loss is not finite; {kept}. Try a lower --learning-rate"
        )


def _as_csv(curve: list[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(curve[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(curve)
    return text.getvalue().encode()
