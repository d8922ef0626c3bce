"""The true reward of what the users receive, at the best of a few splits."""

from agents.optimiser.hinges import exact_penalty, smooth_penalty
from agents.optimiser.lanes.notation import Index, Lanes, at_least, at_most, clip, down, exp, log, sqrt, summed, where
from agents.optimiser.objective import objective
from agents.optimiser.problem import HARVEST, LEVELS, RATE, TOP, Draw, Setting
from agents.optimiser.reception import (
    allowed,
    bump,
    bump_inverse,
    demand_of,
    receive,
    sinr_terms,
    slack_for,
)
from agents.optimiser.reward import transmit_power
from agents.optimiser.tables import Point, Users
from polar_env.arrays import TINY
from polar_env.compiling import inlined
from polar_env.units import BITS_PER_NAT

PRESENT, DECODING, HARVESTING = range(2 * LEVELS, 2 * LEVELS + 3)
"""The candidates for a split, after one for each hinge: the present one, decoding alone and harvesting alone."""
CURVE_CANDIDATES = 10
"""More for a curved harvester: the split that just meets the rate's level, then a grid about its useful input."""
TRUSTED_SHARE = 1e-3
"""What counts of a gain at present gradients, under an objective whose gradients change with the gain."""
SAFETY = 1 + 1e-6
"""Levels are met by this factor, so that rounding the action cannot miss them."""


def _stationary_split(setting: Setting, useful: Lanes, unwanted: Lanes, exchange_rate: Lanes) -> Lanes:
    """The power split at which the rate's slope is 1 / `exchange_rate`: the root of a quadratic."""
    level = useful * exchange_rate * (BITS_PER_NAT / setting.decoder_noise)
    root = sqrt(useful * useful + 4.0 * unwanted * (useful + unwanted) * level + TINY)
    return 2.0 * setting.decoder_noise * (level - 1.0) / (useful + 2.0 * unwanted + root)


def _decoding_split(setting: Setting, useful: Lanes, unwanted: Lanes, rate: Lanes) -> Lanes:
    """The power split that just gives this rate."""
    sinr = exp(at_most(rate, 200.0) / BITS_PER_NAT) - 1.0
    return sinr * setting.decoder_noise / at_least(useful - sinr * unwanted, 1e-30)


def _balanced_split(setting: Setting, draw: Draw, users: Users, hinge: int, k: Index, demand: Lanes) -> Lanes:
    """The best split while the harvest is short: where the rate just meets its level, if that is worth its cost."""
    useful, unwanted = sinr_terms(setting, users, k)
    level, weight = draw.levels[hinge, k] * SAFETY, at_least(users.rate_gradient[k], 0.0)
    if hinge == 0:
        weight = weight + draw.prices[1, k]
    if setting.switches_time:
        return level / (BITS_PER_NAT * log(1.0 + useful / (unwanted + setting.decoder_noise)) + 1e-30)
    per_cost = demand / ((draw.prices[LEVELS, k] + draw.prices[TOP, k]) * draw.levels[TOP, k] + 1e-30)
    low = _stationary_split(setting, useful, unwanted, weight * per_cost)
    high = _stationary_split(setting, useful, unwanted, (weight + draw.prices[hinge, k]) * per_cost)
    return clip(_decoding_split(setting, useful, unwanted, level), low, high)


@inlined
def _penalty(setting: Setting, draw: Draw, users: Users, side: int, k: Index, amount: Lanes) -> Lanes:
    if setting.uncertain:
        return smooth_penalty(draw, users, side, k, amount)[0]
    return exact_penalty(draw, users, side, k, amount)


@inlined
def _candidate(setting: Setting, draw: Draw, users: Users, candidate: int, k: Index, demand: Lanes) -> Lanes:
    if candidate < LEVELS:
        return clip(_balanced_split(setting, draw, users, candidate, k, demand), 0.0, 1.0)
    if candidate <= TOP:  # The split that just meets this level of the harvest.
        share = draw.levels[candidate, k] / (draw.levels[TOP, k] + TINY) * users.active[HARVEST, k]
        return at_least(1.0 - SAFETY * share * demand, 0.0)
    if candidate == HARVESTING + 1:
        useful, unwanted = sinr_terms(setting, users, k)
        return at_most(_decoding_split(setting, useful, unwanted, draw.levels[0, k] * SAFETY), 1.0)
    if candidate > HARVESTING:
        odds = at_most(draw.useful_input[k] / (users.signal[k] + users.interference_noise[k]), 1.0)
        return 1.0 / (1.0 + odds * 2.0 ** (candidate - HARVESTING - 4))
    return (1.0 if candidate == DECODING else 0.0) + 0.0 * demand


def select_splits(setting: Setting, draw: Draw, users: Users, point: Point, refined: bool) -> tuple[Lanes, Lanes]:
    """Give each user its best split. Return the objective, and the penalties; on estimated channels, their mean.

    `refined` says that the present splits come from L-BFGS, so that the users' rates and gradients are theirs.
    """
    paid, wary = 0.0, refined and setting.couples_users
    curved = setting.curved and not setting.switches_time
    candidates = HARVESTING + (1 + CURVE_CANDIDATES if curved else setting.values_harvest)
    for k in down(setting.users):
        demand = demand_of(setting, draw, users, k)[0]
        most, rate, harvest = allowed(setting, users, k, demand), users.rates[k], users.harvests[k]
        best, best_slack = -1e300 + 0.0 * demand, bump(point.slacks[k])
        present = best_slack
        for candidate in range(candidates):
            if candidate in (1, LEVELS) and not draw.hinges[candidate]:
                continue
            slack = present
            if candidate != PRESENT:
                slack = slack_for(_candidate(setting, draw, users, candidate, k, demand), most)
            got = receive(setting, draw, users, k, slack)
            penalty = _penalty(setting, draw, users, RATE, k, got.rate)
            penalty = penalty + _penalty(setting, draw, users, HARVEST, k, got.harvest)
            value = users.rate_gradient[k] * got.rate + users.harvest_gradient[k] * got.harvest
            if wary:
                now = users.rate_gradient[k] * rate + users.harvest_gradient[k] * harvest
                value = at_most(value, now) + TRUSTED_SHARE * got.rate
            better = value - penalty > best
            best, best_slack = where(better, value - penalty, best), where(better, slack, best_slack)
            users.splits[k] = where(better, got.split, users.splits[k])
            users.rates[k] = where(better, got.rate, users.rates[k])
            users.harvests[k] = where(better, got.harvest, users.harvests[k])
            users.penalties[k] = where(better, penalty, users.penalties[k])
        point.slacks[k] = bump_inverse(at_most(best_slack, 1.0))
        paid += summed(users.penalties[k], k)
    return objective(setting, draw, users, transmit_power(setting, point), 0.0)[0], paid
