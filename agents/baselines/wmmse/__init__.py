"""`wmmse`: the weighted-MMSE iteration, alternating with updates of the phases, the splits and the users' weights."""

from typing import Annotated

import numpy as np
from pydantic import Field

from agents.base import Options, Solver
from agents.baselines.limits import require_the_papers_problem
from agents.baselines.wmmse.rounds import ascend
from agents.baselines.wmmse.users import Demands
from polar_env import Design, Scenario
from polar_env.arrays import Channels, squared, total
from polar_env.closed_forms.beams import complete, rzf_family, unit_beams
from polar_env.closed_forms.doubt import planning_channels
from polar_env.closed_forms.phases import aligned
from polar_env.compiling import kernel
from polar_env.model.components import components_of

_ascend = kernel(ascend)


class WmmseOptions(Options):
    iterations: Annotated[int, Field(ge=1, le=100_000)] = 200
    """The most rounds of updates."""


class Wmmse(Solver):
    """Starts from `rzf`, and keeps the best design seen.

    The beam update is b = (Σ_k c_k h_k h_kᴴ + μI)⁻¹ Σ_k h_k t_k, with c_k = α_k w_k |u_k|² for the MMSE receiver
    u_k and its inverse error w_k. μ has its closed form for a scaled sum-power constraint. With no constraints t_k
    is α_k w_k u_k for user k's own beam, as in the textbook; harvesting adds its weighted tangent.
    """

    options_class = WmmseOptions

    def __init__(self, scenario: Scenario, options: WmmseOptions) -> None:
        super().__init__(scenario, options)
        require_the_papers_problem("wmmse", scenario)
        self.iterations, self.demands = options.iterations, Demands.of(scenario)
        self.turning = components_of(scenario).turns and scenario.phase_bits is None

    def solve(self, channels: Channels) -> Design:
        channels, error_w = planning_channels(self.scenario, channels)
        ports, differences, _, rows = aligned(self.scenario, channels)
        beams = unit_beams(rzf_family(self.scenario, rows, error_w).directions(rows), 1.0)
        parts = np.ascontiguousarray(np.stack(ports, 1))
        differences, beams = np.ascontiguousarray(differences), np.ascontiguousarray(beams)
        errors_w = np.zeros(rows.shape[:2]) if error_w is None else np.ascontiguousarray(error_w)
        for draw in range(len(channels)):
            _ascend(
                self.demands, parts[draw], errors_w[draw], differences[draw], beams[draw], self.iterations, self.turning
            )
        shares = total(squared(beams))
        return complete(self.scenario, ports.rows(differences), differences, beams, shares, error_w=error_w)
