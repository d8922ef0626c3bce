"""The guide of the search. It proposes starts, foretells which will win, and says what another round is worth.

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
from agents.optimiser.powering import essential
from agents.optimiser.problem import LEVELS, TOP, Draw, Setting
from agents.optimiser.workspace import Beams, Channel, Users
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
    DOUBT,
    TURNING,
    RATE_NOW,
    RATE_GAP,
    HARVEST_GAP,
    POWER_NOW,
    SPLIT_NOW,
    IS_OPENED,
    IS_FIRST,
    ROUNDS,
    RUNNER_UP,
    SPREAD,
    BEHIND,
    WHIM,
    LANE,
    LANE_BEND,
) = range(29)
FEATURES = 29
LOOSE, STARVED, MUTED, FAVOURED, HELD, INHERITS, PROMISE, REGRET = range(8)
CHOICES, ADVICE = 6, 8
"""The first five are logits: that a start nulls no interference at this user, ignores its harvest, ignores its rate,
gives it most of the spare power, or keeps its floor of power whatever that costs. The rest count as means over the
users: the logit that a start begins from the best phases so far; what an opened start will gain; and the logarithm of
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


class Thought(NamedTuple):
    own: Table
    messages: Table
    gathered: Table
    hidden: Table
    learned: Table
    advice: Table


def new_thought(arena: Arena, users: int, width: int) -> Thought:
    return Thought(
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
        demand = draw.needed_input[k] * essential(draw, k) / gain
        features[DEMAND, k], features[SNR, k] = _level(demand * count), _level(gain / count)
        pressure += summed(at_most(demand, 100.0), k)
        for j in across(count):
            overlap = squared(channel.gram[k, j]) / (gain * (channel.gram[j, j].real + TINY))
            overlaps[k, j] = where(same(k, j, gain), 0.0, overlap)
    for k in down(count):
        features[ONE, k], features[PRESSURE, k] = 1.0, _level(pressure)
        features[RATE_LEVEL, k], features[WORTH, k] = (
            _bounded(draw.levels[0, k], 3.0),
            _bounded(draw.rate_worth[k], 1.0),
        )
        features[RATE_PRICE, k] = _bounded(draw.prices[0, k], 10.0)
        features[HARVEST_PRICE, k] = _bounded(draw.prices[LEVELS, k] + draw.prices[TOP, k], 20.0)
        features[CROWDING, k], features[FEWNESS, k] = min(count / setting.antennas, 2.0), count**-0.5
        features[FAIRNESS, k], features[THRIFT, k] = 1.0 * (setting.least_weight > 0), 1.0 * setting.scales_power
        features[SWITCHING, k], features[TURNING, k] = 1.0 * setting.switches_time, 1.0 * setting.turns
        features[DOUBT, k] = setting.csi_uncertainty**0.5 + _bounded(draw.error[k], 10.0)


def describe_design(setting: Setting, draw: Draw, beams: Beams, users: Users, features: Table, exists: bool) -> None:
    """The features of a settled design, or zeros if there is none yet."""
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


def advise(guide: Guide, thought: Thought, features: Table, overlaps: Table, users: int) -> None:
    """Fill `thought.advice`."""
    width = len(guide.read)
    product(thought.advice, shared(guide.direct), features, ADVICE, FEATURES, users)
    if width == 0:
        return
    product(thought.own, shared(guide.read), features, width, FEATURES, users)
    for unit in down(width):
        for k in across(users):
            thought.own[unit, k] = at_least(thought.own[unit, k], 0.0)
    product(thought.messages, thought.own, overlaps, width, users, users)
    of_neighbours, of_all = rows_from(thought.gathered, width), rows_from(thought.gathered, 2 * width)
    for unit in down(width):
        total = 0.0
        for k in across(users):
            total += summed(thought.own[unit, k], k)
        for k in across(users):
            thought.gathered[unit, k], of_all[unit, k] = thought.own[unit, k], total * (1.0 / users)
            of_neighbours[unit, k] = _bounded(thought.messages[unit, k], 1.0)
    product(thought.hidden, shared(guide.mix), thought.gathered, width, 3 * width, users)
    for unit in down(width):
        for k in across(users):
            thought.hidden[unit, k] = at_least(thought.hidden[unit, k], 0.0)
    product(thought.learned, shared(guide.write), thought.hidden, ADVICE, width, users)
    for item in down(ADVICE):
        for k in across(users):
            thought.advice[item, k] = thought.advice[item, k] + thought.learned[item, k]


def consensus(thought: Thought, item: int, users: int) -> Lanes:
    """One item of advice, as a mean over the users."""
    total = 0.0
    for k in across(users):
        total += summed(thought.advice[item, k], k)
    return total * (1.0 / users)
