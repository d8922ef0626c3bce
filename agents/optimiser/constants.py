"""The search steered by constants, which an evolution strategy tuned on training draws of seventeen scenarios."""

import math

import numpy as np

from agents.optimiser import guide, initialisation
from agents.optimiser.starts import Rule
from agents.optimiser.tables import STEP_FEATURES, STEP_OUTPUTS
from polar_env.arrays import Real

ADVICE: dict[int, dict[int, float]] = {
    # Starts stray further from plain nulling as harvesting asks for more of the power, and as the rounds go by.
    guide.UNPROTECTED: {
        guide.ONE: -4.0,
        guide.PRESSURE: 7.0,
        guide.NOISE: 0.8,
        guide.IS_FIRST: -2.5,
        guide.ROUNDS: 1.5,
    },
    guide.IGNORES_HARVEST: {
        guide.ONE: -4.5,
        guide.PRESSURE: 2.3,
        guide.DEMAND: 1.0,
        guide.IS_FIRST: -2.5,
        guide.ROUNDS: 1.5,
    },
    guide.IGNORES_RATE: {
        guide.ONE: -7.0,
        guide.PRESSURE: 3.0,
        guide.CROWDING: 2.2,
        guide.RATE_GAP: 1.0,
        guide.IS_FIRST: -2.5,
        guide.ROUNDS: 1.5,
    },
    guide.FAVOURED: {guide.ONE: -5.0, guide.PRESSURE: 2.5, guide.FEWNESS: 2.0, guide.IS_FIRST: -4.0, guide.ROUNDS: 1.5},
    guide.HELD: {guide.ONE: 3.2, guide.PRESSURE: -6.0, guide.NOISE: 1.9},
    guide.INHERITS: {guide.ONE: 0.5},
    guide.PROMISE: {guide.ONE: 0.5},
    # Another round gains about the spread of the best four results, over the rounds so far.
    guide.REGRET: {guide.ONE: math.log(1e-3), guide.SPREAD: 4.0, guide.ROUNDS: -2.0},
}
"""The weight of each feature in each item of the guide's advice."""
LOG_RATE, RATE_DECAY, STEADINESS_GAIN = 0.3, 0.8, 0.65
"""A phase's log rate at first, its fall over the initialisation, and its rise while the gradient keeps its sign."""
SOFTENING = 2.75
"""The logarithm of the first D over `rzf`'s, on a full array."""
BALANCING_RATES, CLOSING_RATES = (0.28, 0.47, 0.9, 0.27), (0.6, 0.8, 0.9, 0.27)
"""How far each step of an initialisation moves D, the shares and the two floors, and how far each closing step."""


def constant_direct(advice: dict[int, dict[int, float]] = ADVICE) -> Real:
    """The guide's linear map."""
    direct = np.zeros((guide.ADVICE, guide.FEATURES))
    for item, weights in advice.items():
        direct[item, list(weights)] = list(weights.values())
    return direct


def advised(rule: Rule, advice: dict[int, dict[int, float]]) -> Rule:
    """The rule, with more weights added to its guide's linear map."""
    return rule._replace(guide=rule.guide._replace(direct=rule.guide.direct + constant_direct(advice)))


def constant_rates(steps: int) -> Real:
    """The first step moves little but the phases."""
    first = np.where(np.arange(steps) > 0, 1.0, 0.1)[:, None] * BALANCING_RATES
    return np.concatenate([first, np.tile(CLOSING_RATES, (initialisation.CLOSING_STEPS, 1))])


def constant_rule(crowding: float, steps: int) -> Rule:
    """For an initialisation of this many steps, with this many users an antenna."""
    progress, steadiness, one = units = range(3)
    either = [initialisation.IS_ANTENNA, initialisation.IS_USER]
    read, write = np.zeros((steps, len(units), STEP_FEATURES)), np.zeros((STEP_OUTPUTS, len(units)))
    read[:, progress, either] = np.linspace(0, 1, steps)[:, None]
    read[:, steadiness, [initialisation.STEADINESS, *either]] = 2.0, 1.0, 1.0
    read[:, one, either] = 1.0
    write[initialisation.LOG_RATE] = -RATE_DECAY, STEADINESS_GAIN, LOG_RATE - STEADINESS_GAIN
    phase_rule = initialisation.PhaseRule(read, write, np.exp([SOFTENING * min(crowding, 1.0)]), constant_rates(steps))
    unused = np.zeros((0, guide.FEATURES)), np.zeros((0, 0)), np.zeros((guide.ADVICE, 0))
    return Rule(phase_rule, guide.Guide(constant_direct(), *unused))
