"""`random`, and the linear precoders `mrt`, `zf` and `rzf`."""

from abc import abstractmethod

import numpy as np

from agents.base import BatchedAgent, Options, Solver
from polar_env import Design, Scenario
from polar_env.arrays import Array
from polar_env.closed_forms.beams import complete, rzf_family
from polar_env.closed_forms.phases import Ports, aligned_rows
from polar_env.data.sampler import generator
from polar_env.model.encoding import action_size


class RandomAgent(BatchedAgent):
    """Uniform over the action space."""

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        self.rng = generator(options.seed, "agent")

    def act_on_batch(self, observations: Array) -> Array:
        return 2 * self.rng.random((len(observations), action_size(self.scenario)), np.float32) - 1


class LinearPrecoder(Solver):
    """Aligned phases, equal powers and the best splits. Subclasses give the beams' directions."""

    def solve(self, channels: Array) -> Design:
        differences, rows = aligned_rows(self.scenario, Ports.of(self.scenario, channels))
        return complete(self.scenario, rows, differences, self.directions(rows), 1.0)

    @abstractmethod
    def directions(self, rows: Array) -> Array:
        """Unscaled beams [n, K, N] for rows √P·hᴴ."""


class Mrt(LinearPrecoder):
    """Maximum-ratio transmission: each beam along its user's channel."""

    def directions(self, rows: Array) -> Array:
        return rows.conj()


class Zf(LinearPrecoder):
    """Zero-forcing by the pseudo-inverse, which is least squares where exact nulls do not exist."""

    def directions(self, rows: Array) -> Array:
        # The cut-off is at the observation's float32 rounding. A silent user's column is rounding noise.
        return np.linalg.pinv(rows, rcond=3e-7).mT * rows.any(-1, keepdims=True)


class Rzf(LinearPrecoder):
    """Regularised zero-forcing, with every λ = P / (K(σ² + σ²_id))."""

    def directions(self, rows: Array) -> Array:
        return rzf_family(self.scenario, rows).directions(rows)
