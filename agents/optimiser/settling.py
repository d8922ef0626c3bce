"""The true reward of what the users receive, at the best of a few splits."""

from agents.optimiser.kinks import exact_penalty, smooth_penalty
from agents.optimiser.lanes.notation import Index, Lanes, at_least, at_most, clip, down, exp, log, sqrt, summed, where
from agents.optimiser.objective import objective
from agents.optimiser.problem import HARVEST, LEVELS, RATE, TINY, TOP, Draw, Setting
from agents.optimiser.reception import (
    BITS_PER_NAT,
    allowed,
    bump,
    bump_inverse,
    demand_of,
    receive,
    slack_for,
    useful_and_clutter,
)
from agents.optimiser.reward import transmit_power
from agents.optimiser.workspace import Point, Users

PRESENT, BALANCED, NUDGED, FILLING, DECODING = range(5)
"""The candidates: the present split; the one that balances the rate's worth against the harvest's; a little more
than fills the harvest; the one that just fills it; and decoding alone."""
SAFETY = 1 + 1e-6
"""Levels are met by this factor, so that rounding the action cannot miss them."""


def _stationary_split(setting: Setting, useful: Lanes, clutter: Lanes, exchange_rate: Lanes) -> Lanes:
    """The power split at which the rate's slope is 1 / `exchange_rate`: the root of a quadratic."""
    level = useful * exchange_rate * (BITS_PER_NAT / setting.decoder_noise)
    root = sqrt(useful * useful + 4.0 * clutter * (useful + clutter) * level + TINY)
    return 2.0 * setting.decoder_noise * (level - 1.0) / (useful + 2.0 * clutter + root)


def _balanced_split(setting: Setting, draw: Draw, users: Users, k: Index, demand: Lanes) -> Lanes:
    """The best split while the harvest is short: where the rate just meets its level, if that is worth its cost."""
    useful, clutter = useful_and_clutter(setting, users, k)
    level, worth = draw.levels[0, k] * SAFETY, at_least(users.rate_worth[k], 0.0)
    if setting.switches_time:
        return level / (BITS_PER_NAT * log(1.0 + useful / (clutter + setting.decoder_noise)) + 1e-30)
    sinr = exp(at_most(level, 200.0) / BITS_PER_NAT) - 1.0
    just_decodes = sinr * setting.decoder_noise / at_least(useful - sinr * clutter, 1e-30)
    per_cost = demand / ((draw.prices[LEVELS, k] + draw.prices[TOP, k]) * draw.levels[TOP, k] + 1e-30)
    low = _stationary_split(setting, useful, clutter, worth * per_cost)
    return clip(just_decodes, low, _stationary_split(setting, useful, clutter, (worth + draw.prices[0, k]) * per_cost))


def _penalty(setting: Setting, draw: Draw, users: Users, side: int, k: Index, amount: Lanes) -> Lanes:
    if setting.uncertain:
        return smooth_penalty(draw, users, side, k, amount)[0]
    return exact_penalty(draw, users, side, k, amount)


def settle(setting: Setting, draw: Draw, users: Users, point: Point) -> tuple[Lanes, Lanes]:
    """Give each user its best split. Return the objective, and the penalties; on estimated channels, their mean."""
    paid = 0.0
    for k in down(setting.users):
        demand = demand_of(setting, draw, users, k)[0]
        most, filling = allowed(setting, users, k, demand), 1.0 - SAFETY * demand * users.heed[HARVEST, k]
        best, best_slack = -1e300 + 0.0 * demand, bump(point.slacks[k])
        for candidate in range(DECODING + 1):
            if candidate == PRESENT:
                slack = best_slack
            elif candidate == BALANCED:
                slack = slack_for(clip(_balanced_split(setting, draw, users, k, demand), 0.0, 1.0), most)
            elif candidate == DECODING:
                slack = 1.0 + 0.0 * demand
            else:
                slack = slack_for(at_least(filling, 0.0) + (0.01 * demand if candidate == NUDGED else 0.0), most)
            got = receive(setting, draw, users, k, slack)
            penalty = _penalty(setting, draw, users, RATE, k, got.rate)
            penalty = penalty + _penalty(setting, draw, users, HARVEST, k, got.harvest)
            value = users.rate_worth[k] * got.rate + users.harvest_worth[k] * got.harvest - penalty
            better = value > best
            best, best_slack = where(better, value, best), where(better, slack, best_slack)
            users.splits[k] = where(better, got.split, users.splits[k])
            users.rates[k] = where(better, got.rate, users.rates[k])
            users.harvests[k] = where(better, got.harvest, users.harvests[k])
            users.penalties[k] = where(better, penalty, users.penalties[k])
        point.slacks[k] = bump_inverse(at_most(best_slack, 1.0))
        paid += summed(users.penalties[k], k)
    return objective(setting, draw, users, transmit_power(setting, point), 0.0)[0], paid
