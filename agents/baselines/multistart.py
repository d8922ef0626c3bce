"""`multistart`, the reference."""

import math
from typing import Annotated

from pydantic import Field

from agents.base import Options
from agents.optimiser.constant_rule import ConstantRule
from agents.optimiser.iteration import Problem
from agents.optimiser.search import Best, search
from agents.optimiser.searching import SearchingSolver
from polar_env import Scenario


class MultistartOptions(Options):
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0
    """Scales the time spent: starts and layers each grow as its square root."""


class Multistart(SearchingSolver):
    """Ascent from many starts, of which the poor ones are dropped early."""

    options_class = MultistartOptions
    STAGES = ((48, 20), (12, 40), (4, 120))

    def __init__(self, scenario: Scenario, options: MultistartOptions) -> None:
        super().__init__(scenario, options)
        scale, self.seed = options.effort**0.5, options.seed
        self.polishing_steps = math.ceil(600 * scale)
        self.stages = self.within_memory([(starts * scale, layers * scale) for starts, layers in self.STAGES])

    def bytes_per_draw(self) -> int:
        return super().bytes_per_draw() * self.stages[0].starts // 4

    def find(self, problem: Problem) -> Best:
        return search(problem, ConstantRule(), self.stages, self.seed)
