"""`multistart`, the reference."""

import math
from typing import Annotated

from pydantic import Field

from agents.base import Options
from agents.optimiser.constants import constant_rule
from agents.optimiser.search import opening_steps, quick_effort, starts_a_lane, step_work
from agents.optimiser.solver import SearchingSolver
from polar_env import Scenario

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
        # With more users than antennas, whom to serve is a choice among many, and results that agree prove less.
        overload = min(max(scenario.num_users / scenario.num_antennas, 1.0) ** 3, 6.0)
        effort = quick_effort(scenario)._replace(
            starts=starts_a_lane(scenario),
            least_rounds=math.ceil(9 * overload * scale),
            most_rounds=math.ceil(100 * scale),
            worthwhile=2e-4 / scale,
            tolerance=2e-4,
            most_steps=scale * max(WORK / step_work(scenario), LEAST_STEPS),
            lap_steps=16,
            most_laps=16,
        )
        rule = constant_rule(scenario.num_users / scenario.num_antennas, 2 * opening_steps(scenario))
        super().__init__(scenario, options, rule, effort)
