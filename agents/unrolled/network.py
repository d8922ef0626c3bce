"""The weights of `unrolled-gnn`, and the rule for the search that they make. NumPy or torch."""

import math
from functools import partial
from typing import Any

import numpy as np

from agents.optimiser.constants import constant_direct, constant_rates
from agents.optimiser.guide import ADVICE, FEATURES, Guide
from agents.optimiser.initialisation import IS_ANTENNA, PhaseRule
from agents.optimiser.starts import Rule
from agents.optimiser.tables import STEP_OUTPUTS
from polar_env import Scenario
from polar_env.arrays import Real, like, namespace

PHASE_WIDTH, GUIDE_WIDTH = 12, 12
INITIAL_STEPS = 10
FEATURE_SCALES, FEATURE_OFFSETS = (1.0, 0.25, 2.0, 1.0, 1.0), (-1.0, 1.0, 0.0, 0.0, 0.0)
"""These bring a phase's features to order one."""
SETTING = 3
"""The numbers that describe a scenario to the initialisation: 1, its users an antenna, and √δ."""
PHASE_WEIGHTS = ("phase_read", "phase_write", "opening", "first_weight")
"""Those that steer the phases. They are all that version 1 of the network has in common with this one."""

Weights = dict[str, Any]


def initial_weights(rng: np.random.Generator) -> dict[str, Real]:
    """Random hidden layers under small output layers, so that training starts near the tuned constants."""

    def matrix(outputs: int, inputs: int, scale: float) -> Real:
        return rng.normal(0, scale / math.sqrt(inputs), (outputs, inputs))

    return {
        "phase_read": matrix(PHASE_WIDTH, IS_ANTENNA, 1.0),
        "phase_write": matrix(STEP_OUTPUTS, PHASE_WIDTH, 0.1),
        "opening": matrix(INITIAL_STEPS * 2 * PHASE_WIDTH, SETTING, 0.1),
        "first_weight": np.array([0.0, -4.5]),
        "guide_direct": np.zeros((ADVICE, FEATURES)),
        "guide_read": matrix(GUIDE_WIDTH, FEATURES, 1.5),
        "guide_mix": matrix(GUIDE_WIDTH, 3 * GUIDE_WIDTH, 1.5),
        "guide_write": matrix(ADVICE, GUIDE_WIDTH, 0.01),
    }


def is_version_1(weights: Weights) -> bool:
    return {"victims", *PHASE_WEIGHTS} <= weights.keys()


def migrated(old: Weights, rest: Weights) -> Weights:
    """Version 1 weights in this network. Their initialisation carries over, and `rest` gives what they lack."""
    return rest | {name: old[name] for name in PHASE_WEIGHTS}


def phase_rule_of(weights: Weights, scenario: Scenario, steps: int) -> PhaseRule:
    """A longer initialisation takes some of the trained steps twice."""
    read, xp = weights["phase_read"], namespace(weights["phase_read"])
    crowding = min(scenario.num_users / scenario.num_antennas, 1.0)
    setting = like([1.0, crowding, scenario.csi_uncertainty**0.5], read)
    which = np.linspace(0, INITIAL_STEPS - 1, steps).round().astype(int).tolist()
    by_side = (weights["opening"] @ setting).reshape(INITIAL_STEPS, 2, -1) + read @ like(FEATURE_OFFSETS, read)
    by_feature = xp.broadcast_to(read * like(FEATURE_SCALES, read), (steps, *read.shape))
    return PhaseRule(
        xp.concat([by_feature, by_side[which].mT], axis=2),
        weights["phase_write"],
        xp.exp(-weights["first_weight"] @ setting[:2])[None],
        like(constant_rates(steps), read),
    )


def guide_of(weights: Weights) -> Guide:
    direct = weights["guide_direct"] + like(constant_direct(), weights["guide_direct"])
    return Guide(direct, weights["guide_read"], weights["guide_mix"], weights["guide_write"])


def rule_of(weights: dict[str, Real], scenario: Scenario, steps: int) -> Rule:
    """For the compiled search."""
    plain = partial(np.array, dtype=np.float64, order="C")
    return Rule(PhaseRule(*map(plain, phase_rule_of(weights, scenario, steps))), Guide(*map(plain, guide_of(weights))))
