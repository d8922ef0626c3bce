"""What the users ask for, and how far a design falls short of it."""

from functools import cached_property

import numpy as np

from polar_env.arrays import Mask, PerUser, at_least, beside
from polar_env.model.fields import ScenarioFields
from polar_env.model.harvesters import Harvester

FEASIBILITY_TOLERANCE = 1e-4
"""A threshold counts as met when it is missed by at most this share of itself."""
UNREACHABLE_W = 1e40
"""Stands for the input that a harvester needs when no input is enough."""


def shared_or_each(values: PerUser) -> float | PerUser:
    """One number if all users have the same, which is faster to compute with; otherwise all K."""
    return float(values[0]) if (values == values[0]).all() else values


class Thresholds:
    """The users' thresholds. Each attribute is one number if all users share it, and otherwise [K]."""

    def __init__(self, scenario: ScenarioFields, harvester: Harvester) -> None:
        self._harvester, self._each_w = harvester, scenario.harvest_thresholds_w
        self.rate = shared_or_each(scenario.rate_thresholds)
        """R_th."""
        self.harvests = shared_or_each(1.0 * (self._each_w > 0))
        """1 for a user with a harvesting threshold, and 0 for one without."""
        self.harvest_w = shared_or_each(np.where(self._each_w > 0, self._each_w, np.inf))
        """P_th, for dividing by: infinite for a user without one."""
        self.sinr = shared_or_each(2 ** np.minimum(scenario.rate_thresholds, 200) - 1)
        """The SINR that gives R_th, held below what overflows."""

    @cached_property
    def input_w(self) -> float | PerUser:
        """The input at which the harvester gives P_th."""
        return self.input_for(1.0)

    def input_for(self, share: float) -> float | PerUser:
        """The input at which the harvester gives this share of P_th."""
        levels_w, users = np.unique(self._each_w, return_inverse=True)
        inputs_w = [min(self._harvester.input_w(share * float(level_w)), UNREACHABLE_W) for level_w in levels_w]
        return shared_or_each(np.array(inputs_w)[users])

    def shortfalls(self, rates: PerUser, harvested_w: PerUser) -> tuple[PerUser, PerUser]:
        """Each user's relu(R_th - R_k) and relu(1 - P_k / P_th)."""
        return (
            at_least(beside(self.rate, rates) - rates, 0.0),
            at_least(beside(self.harvests, rates) - harvested_w / beside(self.harvest_w, rates), 0.0),
        )

    def met(self, rate_gaps: PerUser, harvest_gaps: PerUser) -> tuple[Mask, Mask]:
        """Whether each user's rate shortfall, and its harvesting shortfall, is within the tolerance."""
        decodes = rate_gaps <= beside(FEASIBILITY_TOLERANCE * self.rate, rate_gaps)
        return decodes, harvest_gaps <= FEASIBILITY_TOLERANCE
