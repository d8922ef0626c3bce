"""The guide of the search. It proposes starts, predicts which will win, and says what another round is worth.

Its advice is a linear map of each user's features, which holds the tuned constants, plus a graph network on the
users, which `multistart` leaves out. Users exchange messages in proportion to the overlap of their channels.
"""

from typing import Any, NamedTuple

from agents.optimiser.lanes.notation import (
    Arena,
    Lanes,
    Table,
    across,
    at_least,
    at_most,
    clip,
    down,
    log,
    matrix,
    rows_from,
    same,
    shared,
    squared,
    summed,
    where,
)
from agents.optimiser.lanes.products import product
from agents.optimiser.power_allocation import essential
from agents.optimiser.problem import LEVELS, OTHER, TOP, Draw, Setting
from agents.optimiser.tables import Beams, Channel, Users
from polar_env.arrays import TINY

(
    ONE,
    DEMAND,
    PRESSURE,
    SNR,
    RATE_LEVEL,
    WORTH,
    RATE_PRICE,
    HARVEST_PRICE,
    CROWDING,
    FEWNESS,
    FAIRNESS,
    THRIFT,
    SWITCHING,
    UNCERTAINTY,
    TURNING,
    RATE_NOW,
    RATE_GAP,
    HARVEST_GAP,
    POWER_NOW,
    SPLIT_NOW,
    IS_INITIALISED,
    IS_FIRST,
    ROUNDS,
    RUNNER_UP,
    SPREAD,
    BEHIND,
    NOISE,
    LANE,
    LANE_DISTANCE,
) = range(29)
FEATURES = 29
UNPROTECTED, IGNORES_HARVEST, IGNORES_RATE, FAVOURED, HELD, INHERITS, PROMISE, REGRET = range(8)
CHOICES, ADVICE = 6, 8
"""The first five are logits: that a start nulls no interference at this user, ignores its harvest, ignores its rate,
gives it most of the spare power, or keeps its floor of power whatever that costs. The rest count as means over the
users: the logit that a start begins from the best phases so far; what refining a start will gain; and the logarithm of
what another round will gain."""


class Guide(NamedTuple):
    direct: Any
    """[ADVICE, FEATURES]."""
    read: Any
    """[width, FEATURES]; a width of 0 leaves the network out."""
    mix: Any
    """[width, 3·width]: from a user's own vector, its neighbours' messages, and the mean of all."""
    write: Any
    """[ADVICE, width]."""


class Activations(NamedTuple):
    own: Table
    messages: Table
    gathered: Table
    hidden: Table
    learned: Table
    advice: Table


def new_activations(arena: Arena, users: int, width: int) -> Activations:
    return Activations(
        matrix(arena, width, users),
        matrix(arena, width, users),
        matrix(arena, 3 * width, users),
        matrix(arena, width, users),
        matrix(arena, ADVICE, users),
        matrix(arena, ADVICE, users),
    )


def _level(ratio: Lanes) -> Lanes:
    return 0.25 * log(clip(ratio, 1e-3, 1e5))


def _bounded(x: Lanes, half: float) -> Lanes:
    return x / (x + half)


def describe_draw(setting: Setting, draw: Draw, channel: Channel, features: Table, overlaps: Table) -> None:
    """The features that the prices and the channel give, and each pair's squared correlation."""
    count, pressure = setting.users, 0.0
    for k in down(count):
        gain = channel.gram[k, k].real + TINY
        demand = draw.useful_input[k] * essential(draw, k) / gain
        features[DEMAND, k], features[SNR, k] = _level(demand * count), _level(gain / count)
        pressure += summed(at_most(demand, 100.0), k)
        for j in across(count):
            overlap = squared(channel.gram[k, j]) / (gain * (channel.gram[j, j].real + TINY))
            overlaps[k, j] = where(same(k, j, gain), 0.0, overlap)
    for k in down(count):
        features[ONE, k], features[PRESSURE, k] = 1.0, _level(pressure)
        features[RATE_LEVEL, k], features[WORTH, k] = (
            _bounded(draw.levels[0, k], 3.0),
            _bounded(draw.rate_weight[k], 1.0),
        )
        features[RATE_PRICE, k] = _bounded(draw.prices[0, k], 10.0)
        features[HARVEST_PRICE, k] = _bounded(draw.prices[LEVELS, k] + draw.prices[TOP, k], 20.0)
        features[CROWDING, k], features[FEWNESS, k] = min(count / setting.antennas, 2.0), count**-0.5
        features[FAIRNESS, k], features[THRIFT, k] = 1.0 * (setting.least_weight > 0), 1.0 * setting.scales_power
        features[SWITCHING, k], features[TURNING, k] = 1.0 * setting.switches_time, 1.0 * setting.turns
        features[UNCERTAINTY, k] = setting.csi_uncertainty**0.5 + _bounded(draw.error[OTHER, k], 10.0)


def describe_design(setting: Setting, draw: Draw, beams: Beams, users: Users, features: Table, exists: bool) -> None:
    """The features of a design, or zeros if there is none yet."""
    for k in down(setting.users):
        if exists:
            features[RATE_NOW, k] = 2.0 * _bounded(users.rates[k], 6.0)
            features[RATE_GAP, k] = _bounded(at_least(draw.levels[0, k] - users.rates[k], 0.0), 0.3)
            features[HARVEST_GAP, k] = _bounded(
                at_least(draw.levels[TOP, k] * essential(draw, k) - users.harvests[k], 0.0), 0.2
            )
            features[POWER_NOW, k] = _level(beams.energies[k] * beams.scale[0] * setting.users)
            features[SPLIT_NOW, k] = _level(users.splits[k])
        else:
            for feature in range(RATE_NOW, SPLIT_NOW + 1):
                features[feature, k] = 0.0


def advise(guide: Guide, activations: Activations, features: Table, overlaps: Table, users: int) -> None:
    """Fill `activations.advice`."""
    width = len(guide.read)
    product(activations.advice, shared(guide.direct), features, ADVICE, FEATURES, users)
    if width == 0:
        return
    product(activations.own, shared(guide.read), features, width, FEATURES, users)
    for unit in down(width):
        for k in across(users):
            activations.own[unit, k] = at_least(activations.own[unit, k], 0.0)
    product(activations.messages, activations.own, overlaps, width, users, users)
    of_neighbours, of_all = rows_from(activations.gathered, width), rows_from(activations.gathered, 2 * width)
    for unit in down(width):
        total = 0.0
        for k in across(users):
            total += summed(activations.own[unit, k], k)
        for k in across(users):
            activations.gathered[unit, k], of_all[unit, k] = activations.own[unit, k], total * (1.0 / users)
            of_neighbours[unit, k] = _bounded(activations.messages[unit, k], 1.0)
    product(activations.hidden, shared(guide.mix), activations.gathered, width, 3 * width, users)
    for unit in down(width):
        for k in across(users):
            activations.hidden[unit, k] = at_least(activations.hidden[unit, k], 0.0)
    product(activations.learned, shared(guide.write), activations.hidden, ADVICE, width, users)
    for item in down(ADVICE):
        for k in across(users):
            activations.advice[item, k] = activations.advice[item, k] + activations.learned[item, k]


def consensus(activations: Activations, item: int, users: int) -> Lanes:
    """One item of advice, as a mean over the users."""
    total = 0.0
    for k in across(users):
        total += summed(activations.advice[item, k], k)
    return total * (1.0 / users)
