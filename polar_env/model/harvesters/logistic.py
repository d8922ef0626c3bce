"""The saturating harvester of Boshkovska, Ng, Zlatanov and Schober."""

import math

import numpy as np

from polar_env.arrays import Real, at_most, namespace
from polar_env.model.fields import ScenarioFields
from polar_env.units import watts


class Logistic:
    """P = M·(1 - exp(-a·x)) / (1 + exp(-a·(x - b))): a logistic curve moved and scaled to start at zero."""

    def __init__(self, scenario: ScenarioFields) -> None:
        self.saturation_w = watts(scenario.harvester_saturation_dbm)
        self.steepness = scenario.harvester_steepness_per_w
        self.offset = self.steepness * watts(scenario.harvester_midpoint_dbm)

    def output_w(self, input_w: Real) -> Real:
        xp = namespace(input_w)
        drive = self.steepness * input_w
        return self.saturation_w * -xp.expm1(-drive) / (1 + xp.exp(at_most(self.offset - drive, 80.0)))

    def input_w(self, output_w: float) -> float:
        level = output_w / self.saturation_w
        if level >= 1:
            return math.inf
        return float(np.logaddexp(0, math.log(level) + self.offset) - math.log1p(-level)) / self.steepness
