"""The random numbers that set the starts apart. Every draw shares them, so an action depends on its own draw alone."""

import math
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from agents.optimiser.guide import CHOICES, HELD, IGNORES_HARVEST, IGNORES_RATE, INHERITS
from agents.optimiser.lanes.notation import LANES
from agents.optimiser.tables import FULL_SERVICE, LEAST_SERVICE, NO_SERVICE
from polar_env.arrays import Real
from polar_env.data.sampler import generator

OFFSET, KICK = 0, 1
"""The rows of `RandomNumbers.phases`."""
LEFT_OUT, FOLLOWS, URGENCY = range(3)
"""Rows of `RandomNumbers.variants`, for selecting users: the service of those that a start leaves out, which is full if
it makes no selection; 1 if it selects whenever the best design does; and a factor on the rate's penalty."""
UNIFORM, UNIFORM_PHASE = range(3, 5)
"""1 if a start begins with one polarization at every node, and that polarization's phase."""
HOLDS_USERS, HOLDS_ANTENNAS, HELD_SHARE, SLOPE, INTERCEPT = range(5, 10)
"""On a coarse grid: 1 if a fresh start holds the users' phases, or the antennas'; the share of the phases that a start
from the best design holds; and two numbers that pick those."""
VARIANTS = 10

CYCLE, STRAYING = 16, 0.75
"""The guide's logits of straying from the plain start rise by the second times the logarithm of the rounds. Left to
rise, they would make every late start useless, so that rise is undone after each cycle of this many rounds."""
KICKED_USERS = 2.5
"""The users whose phases a start from the best ones turns, on average."""
SELECTION_SPREAD = 0.3
"""The greatest scale of the noise on the logarithm of a user's value."""
FIRST_URGENCY = 2.0
"""A short search should seldom spend a start on dropping a user whom a little power would satisfy."""
FOLLOWING_ROUNDS = 6
"""For this long two lanes select users whenever the best design does, and after that one."""
UNIFORM_ROUND = 2
"""Its lanes begin from the two slants and the two circular polarizations. On a coarse grid the next holds them."""
HOLDING_SHARE = 0.5
"""Of the starts, on a coarse grid."""


class RandomNumbers(NamedTuple):
    thresholds: Any
    """[rounds, CHOICES, K, lanes], logistic: a choice is made if its logit is above this."""
    noise_features: Any
    """[rounds, 3, 1, lanes]: features that differ from lane to lane."""
    phases: Any
    """[rounds, starts, 2, K, lanes]: the users' offsets in a fresh start, and in one from the best phases so far."""
    factors: Any
    """[rounds, K, 1, lanes]: what the users' values are scaled by, in selecting whom to serve."""
    variants: Any
    """[rounds, VARIANTS, 1, lanes]."""


@lru_cache(maxsize=8)
def random_numbers_for(
    users: int, rounds: int, starts: int, seed: int, scales_power: bool, coarse: bool
) -> RandomNumbers:
    """Each kind has its own branch of the seed, so more rounds begin with the same ones."""
    branch = partial(generator, seed, "agent")
    thresholds = branch(0).logistic(size=(rounds, CHOICES, users, LANES))
    thresholds[0, :, :, 0] = 0
    done = np.arange(1, rounds)
    thresholds[1:, :HELD] += STRAYING * np.log(done / (1 + (done - 1) % CYCLE))[:, None, None, None]
    if scales_power:  # Sending nearly nothing is a basin of its own, so one start gives up every level.
        thresholds[0, [IGNORES_HARVEST, IGNORES_RATE], :, -1] = -np.inf
    noise_features = np.empty((rounds, 3, 1, LANES))
    places = np.linspace(-1, 1, LANES)
    noise_features[:, 0], noise_features[:, 1], noise_features[:, 2] = (
        branch(1).normal(size=(rounds, 1, LANES)),
        places,
        abs(places),
    )
    offsets, kicks, chances = branch(2).random((rounds, starts, 3, users, LANES)).transpose(2, 0, 1, 3, 4)
    offsets[0, 0, :, 0] = 0
    kicks = (0.25 + 0.5 * kicks) * (chances < min(KICKED_USERS / users, 0.4))
    spreads = SELECTION_SPREAD * branch(4).random((rounds, 1, 1, LANES))
    spreads[0, ..., 1] = 1e-9  # Just enough to break ties.
    factors = np.exp(spreads * branch(5).logistic(size=(rounds, users, 1, LANES)))
    variants = _variants(branch(3), rounds, coarse)
    thresholds[:, INHERITS] = np.where(variants[:, UNIFORM] > 0, np.inf, thresholds[:, INHERITS])
    return RandomNumbers(thresholds, noise_features, 2 * math.pi * np.stack([offsets, kicks], 2), factors, variants)


def _variants(rng: np.random.Generator, rounds: int, coarse: bool) -> Real:
    variants, lanes = rng.random((rounds, VARIANTS, 1, LANES)), np.arange(LANES)
    variants[:, LEFT_OUT], variants[:, FOLLOWS], variants[:, URGENCY] = FULL_SERVICE, lanes % 2, 1
    variants[0::2, LEFT_OUT, :, 1], variants[1::2, LEFT_OUT, :, 3] = NO_SERVICE, LEAST_SERVICE
    variants[FOLLOWING_ROUNDS:, FOLLOWS, :, 3] = 0
    variants[0, URGENCY] = FIRST_URGENCY

    variants[:, UNIFORM], variants[:, UNIFORM_PHASE] = 0, lanes * (2 * math.pi / LANES)
    variants[UNIFORM_ROUND : UNIFORM_ROUND + 1 + coarse, UNIFORM] = 1

    variants[:, HOLDS_USERS], variants[:, HOLDS_ANTENNAS] = coarse * (variants[:, HOLDS_USERS] > 1 - HOLDING_SHARE), 0
    variants[0, HOLDS_USERS] = coarse * (lanes > 0)
    variants[UNIFORM_ROUND + 1 : UNIFORM_ROUND + 2, [HOLDS_USERS, HOLDS_ANTENNAS]] = coarse
    freed = variants[:, HELD_SHARE] / HOLDING_SHARE  # Those that hold any hold from about half to all.
    variants[:, HELD_SHARE] = np.where(coarse & (freed < 1), 1.1 - 0.55 * freed, 0)
    return variants
