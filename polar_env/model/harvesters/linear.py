"""The paper's harvester."""

from polar_env.arrays import Real
from polar_env.model.fields import ScenarioFields


class Linear:
    """P = χ·x."""

    def __init__(self, scenario: ScenarioFields) -> None:
        self.efficiency = scenario.harvest_efficiency

    def output_w(self, input_w: Real) -> Real:
        return self.efficiency * input_w
