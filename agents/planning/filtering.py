"""A better estimate of the channel, from the estimates of earlier slots."""

import math

import numpy as np

from polar_env.arrays import TINY, Channels, Complex, PerUser, squared
from polar_env.model.estimation import posterior
from polar_env.model.scenario import ScenarioLike, as_scenario

DRIFT_SLOTS = 16
"""The slots over which the channel's speed of change is averaged."""
INNOVATION_GATE = 3.0
"""A residual this many standard deviations above the usual one means that the channel has jumped."""


class ChannelFilter:
    """A Kalman filter for each user's channel, which measures the channel's dynamics as it goes.

    With m the last mean, v its variance and r the variance of an entry of the new estimate Ĝ::

        a = ⟨m, Ĝ⟩ / ‖m‖²        p = |a|²·v + q        m ← a·m + p/(p + r)·(Ĝ - a·m)        v ← p·r/(p + r)

    The fitted factor a follows blockage, and the drift q is what the residual Ĝ - a·m has had beyond the errors in
    recent slots. Only `estimation_nmse_db` is taken from the scenario, so the filter also suits channels from a file.
    In the first slot it gives `polar_env.model.estimation.posterior`.

    Examples:
        >>> from polar_env import channels_from_observation
        >>> from polar_env.data.traces import Traces
        >>> tracker = ChannelFilter("office-noisy")
        >>> for slot in Traces("office-noisy", seeds=[0]):
        ...     estimates = channels_from_observation("office-noisy", slot.observations)
        ...     mean, variance = tracker.update(estimates)
        >>> bool(np.linalg.norm(mean - slot.channels) < 0.7 * np.linalg.norm(estimates - slot.channels))
        True
    """

    def __init__(self, scenario: ScenarioLike) -> None:
        self.scenario = as_scenario(scenario)
        self._slots = 0

    def update(self, estimates: Channels) -> tuple[Channels, PerUser]:
        """The mean [n, K, N, 2, 2] of this slot's channels, and the variance [n, K] of one entry about it."""
        mean, variance = posterior(self.scenario, estimates.astype(np.complex128, copy=False))
        if self.scenario.estimation_nmse_db is None:
            return mean, variance
        flat_shape = (*variance.shape, math.prod(estimates.shape[2:]))
        if self._slots == 0:
            self._mean, self._variance, self._drift = mean.reshape(flat_shape), variance, np.zeros_like(variance)
        else:
            noise = variance * (1 + 10 ** (self.scenario.estimation_nmse_db / 10))
            self._correct(estimates.reshape(flat_shape), noise + TINY)
        self._slots += 1
        return self._mean.reshape(estimates.shape), self._variance

    def _correct(self, estimates: Complex, noise: PerUser) -> None:
        entries = estimates.shape[-1]
        factor = np.vecdot(self._mean, estimates) / (np.vecdot(self._mean, self._mean).real + TINY)
        predicted = factor[..., None] * self._mean
        residual = estimates - predicted
        power, carried = np.vecdot(residual, residual).real / (entries - 1), squared(factor) * self._variance
        # The drift is kept as a share of the noise, which a blockage scales along with the channel.
        self._drift += ((power - carried) / noise - 1 - self._drift) / min(self._slots, DRIFT_SLOTS)
        usual = carried + np.maximum(self._drift, 0) * noise
        prior = np.maximum(usual, power / (1 + INNOVATION_GATE / math.sqrt(entries)) - noise)
        gain = prior / (prior + noise)
        self._mean, self._variance = predicted + gain[..., None] * residual, gain * noise
