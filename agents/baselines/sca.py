"""`sca`: alternating successive convex approximation, on CVXPY."""

from typing import Annotated

import numpy as np
from pydantic import Field

from agents.base import Options, Solver
from agents.baselines.sca_subproblem import Subproblem
from agents.optimiser.prices import Reception
from polar_env import Design, InputError, Scenario
from polar_env.arrays import TINY, Array, rotor, squared, total
from polar_env.closed_forms.beams import BeamFamily, complete, rzf_weight, unit_beams
from polar_env.closed_forms.phases import Ports, aligned_rows
from polar_env.model.score import received_w

MAX_COEFFICIENTS = 2**15
FIRST_TRUST_RAD, LEAST_TRUST_RAD = 0.3, 0.01
TOLERANCE = 1e-3
START_LOADINGS = (1.0, 1e-1, 1e-2, 1e-3)
"""Multiples of `rzf`'s λ. The best is the start: softer nulls leave more power to harvest."""


class ScaOptions(Options):
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 30
    """The most rounds, each a beam step and a phase step."""


class Sca(Solver):
    """From a regularised precoder, alternates a step of the beams and splits with one that also turns the phases.

    A step is kept only if it raises the true reward. When the solver fails, the last good design stands and
    `solver_failures` rises by one.
    """

    options_class = ScaOptions

    def __init__(self, scenario: Scenario, options: ScaOptions) -> None:
        super().__init__(scenario, options)
        if scenario.harvester != "linear":
            raise InputError(f"sca cannot honour harvester={scenario.harvester!r}: its subproblem needs a linear one")
        size = scenario.num_users**2 * (scenario.num_users + scenario.num_antennas)
        if size > MAX_COEFFICIENTS:
            raise InputError(f"sca takes K²(K + N) up to {MAX_COEFFICIENTS}, got {size}; use wmmse or multistart")
        self.iterations, self.subproblem, self.solver_failures = options.iterations, Subproblem(scenario), 0

    def solve(self, channels: Array) -> Design:
        ports = Ports.of(self.scenario, channels)
        differences, rows = aligned_rows(self.scenario, ports)
        weights = np.multiply.outer(START_LOADINGS, np.full(rows.shape[:2], rzf_weight(self.scenario)))
        starts = unit_beams(BeamFamily.of(rows, weights).directions(rows), 1.0)
        rewards = Reception.of(self.scenario, *received_w(self.scenario, rows, starts)).reward
        beams = starts[rewards.argmax(0), np.arange(len(rows))]
        for draw in range(len(channels)):
            one = Ports(*(part[draw] for part in ports))
            differences[draw], beams[draw] = self._ascend(one, differences[draw], beams[draw])
        return complete(self.scenario, ports.rows(differences), differences, beams, total(squared(beams)))

    def _ascend(self, ports: Ports, differences: Array, beams: Array) -> tuple[Array, Array]:
        scenario = self.scenario
        trust = FIRST_TRUST_RAD if scenario.polarization == "adaptive" and scenario.phase_bits is None else 0.0
        got = Reception.of(scenario, *received_w(scenario, ports.rows(differences), beams))
        for _ in range(self.iterations):
            before = got.reward
            for region in (0.0, trust) if trust >= LEAST_TRUST_RAD else (0.0,):
                step = self.subproblem.solve(ports.parts(rotor(-differences)), beams, got, region)
                if step is None:
                    self.solver_failures += 1
                    continue
                # The least beams that give the planned amplitudes on the turned channel keep the nulls exact.
                rows = ports.rows(differences + step[0])
                trial = (np.linalg.pinv(rows) @ step[1]).T
                trial /= np.linalg.norm(trial) + TINY
                reception = Reception.of(scenario, *received_w(scenario, rows, trial))
                if reception.reward > got.reward:
                    differences, beams, got = differences + step[0], trial, reception
                elif region:
                    trust /= 2
                    before = -np.inf  # A smaller region may still gain.
            if got.reward - before < TOLERANCE:
                break
        return differences, beams
