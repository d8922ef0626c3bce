"""The paper's harvester."""

from __future__ import annotations

from typing import TYPE_CHECKING

from polar_env.arrays import Array

if TYPE_CHECKING:
    from polar_env.model.scenario import Scenario


class Linear:
    """P = χ·x."""

    def __init__(self, scenario: Scenario) -> None:
        self.efficiency = scenario.harvest_efficiency

    def output_w(self, input_w: Array) -> Array:
        return self.efficiency * input_w

    def input_w(self, output_w: float) -> float:
        return output_w / self.efficiency
