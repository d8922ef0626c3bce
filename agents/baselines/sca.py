"""`sca`: alternating successive convex approximation, on CVXPY."""

from typing import Annotated

import numpy as np
from pydantic import Field

from agents.baselines.closed_form import Baseline
from agents.baselines.sca_subproblem import Iterate, Subproblem
from agents.estimators.estimate import Estimate
from agents.estimators.solver import EstimatorOptions
from polar_env import Design, InputError, Scenario
from polar_env.arrays import TINY, Beams, PerUser, Real, phasor, squared, total
from polar_env.closed_forms.beams import complete, rzf_beams, rzf_weight, unit_beams
from polar_env.closed_forms.phases import Ports
from polar_env.model.support import STANDARD_FIELDS, Support

MAX_COEFFICIENTS = 2**15
FIRST_TRUST_RAD, LEAST_TRUST_RAD = 0.3, 0.01
TOLERANCE = 1e-3
START_LOADINGS = (1.0, 1e-1, 1e-2, 1e-3)
"""Multiples of `rzf`'s λ. The best is the start: softer nulls leave more power to harvest."""


class ScaOptions(EstimatorOptions):
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 30
    """The most rounds, each a beam step and a phase step."""


class Sca(Baseline):
    """From a regularised precoder, alternates a step of the beams and splits with one that also moves the phases.

    A step is kept only if it raises the true reward, or its mean under an estimation error. When the solver fails,
    the last good design stands and `solver_failures` rises by one.
    """

    options_class = ScaOptions
    support = Support(
        *STANDARD_FIELDS,
        objective=lambda parts: parts.objective.is_weighted_sum,
        harvester=lambda parts: parts.harvester.is_linear,
        polarization=("adaptive", "switchable-slant", "linear", "circular", "slant"),
    )

    def __init__(self, scenario: Scenario, options: ScaOptions) -> None:
        super().__init__(scenario, options)
        size = scenario.num_users**2 * (scenario.num_users + self.plain.num_antennas)
        if size > MAX_COEFFICIENTS:
            raise InputError(f"sca takes K²(K + N) up to {MAX_COEFFICIENTS}, got {size}; use wmmse or multistart")
        self.iterations, self.subproblem, self.solver_failures = options.iterations, Subproblem(self.plain), 0

    def solve_plain(self, estimate: Estimate) -> Design:
        (ports, differences, _, rows), error_w = self.planned(estimate)
        weights = np.multiply.outer(START_LOADINGS, np.full(rows.shape[:2], rzf_weight(self.plain, error_w)))
        starts = unit_beams(rzf_beams(rows.conj(), weights), 1.0)
        beams = starts[Iterate.of(self.plain, rows, starts, error_w).reward.argmax(0), np.arange(len(rows))]
        for draw in range(len(rows)):
            one, one_error_w = Ports(*(part[draw] for part in ports)), None if error_w is None else error_w[draw]
            differences[draw], beams[draw] = self._ascend(one, one_error_w, differences[draw], beams[draw])
        shares = total(squared(beams))
        return complete(self.plain, ports.rows(differences), differences, beams, shares, error_w=error_w)

    def _ascend(self, ports: Ports, error_w: PerUser | None, differences: Real, beams: Beams) -> tuple[Real, Beams]:
        scenario = self.plain
        trust = FIRST_TRUST_RAD if self.smooth_phases else 0.0
        got = Iterate.of(scenario, ports.rows(differences), beams, error_w)
        for _ in range(self.iterations):
            before = float(got.reward)
            for region in (0.0, trust) if trust >= LEAST_TRUST_RAD else (0.0,):
                step = self.subproblem.solve(ports.parts(phasor(-differences)), beams, got, region)
                if step is None:
                    self.solver_failures += 1
                    continue
                # The least beams that give the planned amplitudes at the new phases keep the nulls exact.
                rows = ports.rows(differences + step[0])
                trial = (np.linalg.pinv(rows) @ step[1]).T
                trial /= np.linalg.norm(trial) + TINY
                tried = Iterate.of(scenario, rows, trial, error_w)
                if tried.reward > got.reward:
                    differences, beams, got = differences + step[0], trial, tried
                elif region:
                    trust /= 2
                    before = -np.inf  # A smaller region may still gain.
            if got.reward - before < TOLERANCE:
                break
        return differences, beams
