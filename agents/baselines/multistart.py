"""`multistart`, the reference."""

import math
from typing import Annotated

from pydantic import Field

from agents.base import Options
from agents.optimiser import guide
from agents.optimiser.constants import advised, constant_rule
from agents.optimiser.lanes.notation import LANES
from agents.optimiser.search import opening_steps, quick_effort, starts_a_lane, step_work
from agents.optimiser.solver import SearchingSolver
from polar_env import Scenario

WORK, LEAST_STEPS = 2.2e7, 300
"""What a draw may take, in the units of `step_work`, and in steps however large the array."""
LEAST_STARTS, LEAST_OPENING = 36, 18
"""Nine rounds of plain starts, or fewer rounds that each pick the best of several; and the steps of an opening."""
THOROUGH = {
    guide.STARVED: {guide.SWITCHING: 1.5, guide.RATE_GAP: 1.0},
    guide.MUTED: {guide.SWITCHING: 2.0, guide.RATE_GAP: 3.0},
    guide.FAVOURED: {guide.RATE_GAP: 1.5},
    guide.LOOSE: {guide.HARVEST_GAP: 3.0},
    guide.REGRET: {guide.SWITCHING: 2.0, guide.RATE_GAP: 12.0, guide.HARVEST_GAP: 7.0},
}
"""Added to the guide's constants. Where users miss their levels, or must choose between decoding and harvesting, there
are many optima and the best can be rare. The reference then strays further, and searches for longer."""


class MultistartOptions(Options):
    effort: Annotated[float, Field(gt=0, le=100)] = 1.0
    """Scales the number of starts, and so the time."""


class Multistart(SearchingSolver):
    """The search under its tuned constants, for as many rounds as it takes for the best results to agree."""

    options_class = MultistartOptions

    def __init__(self, scenario: Scenario, options: MultistartOptions) -> None:
        scale, starts = options.effort, starts_a_lane(scenario)
        # With more users than antennas, whom to serve is a choice among many, and results that agree prove less.
        overload = min(max(scenario.num_users / scenario.num_antennas, 1.0) ** 3, 6.0)
        effort = quick_effort(scenario)._replace(
            starts=starts,
            least_rounds=math.ceil(LEAST_STARTS * overload * scale / (LANES * starts**0.5)),
            most_rounds=math.ceil(100 * scale),
            worthwhile=2e-4 / scale,
            tolerance=2e-4,
            most_steps=scale * max(WORK / step_work(scenario), LEAST_STEPS),
            most_laps=16,
        )
        rule = constant_rule(scenario.num_users / scenario.num_antennas, max(opening_steps(scenario), LEAST_OPENING))
        super().__init__(scenario, options, advised(rule, THOROUGH), effort)
