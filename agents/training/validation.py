"""Measuring a learner on draws that it never trains on."""

from collections.abc import Iterator

import numpy as np

from agents.training.learner import Learner
from agents.training.recipes import Recipe
from polar_env import Scenario, score
from polar_env.arrays import Array
from polar_env.data.sampler import ChannelSampler, Pool, generator

COLUMNS = ("reward", "sum_rate", "feasible")
MOST_AT_ONCE = 256


def validate(learner: Learner, scenario: Scenario, recipe: Recipe, pool: Pool | None) -> dict[str, float]:
    """Mean results on the validation stream, which is the same at every call."""
    count = recipe.validation_episodes if pool is None else min(recipe.validation_episodes, len(pool))
    totals, rows = np.zeros(len(COLUMNS)), 0
    for case in learner.validation_scenarios(scenario):
        for results in _draws(learner, case, recipe.seed, pool, count):
            totals += results.sum(1, dtype=np.float64)
            rows += results.shape[1]
    return {f"validation_{name}": float(total / rows) for name, total in zip(COLUMNS, totals, strict=True)}


def _draws(learner: Learner, scenario: Scenario, seed: int, pool: Pool | None, count: int) -> Iterator[Array]:
    """Each batch's results [columns, draws]."""
    sampler = ChannelSampler(scenario, generator(seed, "validation"), pool)
    for draws in sampler.chunks(count, min(learner.most_draws, MOST_AT_ONCE)):
        outcome = score(scenario, draws.channels, learner.act(scenario, draws.observations))
        yield np.array([getattr(outcome, name) for name in COLUMNS])
