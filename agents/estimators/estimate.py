"""What an estimator gives a solver, and what the estimators share."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from polar_env import Scenario, budgets
from polar_env.arrays import TINY, Channels, Complex, PerUser, Real, rows_within, squared
from polar_env.model.components import components_of
from polar_env.model.equivalent import EquivalentProblem
from polar_env.model.polarization import Fixed

MOST_SNR = 1e10
"""The noise is taken to be at least this far below an estimate's power, which keeps every matrix invertible."""


class Estimate(NamedTuple):
    """The channels' mean given what was observed, and the error about it. The variances are None on a known channel."""

    mean: Channels
    """[n, K, N, 2, 2]."""
    variance: PerUser | None = None
    """[n, K]: the error's variance along the beams of the other users. For a white error it is that of an entry."""
    own_variance: PerUser | None = None
    """[n, K]: its variance along the user's own beam; None for a white error."""

    @property
    def single_variance(self) -> PerUser | None:
        """For a solver that plans for a white error: the one that sets a user's margins."""
        return self.variance if self.own_variance is None else self.own_variance

    def for_plain(self, problem: EquivalentProblem) -> "Estimate":
        """The same estimate, of the plain problem's channels."""
        mean, *variances = self
        known = not problem.original.observes_estimate
        scaled = (None if known or each is None else problem.variance(each) for each in variances)
        return Estimate(problem.channels(mean), *scaled)


def observed_axes(scenario: Scenario) -> Complex:
    """Orthonormal columns [4, R] that span what an observation can show of an antenna's 2 × 2 matrix, row by row.

    Pilots show a fixed end in its own polarization alone, so R is 4, 2 or 1.
    """
    parts = components_of(scenario)
    ends = parts.bs_polarization, parts.user_polarization
    shown = (np.conj([end.ports]).T if parts.pilots and isinstance(end, Fixed) else np.eye(2) for end in ends)
    return np.kron(*shown) + 0j


class Estimator(ABC):
    """Removes noise from each user's estimate, on the axes that were observed and in units of that noise."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self.axes = scenario, observed_axes(scenario)

    def __call__(self, estimates: Channels, noise: PerUser | None = None) -> Estimate:
        """For estimates [n, K, N, 2, 2] with noise of this variance [n, K] in each entry; by default the scenario's."""
        seen, noise = self.whitened(estimates, noise)
        mean, variances = np.empty_like(seen), np.empty((2, *noise.shape))
        size = rows_within(budgets.WORKING, 256 * len(seen) * self.scenario.num_antennas, len(noise.T))
        for users in (slice(first, first + size) for first in range(0, len(noise.T), size)):
            mean[:, users], *variances[:, :, users] = self.denoised(seen[:, users], users)
        mean = (self.axes @ mean).mT * np.sqrt(noise)[..., None, None]
        return Estimate(mean.reshape(estimates.shape), *(variances * noise))

    def on_axes(self, channels: Channels) -> Complex:
        """[..., R, N]: the coordinates of channels [..., N, 2, 2] on `axes`."""
        return self.axes.conj().T @ channels.reshape(*channels.shape[:-2], 4).mT

    def whitened(self, estimates: Channels, noise: PerUser | None) -> tuple[Complex, PerUser]:
        """The estimates `on_axes` over the noise's deviation, and its variance."""
        seen, pilots = self.on_axes(estimates), components_of(self.scenario).pilots
        power = squared(seen).mean((-2, -1))
        if noise is None:
            nmse_db = self.scenario.estimation_nmse_db or 0.0
            noise = pilots.noise_variance + 0 * power if pilots else power / (1 + 10 ** (-nmse_db / 10))
        noise = np.maximum(noise, power / MOST_SNR + TINY)
        return seen / np.sqrt(noise)[..., None, None], noise

    @abstractmethod
    def denoised(self, seen: Complex, users: slice) -> tuple[Complex, Real, Real]:
        """The parts of an `Estimate` of these users, for coordinates [n, users, R, N] with noise of variance 1."""
