"""Harvester models: the power stored from the radio power that reaches the rectifier."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from polar_env.arrays import Array
from polar_env.model.harvesters.linear import Linear
from polar_env.model.harvesters.logistic import Logistic

if TYPE_CHECKING:
    from polar_env.model.scenario import Scenario


class Harvester(Protocol):
    """A curve that rises from zero."""

    def output_w(self, input_w: Array) -> Array:
        """The harvested power."""

    def input_w(self, output_w: float) -> float:
        """The input that gives `output_w`; infinite if none does."""


HARVESTERS: dict[str, Callable[[Scenario], Harvester]] = {"linear": Linear, "logistic": Logistic}


def harvester_of(scenario: Scenario) -> Harvester:
    return HARVESTERS[scenario.harvester](scenario)
