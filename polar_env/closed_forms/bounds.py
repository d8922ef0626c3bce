"""What no action can beat on a draw. docs/model.md gives the proofs."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from polar_env.arrays import TINY, Channels, Mask, PerDraw, PerUser, all_in_row, total
from polar_env.closed_forms.gain import gain_bound
from polar_env.closed_forms.priced import priced_infeasible, priced_reward_bound
from polar_env.closed_forms.split import best_split, split_for_rate, split_is_exact, user_rewards
from polar_env.model.checks import checked
from polar_env.model.components import components_of
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.objectives import LEAST_POWER_SHARE, ObjectiveTerms
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario
from polar_env.model.score import penalized, rates_and_harvest, shortfalls, thresholds_met
from polar_env.model.support import POLARIZATION_KINDS, RECEIVER_KINDS, STANDARD_FIELDS, Support
from polar_env.model.thresholds import FEASIBILITY_TOLERANCE
from polar_env.units import BITS_PER_NAT

SUPPORT = Support(*STANDARD_FIELDS, receiver=RECEIVER_KINDS, polarization=POLARIZATION_KINDS)
"""The plain problems for which the proofs hold."""
ROUNDING = 1 + 1e-5
"""Gains are raised by this factor, so that the float32 score's rounding cannot cross a bound."""
POWER_STEPS = 80
"""Where the action sets the power, its 40 dB are cut into this many intervals, each with its own bound."""
_BISECTIONS = 30


class Bounds(NamedTuple):
    """Limits for each draw, [...].

    Examples:
        >>> upper_bound, proven_infeasible = bounds("paper", np.zeros((1, 4, 16, 2, 2), complex))
        >>> proven_infeasible
        array([ True])
    """

    upper_bound: PerDraw
    """No action's reward is higher. It is infinite where no bound is known, as for an objective of unknown form."""
    proven_infeasible: Mask
    """No action meets every threshold."""


def bounds(scenario: ScenarioLike, channels: Channels, priced: bool = False) -> Bounds:
    """Bound the reward of any action, and find the draws on which none is feasible.

    Args:
        scenario: a scenario or a preset's name.
        channels: NumPy G [..., K, N, 2, 2].
        priced: whether to count that the users share the transmitter. That is much tighter where harvesting is
            hard, and takes milliseconds a draw in place of microseconds.

    Examples:
        >>> from polar_env import sample_channels
        >>> channels = sample_channels("paper", 2, seed=0)
        >>> quick, tight = bounds("paper", channels), bounds("paper", channels, priced=True)
        >>> tight.upper_bound < quick.upper_bound - 5
        array([ True,  True])
    """
    scenario = as_scenario(scenario)
    channels = checked("channels", channels, (*np.shape(channels)[:-4], *scenario.channel_shape), "fiuc")
    batch, problem = channels.shape[:-4], equivalent_problem(scenario)
    if SUPPORT.lacks(problem.scenario):
        return Bounds(np.full(batch, np.inf)[()], np.zeros(batch, bool)[()])
    channels = channels.reshape(-1, *scenario.channel_shape).astype(np.result_type(channels, np.complex64), copy=False)
    scenario, channels = problem.scenario, problem.channels(channels)
    alone_w = gain_bound(scenario, channels) * (scenario.max_power_w * ROUNDING)
    upper_bound, proven_infeasible = _reward_bound(scenario, alone_w), _fails_alone(scenario, alone_w)
    if priced:
        channels, open_draws = channels.astype(np.complex128) * ROUNDING**0.5, ~proven_infeasible
        upper_bound = np.minimum(upper_bound, priced_reward_bound(scenario, channels, alone_w))
        proven_infeasible[open_draws] = priced_infeasible(scenario, channels[open_draws], alone_w[open_draws])
    return Bounds(upper_bound.reshape(batch)[()], proven_infeasible.reshape(batch)[()])


def _fails_alone(scenario: Scenario, alone_w: PerUser) -> Mask:
    """Whether some user misses a threshold even with the whole transmitter to itself."""
    noise_w = np.full_like(alone_w, scenario.noise_w)
    least_splits = split_for_rate(scenario, alone_w, noise_w, (1 - FEASIBILITY_TOLERANCE) * scenario.rate_thresholds)
    most_rates, _ = rates_and_harvest(scenario, alone_w, noise_w, 1.0)
    _, most_harvested_w = rates_and_harvest(scenario, alone_w, noise_w, least_splits)
    decodes, harvests = thresholds_met(scenario, most_rates, most_harvested_w)
    return ~all_in_row(decodes & harvests)


def _reward_bound(scenario: Scenario, alone_w: PerUser) -> PerDraw:
    objective = components_of(scenario).objective
    bound = np.full(len(alone_w), -np.inf)
    if (terms := objective.terms) is None:
        return -bound
    # Within an interval of powers, the users get no more than at its top, and power costs no less than at its foot.
    shares = np.geomspace(1, LEAST_POWER_SHARE, POWER_STEPS + 1) if objective.scales_power else np.ones(2)
    for top, foot in pairwise(shares):
        cost = terms.fixed_cost + terms.cost_per_w * foot * scenario.max_power_w
        value = _bound_at(scenario, terms, top * alone_w, terms.sum_weight / cost * scenario.rate_weights)
        bound = np.maximum(bound, value - terms.saving_weight * np.log(foot))
    return bound


def _bound_at(scenario: Scenario, terms: ObjectiveTerms, alone_w: PerUser, bit_weights: PerUser) -> PerDraw:
    """The bound at one transmit power. No user does better than with all of it, and no interference."""
    noise_w = np.full_like(alone_w, scenario.noise_w)
    most_rates, _ = rates_and_harvest(scenario, alone_w, noise_w, 1.0)
    _, most_harvested_w = rates_and_harvest(scenario, alone_w, noise_w, 0.0)
    floors = (scenario.noise_w + scenario.decoder_noise_w) / ((1 - scenario.csi_uncertainty) * alone_w + TINY)
    bound = total(penalized(scenario, 0.0, *shortfalls(scenario, most_rates, most_harvested_w)))
    if bit_weights.any():
        bound += np.minimum(_water_filled(floors, bit_weights), total(bit_weights * most_rates))
    if split_is_exact(scenario):
        splits = best_split(scenario, alone_w, noise_w, bit_weights)
        bound = np.minimum(bound, total(user_rewards(scenario, alone_w, noise_w, splits, bit_weights)))
    if terms.least_weight:
        bound += terms.least_weight * _common_level(floors, scenario.rate_weights, most_rates)
    return bound


def _water_filled(floors: PerUser, bit_weights: PerUser) -> PerDraw:
    """The greatest Σ bit_weights·log2(1 + p/floor) over power shares p: channels that do not interfere."""
    floors, bit_weights = floors[:, bit_weights > 0], bit_weights[bit_weights > 0]
    order = np.argsort(floors / bit_weights)
    level = ((1 + np.take_along_axis(floors, order, -1).cumsum(-1)) / bit_weights[order].cumsum(-1)).min(
        -1, keepdims=True
    )
    # The slack covers a level so near its floor that their ratio rounds to 1.
    return (
        total(bit_weights * np.log(np.maximum(level * bit_weights / floors, 1))) * BITS_PER_NAT
        + 1e-12 * bit_weights.max()
    )


def _common_level(floors: PerUser, weights: PerUser, most_rates: PerUser) -> PerDraw:
    """A level that R/w cannot exceed for all users at once, even on channels that do not interfere."""
    low, high = np.zeros(len(floors)), (most_rates[:, weights > 0] / weights[weights > 0]).min(-1)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        reachable = total(floors * np.expm1(middle[:, None] * weights / BITS_PER_NAT)) <= 1
        low, high = np.where(reachable, middle, low), np.where(reachable, high, middle)
    return high
