"""Measuring a learner on draws that it never trains on."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from agents.training.learner import Learner
from agents.training.recipes import Recipe
from polar_env import Scenario, Score, budgets, score
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import ChannelSampler, Pool, draws_within, generator
from polar_env.data.traces import Traces, episode_seeds

COLUMNS = ("reward", "sum_rate", "feasible")
MOST_AT_ONCE = 256


def validate(learner: Learner, scenario: Scenario, recipe: Recipe, pool: Pool | None, seed: int) -> dict[str, float]:
    """Mean results of a draw or a slot on the validation stream, which is the same at every call."""
    count = recipe.validation_episodes if pool is None else min(recipe.validation_episodes, len(pool))
    totals, rows = np.zeros(len(COLUMNS)), 0
    with learner.validating():
        for case in learner.validation_scenarios(scenario):
            play = _slots if case.sequential else _draws
            for outcome in play(learner, case, generator(seed, "validation"), pool, count):
                totals += [getattr(outcome, name).sum(dtype=np.float64) for name in COLUMNS]
                rows += len(outcome.reward)
    return {f"validation_{name}": float(total / rows) for name, total in zip(COLUMNS, totals, strict=True)}


def _draws(
    learner: Learner, scenario: Scenario, rng: np.random.Generator, pool: Pool | None, count: int
) -> Iterator[Score]:
    for draws in ChannelSampler(scenario, rng, pool).chunks(count, min(learner.most_draws, MOST_AT_ONCE)):
        learner.reset()
        yield score(scenario, draws.channels, learner.act(scenario, draws.observations))


def _slots(learner: Learner, scenario: Scenario, rng: np.random.Generator, pool: Any, count: int) -> Iterator[Score]:
    size = draws_within(scenario, budgets.CHUNK, min(learner.most_draws, MOST_AT_ONCE))
    for start in range(0, count, size):
        indices = np.arange(start, min(start + size, count))
        rollout = Rollout(Traces(scenario, episode_seeds(rng, len(indices)), pool, indices))
        learner.reset()
        yield from (step.outcome for step in rollout.play(partial(learner.act, scenario)))
