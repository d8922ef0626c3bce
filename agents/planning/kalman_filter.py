"""A Kalman filter for fading channels, which measures their speed and their mean gain as it goes."""

from typing import NamedTuple

import numpy as np

from polar_env.arrays import TINY, Array, Complex, Real, diagonal, squared

DRIFT_SLOTS = 16
"""The slots over which the drift and the Doppler shift are averaged."""
FIRST_DRIFT, DRIFT_DEVIATION, MOST_DRIFT = 0.01, 0.15, 0.95
"""The guess that it starts from, and how unsure that is. Too low a guess is put right much sooner than too high."""
DOPPLER_DEVIATION = 0.1
"""How far from 0, in radians a slot, it expects the Doppler shift to be."""
FACTOR_GATE = 7.0
"""An innovation along the mean that has this many times its expected power is taken for a blockage, or for its end."""
INNOVATION_GATE = 3.0
"""An innovation whose power is this many standard deviations above the expected one means that the channel jumped."""


class Measurement(NamedTuple):
    """y = Hx + w for each user, whose states x are [blocks, d, columns]. The columns share one covariance."""

    values: Complex
    """y, [users, blocks, m, columns]."""
    noise: Real
    """The variance of an entry of w, [users]."""
    weights: Complex | None = None
    """[users, blocks, m, d/m]: entry i of y weighs the i-th group of states with a unit vector. None is H = I."""

    def of(self, x: Complex) -> Complex:
        """Hx, for x [users, blocks, d, any]."""
        if self.weights is None:
            return x
        return (self.weights[..., None, :] @ x.reshape(*x.shape[:2], *self.weights.shape[2:], -1))[..., 0, :]

    def around(self, covariance: Complex) -> Complex:
        """HPHᴴ."""
        return covariance if self.weights is None else self.of(self.of(covariance).conj().mT)


class RunningMean:
    """Each user's mean of its recent estimates of a number, weighted by their precisions."""

    def __init__(self, guess: float, deviation: float) -> None:
        self.value: Real = np.array([guess])
        self._precision: Real = np.array([deviation**-2])

    def add(self, estimate: Real, precision: Real) -> None:
        """Take in one more slot's."""
        self._precision = (1 - 1 / DRIFT_SLOTS) * self._precision + precision
        self.value = self.value + (estimate - self.value) * precision / (self._precision + TINY)


class KalmanFilter:
    """Follows states x ← √(1 - q)·exp(jω)·x + √q·v, where x and each fresh v have the covariance g·R.

    The gain g is the states' present power. The drift q is what makes the innovations as strong as expected, and the
    Doppler shift ω what keeps the predictions in phase. An innovation that is far too strong rescales the states if it
    lies along their mean, and otherwise widens their covariance.

    Args:
        correlation: R, [users, 1, d, d] or [d, d], with ones on its diagonal.
        gain: g in the first slot, [users].
        drift: a first guess at q.

    Examples:
        >>> tracker = KalmanFilter(np.eye(1), np.array([3.0]))
        >>> tracker.update(Measurement(np.full((1, 1, 1, 1), 2.0), noise=np.ones(1)))
        >>> round(tracker.mean.item(), 6), round(tracker.covariance.item(), 6)
        (1.5, 0.75)
    """

    mean: Array
    """[users, blocks, d, columns]."""

    def __init__(self, correlation: Array, gain: Real, drift: float = FIRST_DRIFT) -> None:
        self.correlation, self.gain, self._is_first = correlation, gain, True
        self.drift, self.doppler = RunningMean(drift, DRIFT_DEVIATION), RunningMean(0.0, DOPPLER_DEVIATION)
        self.covariance: Complex = _each(gain) * correlation
        """P, [users, blocks, d, d]."""

    def update(self, measurement: Measurement) -> None:
        """Take in the next slot."""
        if self._is_first:
            (users, blocks, _, columns), states = measurement.values.shape, self.correlation.shape[-1]
            self.mean, self._is_first = np.zeros((users, blocks, states, columns)), False
            self.covariance = np.broadcast_to(self.covariance, (users, blocks, states, states))
        else:
            drift = np.clip(self.drift.value, 0, MOST_DRIFT)
            self.predict(drift)
            self._adapt(measurement, drift)
        self.correct(measurement)
        self.gain = _power(self.mean) + _level(self.covariance)

    def predict(self, drift: Real) -> None:
        """Go on by one slot."""
        self.mean = _each(np.sqrt(1 - drift) * np.exp(1j * self.doppler.value)) * self.mean
        self.covariance = _each(1 - drift) * self.covariance + _each(drift * self.gain) * self.correlation

    def correct(self, measurement: Measurement) -> None:
        """With S = HPHᴴ + σ²I and the Kalman gain K = PHᴴS⁻¹: m ← m + K(y - Hm), and P ← P - KHP."""
        seen = measurement.of(self.covariance)
        kalman_gain = (np.linalg.inv(self._innovation_covariance(measurement)) @ seen).conj().mT
        self.mean = self.mean + kalman_gain @ (measurement.values - measurement.of(self.mean))
        covariance = self.covariance - kalman_gain @ seen
        self.covariance = (covariance + covariance.conj().mT) / 2

    def error(self, measurement: Measurement) -> Real:
        """[2, users]: the variance of Hx about its mean, across the direction of that mean and along it."""
        covariance, expected = measurement.around(self.covariance), measurement.of(self.mean)
        level, entries = _level(covariance), expected.shape[1] * expected.shape[2]
        along = (_mean_product(expected, covariance @ expected).real + TINY * level) / (_power(expected) + TINY)
        return np.maximum([level + (level - along) / max(entries - 1, 1), along], 0)

    def _innovation_covariance(self, measurement: Measurement) -> Complex:
        covariance = measurement.around(self.covariance)
        noise = measurement.noise + 1e-12 * self.gain  # It keeps S invertible at any signal-to-noise ratio.
        return covariance + _each(noise) * np.eye(covariance.shape[-1])

    def _adapt(self, measurement: Measurement, drift: Real) -> None:
        """Hold the prediction, which was made with this drift, against the measurement."""
        values, expected, count = measurement.values, measurement.of(self.mean), measurement.values[0].size
        spread = self._innovation_covariance(measurement)
        along = _mean_product(expected, values - expected)
        strength, variance = _power(expected) + TINY, _mean_product(expected, spread @ expected).real / count + TINY
        self.doppler.add(self.doppler.value + np.angle(strength + along), strength**2 / variance)
        if (is_rescaled := squared(along) > FACTOR_GATE * variance).any():
            factor = 1 + is_rescaled * along / strength
            self.mean, expected = _each(factor) * self.mean, _each(factor) * expected
            # A mean that was lost in the noise has a huge factor, which the measured power does not bear out.
            growth = np.minimum(squared(factor), np.maximum(_power(values) / (self.gain + TINY), 1))
            self.covariance, self.gain = _each(growth) * self.covariance, growth * self.gain
            spread = self._innovation_covariance(measurement)
        power, level = _power(values - expected), _level(spread)
        relative_deviation = np.sqrt(_power(spread / _each(level)) * spread.shape[-1] / count)
        jump = np.maximum(power / (1 + INNOVATION_GATE * relative_deviation) - level, 0)
        gain = np.maximum(self.gain, power - measurement.noise) + TINY
        self.drift.add(drift + (power - level) / gain, (gain / (relative_deviation * (level + jump))) ** 2)
        if jump.any():
            self.covariance = self.covariance + _each(jump) * self.correlation


def _each(numbers: Array) -> Array:
    """Each user's number, for multiplying its blocks."""
    return numbers[:, None, None, None]


def _mean_product(x: Complex, y: Complex) -> Complex:
    """Each user's mean of conj(x)·y."""
    return np.vecdot(x.reshape(len(x), -1), y.reshape(len(y), -1)) / x[0].size


def _power(x: Complex) -> Real:
    return _mean_product(x, x).real


def _level(covariance: Complex) -> Real:
    """Each user's mean variance."""
    return diagonal(covariance).real.mean((1, 2))
