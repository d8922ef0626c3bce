"""`random`, what the other baselines share, and the linear precoders `mrt`, `zf` and `rzf`."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from agents.base import BatchedAgent, Options, Solver
from polar_env import Design, Scenario
from polar_env.arrays import Actions, Beams, Channels, Observations, PerUser, Rows
from polar_env.closed_forms.beams import complete, rzf_beams, rzf_weight
from polar_env.closed_forms.doubt import planning_channels
from polar_env.closed_forms.phases import Aligned, aligned
from polar_env.data.sampler import generator
from polar_env.model.checks import checked
from polar_env.model.encoding import action_size
from polar_env.model.support import POLARIZATION_KINDS, RECEIVER_KINDS, STANDARD_FIELDS, Support


class RandomAgent(BatchedAgent):
    """Uniform over the action space."""

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        self.rng = generator(options.seed, "agent")

    def act_on_batch(self, observations: Observations) -> Actions:
        return 2 * self.rng.random((len(observations), action_size(self.scenario)), np.float32) - 1


class Baseline(Solver):
    """A solver that relies on formulas of its own, and so refuses any scenario that its `support` does not list."""

    support: ClassVar[Support]

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        self.support.require(scenario, type(self).__name__.lower())

    def planned(self, channels: Channels) -> tuple[Aligned, PerUser | None]:
        """`rzf`'s polarizations for channels [n, K, N, 2, 2], and the power of their error if they are estimates."""
        channels = checked("channels", channels, (*np.shape(channels)[:1], *self.scenario.channel_shape), "fiuc")
        channels, error_w = planning_channels(self.scenario, channels.astype(complex, copy=False))
        return aligned(self.scenario, channels), error_w


class LinearPrecoder(Baseline):
    """Aligned polarizations, equal powers, and the best splits and transmit power for the expected reward.

    Subclasses give the beams' directions.
    """

    support = Support(*STANDARD_FIELDS, receiver=RECEIVER_KINDS, polarization=POLARIZATION_KINDS)

    def solve(self, channels: Channels) -> Design:
        (_, differences, tilts, rows), error_w = self.planned(channels)
        return complete(self.scenario, rows, differences, self.directions(rows, error_w), 1.0, tilts, error_w)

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
        return rzf_beams(rows.conj(), rzf_weight(self.scenario, error_w))
