"""The `info` of a step and of a reset, for one episode or a batch."""

from typing import Any

import numpy as np

from polar_env.arrays import PerUser, total
from polar_env.model.components import components_of
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score, penalized

Info = dict[str, Any]

EPISODE_KEYS = ("sum_rate", "objective", "transmit_w", "rate_shortfall", "harvest_shortfall", "cost")
"""The keys that hold one number for each episode, beside `feasible`."""
USER_KEYS = ("rates", "harvested_w", "rate_shortfalls", "harvest_shortfalls", "user_costs", "user_rewards")
"""The keys that hold one number for each user."""
_SINGLE_BLANK = dict.fromkeys(EPISODE_KEYS, 0.0) | {"feasible": False}


def step_info(scenario: Scenario, outcome: Score) -> Info:
    """A step's outcome. One episode's scalars are Python's own."""
    rate_gaps, harvest_gaps = outcome.rate_gaps, outcome.harvest_gaps
    number, flag = (float, bool) if rate_gaps.ndim == 1 else (np.asarray, np.asarray)
    return {
        "sum_rate": number(outcome.sum_rate),
        "objective": number(outcome.objective),
        "transmit_w": number(outcome.transmit_w),
        "rate_shortfall": number(outcome.rate_shortfall),
        "harvest_shortfall": number(outcome.harvest_shortfall),
        "cost": number(outcome.rate_shortfall + outcome.harvest_shortfall),
        "feasible": flag(outcome.feasible),
        "rates": outcome.rates,
        "harvested_w": outcome.harvested_w,
        "rate_shortfalls": rate_gaps,
        "harvest_shortfalls": harvest_gaps,
        "user_costs": rate_gaps + harvest_gaps,
        "user_rewards": penalized(scenario, objective_shares(scenario, outcome), rate_gaps, harvest_gaps),
    }


def blank_info(shape: tuple[int, ...]) -> Info:
    """The keys of `step_info` holding zeros, for users of this shape, [..., K]."""
    if len(shape) == 1:
        info: Info = _SINGLE_BLANK.copy()
    else:
        info = {key: np.zeros(shape[:-1], type(zero)) for key, zero in _SINGLE_BLANK.items()}
    for key in USER_KEYS:
        info[key] = np.zeros(shape)
    return info


def objective_shares(scenario: Scenario, outcome: Score) -> PerUser:
    """Each user's part of the objective, [..., K].

    An objective in proportion to Σ w_k R_k is shared in proportion to w_k R_k. Any other is shared equally.
    """
    objective = components_of(scenario).objective
    if objective.is_plain_sum:
        return outcome.rates
    terms = objective.terms
    if terms is None or terms.least_weight or terms.saving_weight:
        return np.broadcast_to(np.asarray(outcome.objective)[..., None] / scenario.num_users, outcome.rates.shape)
    weighted = scenario.rate_weights * outcome.rates
    weighted_sum = total(weighted)
    return weighted * np.asarray(outcome.objective / (weighted_sum + (weighted_sum == 0)))[..., None]
