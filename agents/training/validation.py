"""Measuring a learner on draws that it never trains on."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from agents.training.learner import Learner
from agents.training.recipes import Recipe
from polar_env import Scenario, Score, budgets, score
from polar_env.data.sampler import ChannelSampler, Pool, draws_within, generator
from polar_env.data.traces import Traces, episode_seeds
from polar_env.model.dynamics import SlotScore, initial_storage, observe, play_slot

COLUMNS = ("reward", "sum_rate", "feasible")
MOST_AT_ONCE = 256


def validate(learner: Learner, scenario: Scenario, recipe: Recipe, pool: Pool | None) -> dict[str, float]:
    """Mean results of a draw or a slot on the validation stream, which is the same at every call."""
    count = recipe.validation_episodes if pool is None else min(recipe.validation_episodes, len(pool))
    totals, rows = np.zeros(len(COLUMNS)), 0
    with learner.validating():
        for case in learner.validation_scenarios(scenario):
            play = _slots if case.sequential else _draws
            for outcome in play(learner, case, generator(recipe.seed, "validation"), pool, count):
                totals += [getattr(outcome, name).sum(dtype=np.float64) for name in COLUMNS]
                rows += len(outcome.reward)
    return {f"validation_{name}": float(total / rows) for name, total in zip(COLUMNS, totals, strict=True)}


def _draws(
    learner: Learner, scenario: Scenario, rng: np.random.Generator, pool: Pool | None, count: int
) -> Iterator[Score]:
    for draws in ChannelSampler(scenario, rng, pool).chunks(count, min(learner.most_draws, MOST_AT_ONCE)):
        learner.reset()
        yield score(scenario, draws.channels, learner.act(scenario, draws.observations))


def _slots(
    learner: Learner, scenario: Scenario, rng: np.random.Generator, pool: Any, count: int
) -> Iterator[SlotScore]:
    size = draws_within(scenario, budgets.CHUNK, min(learner.most_draws, MOST_AT_ONCE))
    for start in range(0, count, size):
        indices = np.arange(start, min(start + size, count))
        storage = initial_storage(scenario, indices.shape)
        learner.reset()
        for slot in Traces(scenario, episode_seeds(rng, len(indices)), pool, indices):
            storage = storage.after_arrivals(slot.arrivals)
            actions = learner.act(scenario, observe(scenario, slot.observations, storage))
            outcome = play_slot(scenario, storage, slot.channels, actions)
            storage = outcome.storage
            yield outcome
