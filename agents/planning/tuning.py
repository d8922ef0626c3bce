"""Tuning `drift-plus-penalty` on training episodes."""

from typing import Any

import numpy as np

from agents.planning.curves import DriftCurve
from agents.planning.drift import CURVE_OPTIONS, DriftOptions, DriftPlusPenalty
from agents.planning.kalman import Kalman
from agents.planning.reserves import priced_sides
from polar_env import InputError
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import generator
from polar_env.data.traces import EpisodePool, Traces, episode_seeds
from polar_env.model.scenario import ScenarioLike, as_scenario

PROBE = 0.35
"""The standard deviation of a trial's change to the logarithm of each number."""
FIRST_STEP = 0.3
"""How far a logarithm moves in the first iteration. The step falls in a straight line to nothing."""
POWERS = (1.0, 100.0)


def tune_drift_plus_penalty(
    scenario: ScenarioLike,
    iterations: int = 30,
    pairs: int = 32,
    seed: int = 0,
    channels: EpisodePool | None = None,
    **options: Any,
) -> dict[str, float]:
    """The options that suit `drift-plus-penalty` best to a scenario, by an evolution strategy.

    Each iteration takes fresh training episodes and plays each twice, with opposite random changes to the logarithms of
    the curves' numbers. The differences in reward estimate the gradient. The result is the mean of the last third
    of the steps. `kalman` takes the same options, and it is what plays under one-round sounding.

    Args:
        scenario: a sequential scenario or a preset's name.
        iterations: steps along the gradient.
        pairs: episodes in each iteration.
        seed: seeds the episodes and the changes.
        channels: a `ChannelFile` with a time axis, in place of the scenario's channel model.
        options: the agent's options. The curves' numbers are where tuning begins.

    Examples:
        >>> from polar_env import Scenario
        >>> scenario = Scenario.load("office", slots=4, buffer_slots=0)
        >>> sorted(tune_drift_plus_penalty(scenario, iterations=2, pairs=2))
        ['energy_floor', 'energy_power', 'energy_slope', 'energy_surge']
    """
    scenario = as_scenario(scenario)
    sides = priced_sides(scenario)
    if not sides.any():
        raise InputError("there is nothing to tune: the scenario has no battery or buffer that averts a penalty")
    if iterations < 1 or pairs < 1:
        raise InputError(f"iterations and pairs must be 1 or more, got {iterations} and {pairs}")
    agent = (Kalman if scenario.sounding == "one-round" else DriftPlusPenalty)(scenario, DriftOptions(**options))
    power = DriftCurve._fields.index("power")
    logs, path, mean_square = np.log(agent.curves[0] + 1e-9), [], np.zeros(CURVE_OPTIONS.shape)
    for done in range(iterations):
        rng = generator(seed, "training", done)
        seeds, changes = episode_seeds(rng, pairs), rng.normal(size=(pairs, *logs.shape)) * sides[:, None]
        agent.curves = np.exp(logs + PROBE * np.concatenate([changes, -changes]))
        agent.reset()
        steps = Rollout(Traces(scenario, np.tile(seeds, 2), channels)).play(agent.act)
        raised, lowered = np.reshape(sum(step.outcome.reward for step in steps), (2, pairs))
        gradient = np.tensordot(raised - lowered, changes, 1)
        mean_square += (gradient**2 - mean_square) / min(done + 1, 8)
        logs = logs + FIRST_STEP * (1 - done / iterations) * gradient / np.sqrt(mean_square + 1e-12)
        logs[:, power] = np.clip(logs[:, power], *np.log(POWERS))
        path.append(logs)
    tuned = np.exp(np.mean(path[iterations * 2 // 3 :], 0))
    return {
        str(name): float(f"{value:.3g}")
        for name, value in zip(CURVE_OPTIONS[sides].flat, tuned[sides].flat, strict=True)
    }
