"""`random`, what the other baselines share, and the linear precoders `mrt`, `zf` and `rzf`."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np

from agents.base import BatchedAgent, Options
from agents.estimators.estimate import Estimate
from agents.estimators.solver import EstimatorOptions, PlainSolver
from polar_env import Design, Scenario
from polar_env.arrays import TINY, Actions, Beams, Observations, PerUser, Rows, squared, total
from polar_env.closed_forms.beams import complete, rzf_beams, rzf_weight, with_powers
from polar_env.closed_forms.estimation_error import error_power_w
from polar_env.closed_forms.phases import Aligned, aligned
from polar_env.data.sampler import generator
from polar_env.model.components import components_of
from polar_env.model.encoding import action_size
from polar_env.model.support import POLARIZATION_KINDS, RECEIVER_KINDS, STANDARD_FIELDS, Support
from polar_env.settings import Lowercase


class RandomAgent(BatchedAgent):
    """Uniform over the action space."""

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        self.rng = generator(options.seed, "agent")

    def act_on_batch(self, observations: Observations) -> Actions:
        return 2 * self.rng.random((len(observations), action_size(self.scenario)), np.float32) - 1


class Baseline(PlainSolver):
    """A solver that relies on formulas of its own, and so refuses any scenario that its `support` does not list."""

    support: ClassVar[Support]

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        self.support.require(self.plain, type(self).__name__.lower())
        parts = components_of(self.plain)
        self.smooth_phases = parts.turns and not (parts.bs_polarization.bits or parts.user_polarization.bits)
        """Whether there are phases to set, and they take any value."""

    def planned(self, estimate: Estimate) -> tuple[Aligned, PerUser | None]:
        """`rzf`'s polarizations for the mean channels, and the power of their error if they have one."""
        return aligned(self.plain, estimate.mean), error_power_w(self.plain, estimate.single_variance)


class PrecoderOptions(EstimatorOptions):
    powers: Annotated[Literal["equal", "inversion"], Lowercase] = "equal"
    """Whether the beams have the same power, or by channel inversion give each user the same signal."""


class LinearPrecoder(Baseline):
    """Aligned polarizations, and the best splits and transmit power for the expected reward.

    Subclasses give the beams' directions.
    """

    options_class: ClassVar[type[Options]] = PrecoderOptions
    support = Support(*STANDARD_FIELDS, receiver=RECEIVER_KINDS, polarization=POLARIZATION_KINDS)

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        self.inverts = isinstance(options, PrecoderOptions) and options.powers == "inversion"

    def solve_plain(self, estimate: Estimate) -> Design:
        (_, differences, tilts, rows), error_w = self.planned(estimate)
        directions = self.directions(rows, error_w)
        shares = 1 / (squared(total(rows * with_powers(directions, 1.0))) + TINY) if self.inverts else 1.0
        return complete(self.plain, rows, differences, directions, shares, tilts, error_w)

    @abstractmethod
    def directions(self, rows: Rows, error_w: PerUser | None) -> Beams:
        """Unscaled beams [n, K, N] for rows √P·hᴴ, and the power of their error if they are estimates."""


class Mrt(LinearPrecoder):
    """Maximum-ratio transmission: each beam along its user's channel."""

    def directions(self, rows: Rows, error_w: PerUser | None) -> Beams:
        return rows.conj()


class Zf(LinearPrecoder):
    """Zero-forcing by the pseudo-inverse, which is least squares where exact nulls do not exist."""

    def directions(self, rows: Rows, error_w: PerUser | None) -> Beams:
        # The cut-off is at the observation's float32 rounding. A silent user's column is rounding noise.
        return np.linalg.pinv(rows, rcond=3e-7).mT * rows.any(-1, keepdims=True)


class Rzf(LinearPrecoder):
    """Regularised zero-forcing, with λ_k = P / (K(σ² + σ²_id + e_k)), where e_k is an estimation error's power."""

    def directions(self, rows: Rows, error_w: PerUser | None) -> Beams:
        return rzf_beams(rows.conj(), rzf_weight(self.plain, error_w))
