"""A better estimate of the channel, from the observations of earlier slots."""

import numpy as np

from agents.estimators.estimate import Estimate, observed_axes
from agents.estimators.sparse import Sparse
from agents.planning.kalman_filter import KalmanFilter, Measurement
from polar_env import budgets
from polar_env.arrays import TINY, Channels, Complex, Indices, Phases, Real, rows_within, squared
from polar_env.model.components import components_of
from polar_env.model.estimation import LEAST_PILOT_SNR
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario

MOST_STATES = 64
"""The most entries of a channel that are filtered jointly. A larger array is cut into subarrays."""
EPISODE_BYTES = budgets.MIB
"""The subarrays shrink until the covariances of one episode fit in this."""
FIRST_SLOTS, LEARNING_SLOTS = 4, 8
"""The directions are learned in each of the first slots, and then at this interval."""
LEARNING_NOISE = 0.2
"""The share of the mean's error that counts as noise in learning. This and the next two were set on training draws."""
EARLY_FLOOR = 0.1
"""The share of the gain that is kept for missed paths after one slot. It falls as one over the slots."""
WEAK_PATH = 0.1
"""A path with this share of the power counts half as much as a strong one."""


def subarrays(scenario: Scenario, most: int) -> Indices:
    """The antennas [subarrays, B] of the largest and squarest equal rectangles that have at most this many."""
    wide, high = scenario.antennas_x, scenario.antennas_z
    sides = [(x, z) for x in range(1, most + 1) for z in range(1, most // x + 1) if wide % x == high % z == 0]
    x, z = max(sides, key=lambda side: (side[0] * side[1], min(side)))
    return np.arange(wide * high).reshape(-1, x, high // z, z).swapaxes(1, 2).reshape(-1, x * z)


class ChannelFilter:
    """Follows each user's channel with a `KalmanFilter`, under pilots or `estimation_nmse_db`.

    It is told the noise, and learns the mean gains and the speed of fading, so it also suits channels from a file. An
    observation of one round shows which polarizations were sounded, so it need not be told those either.

    Args:
        scenario: a scenario or a preset's name.
        directions: whether to learn the directions of each user's paths. If not, the antennas count as independent.

    Examples:
        >>> from polar_env import channels_from_observation
        >>> from polar_env.data.traces import Traces
        >>> tracker = ChannelFilter("office-noisy")
        >>> for slot in Traces("office-noisy", seeds=[0]):
        ...     estimates = channels_from_observation("office-noisy", slot.observations)
        ...     mean = tracker.update(estimates).mean
        >>> bool(np.linalg.norm(mean - slot.channels) < 0.7 * np.linalg.norm(estimates - slot.channels))
        True
    """

    def __init__(self, scenario: ScenarioLike, directions: bool = False) -> None:
        self.scenario = scenario = as_scenario(scenario)
        parts, self._axes = components_of(scenario), observed_axes(scenario)
        self._pilots, self._one_round = parts.pilots, parts.layout.sets_pilots
        self._chains = parts.bs_polarization.chains
        self._sparse = Sparse(scenario) if directions else None
        # One round couples an antenna's port pairs. Otherwise they, and all the subarrays, share one covariance.
        antennas, self._ports = scenario.num_antennas, self._axes.shape[1] if self._one_round else 1
        pair_bytes = 16 * self._ports**2 * (antennas if self._one_round else min(antennas, MOST_STATES))
        most = rows_within(EPISODE_BYTES, scenario.num_users * pair_bytes, MOST_STATES // self._ports)
        self._antennas = subarrays(scenario, most if directions else 1)
        self._order = np.argsort(self._antennas.ravel())
        user_bytes = max(pair_bytes * self._antennas.shape[1], 256 * antennas)
        self._users_at_once = rows_within(budgets.WORKING, user_bytes, 2**20)
        self._filters: list[KalmanFilter] = []
        self._first: list[list[Measurement]] = []
        self._slots = 0

    def update(self, estimates: Channels, phases: Phases | None = None) -> Estimate:
        """Take in one more slot's estimates [n, K, N, 2, 2].

        After one round the error depends on the polarizations. It is given for `phases` [n, N + K, 2], or else for
        those that were sounded.
        """
        if not self.scenario.observes_estimate:
            return Estimate(estimates)
        users, size = estimates.reshape(-1, *estimates.shape[2:]), self._users_at_once
        pieces = [slice(first, first + size) for first in range(0, len(users), size)]
        measured = [self._measurement(users[piece]) for piece in pieces]
        self._slots += 1
        if self._slots == 1:
            self._filters = [self._started([each], np.eye(self._antennas.shape[1] * self._ports)) for each in measured]
        else:
            for each, measurement in zip(self._filters, measured, strict=True):
                each.update(measurement)
        if self._sparse:
            self._learn_directions(self._sparse, measured)
        mean = np.concatenate([self._channels(each.mean) for each in self._filters]).reshape(estimates.shape)
        if self._pilots and self._one_round and phases is not None:
            through = self._pilots.projected(mean, phases).reshape(users.shape)
            measured = [self._measurement(through[piece]) for piece in pieces]
        errors = [each.error(measurement) for each, measurement in zip(self._filters, measured, strict=True)]
        variance, own = np.concatenate(errors, 1).reshape(2, *estimates.shape[:2])
        if self._sparse and len(self._antennas) > 1:
            # The subarrays' noise is independent, and the whole array tells more of it from the paths.
            mean, variance, _ = self._sparse(mean, variance)
        return Estimate(mean, variance, own if self._sparse else None)

    def _measurement(self, estimates: Channels) -> Measurement:
        """What the estimates [users, N, 2, 2] measure of each subarray."""
        seen = (estimates.reshape(len(estimates), -1, 4) @ self._axes.conj()).take(self._antennas, 1)
        if self._pilots:
            noise = np.full(len(seen), self._pilots.noise_variance)
        else:
            noise = squared(seen).mean((1, 2, 3)) / (1 + 10 ** (-(self.scenario.estimation_nmse_db or 0) / 10)) + TINY
        if not self._one_round:
            return Measurement(seen.swapaxes(1, 2).reshape(len(seen), 1, seen.shape[2], -1), noise)
        # Each chain's estimate is its one number times the unit vector that was sounded.
        seen = seen.reshape(*seen.shape[:2], -1, self._ports // self._chains)
        values = np.linalg.norm(seen, axis=-1, keepdims=True)
        return Measurement(values, noise, seen.conj() / (values + TINY))

    def _channels(self, states: Complex) -> Channels:
        """The channels [users, N, 2, 2] that a filter's states are."""
        if not self._one_round:
            states = states.reshape(len(states), *self._antennas.shape[::-1], -1).swapaxes(1, 2)
        entries = states.reshape(len(states), len(self._order), -1).take(self._order, 1) @ self._axes.T
        return entries.reshape(len(states), -1, 2, 2)

    def _started(self, measurements: list[Measurement], correlation: Complex | Real) -> KalmanFilter:
        """A filter that has taken in these slots."""
        noise = np.mean([each.noise for each in measurements], 0)
        power = np.mean([squared(each.values).mean((1, 2, 3)) for each in measurements], 0)
        started = KalmanFilter(correlation, np.maximum(power - noise, LEAST_PILOT_SNR * noise))
        for each in measurements:
            started.update(each)
        return started

    def _learn_directions(self, sparse: Sparse, measured: list[Measurement]) -> None:
        """Draw each filter's correlation toward that of the paths in its mean. Early on, filter all the slots anew."""
        is_early = self._slots <= LEARNING_SLOTS
        self._first = [*self._first, measured] if is_early else []
        if self._slots > FIRST_SLOTS and self._slots % LEARNING_SLOTS:
            return
        for index, (each, measurement) in enumerate(zip(self._filters, measured, strict=True)):
            paths = sparse.paths(self._channels(each.mean), LEARNING_NOISE * each.error(measurement)[0])
            steering = sparse.steering(paths.directions)[:, self._antennas[0]]
            found = _correlation(steering, paths.powers.mean(1), paths.floor.mean(1), EARLY_FLOOR / self._slots)
            found = np.kron(found, np.eye(self._ports))[:, None]
            each.correlation = found if self._slots == 1 else (each.correlation + found) / 2
            if is_early:
                self._filters[index] = self._started([slot[index] for slot in self._first], each.correlation)


def _correlation(steering: Complex, powers: Real, floor: Real, missed: float) -> Complex:
    """R [users, B, B] of paths with this steering [users, B, L] and these powers, over a diffuse floor [users].

    One slot says little of a path's mean power, since it fades. So all the paths that stand out get about the same.
    """
    total, eye = powers.sum(-1, keepdims=True), np.eye(steering.shape[1])
    shares = powers / (powers + WEAK_PATH * total + TINY)
    powers = total * shares / (shares.sum(-1, keepdims=True) + TINY)
    covariance = (steering * powers[:, None]) @ steering.conj().mT + (floor[:, None, None] + TINY) * eye
    return (covariance / covariance[:, :1, :1].real + missed * eye) / (1 + missed)
