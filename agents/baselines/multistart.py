"""`multistart`, the reference."""

import math
from typing import Annotated

from pydantic import Field

from agents.base import Options
from agents.optimiser.constants import constant_rule
from agents.optimiser.search import quick_effort, step_work
from agents.optimiser.solver import SearchingSolver
from polar_env import Scenario

OPENING_STEPS = 14
WORK, LEAST_STEPS = 2.2e7, 300
"""What a draw may take, in the units of `step_work`, and in steps however large the array."""


class MultistartOptions(Options):
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0
    """Scales the number of starts, and so the time."""


class Multistart(SearchingSolver):
    """The search under its tuned constants, for as many rounds as it takes for the best results to agree."""

    options_class = MultistartOptions

    def __init__(self, scenario: Scenario, options: MultistartOptions) -> None:
        scale = options.effort
        effort = quick_effort(scenario)._replace(
            least_rounds=math.ceil(6 * scale),
            most_rounds=math.ceil(100 * scale),
            worthwhile=2e-4 / scale,
            tolerance=1e-4,
            most_steps=scale * max(WORK / step_work(scenario), LEAST_STEPS),
            lap_steps=20,
            most_laps=12,
        )
        rule = constant_rule(scenario.num_users / scenario.num_antennas, OPENING_STEPS)
        super().__init__(scenario, options, rule, effort)
