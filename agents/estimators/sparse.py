"""`sparse`: sparse Bayesian learning of a few paths for each user, over a floor of diffuse scattering.

On each port axis, a user's N entries are taken as Gaussian with the covariance Σ_l γ_l a(u_l) a(u_l)ᴴ + floor·I. Paths
are added one at a time at the residual's strongest direction. After each, all the directions u_l take a Gauss-Newton
step, and all the powers follow the evidence for them. Only L × L matrices are inverted.
"""

from typing import NamedTuple

import numpy as np

from agents.estimators.estimate import Estimator
from polar_env import Scenario
from polar_env.arrays import TINY, Channels, Complex, PerUser, Real, diagonal, squared
from polar_env.model.channels import CHANNELS, RicianModel
from polar_env.model.estimation import LEAST_PILOT_SNR

MOST_PATHS, FINAL_ROUNDS = 16, 3
OVERSAMPLING = 3
"""Of the directions that are scanned for a new path, along each side of the array."""
PATH_ODDS, FLOOR_ODDS = np.array([[0.25], [0.1]]), np.array([[1.0], [0.3]])
"""The prior odds against nothing: of power on all port axes, and on the line of sight's alone. A path's are over N."""
OTHERS_MARGIN, OWN_MARGIN = 1.7, 2.0
"""Factors on the error of the paths' gains, for wrong directions and missed paths. All were set on training draws."""
_CASES = np.array([[1, 1], [1, 0]])
"""The groups of axes that have power, in each of those two cases."""


class Paths(NamedTuple):
    """A prior for each user: G[n] = Σ_r axes[:, r]·(Σ_l steering[n, l]·g_rl + w_rn), with g and w independent."""

    directions: Real
    """[..., L, 2]: (u_x, u_z) of each path."""
    powers: Real
    """[..., R, L]: the variance of g, which is about 0 for a path that was not found."""
    floor: Real
    """[..., R]: the variance of w."""


def line_of_sight_axes(scenario: Scenario, observed: Complex) -> tuple[Complex, Real]:
    """Other axes [4, R] with the same span, and 1 for those on which the model's line of sight can arrive."""
    model = CHANNELS.chosen(scenario).target
    patterns: Real = np.zeros((1, 4))
    if isinstance(model, RicianModel):
        patterns = model.scattering.port_patterns(scenario, np.arange(4) / 4)[0].reshape(-1, 4)
    shown = patterns @ observed.conj()
    powers, turn = np.linalg.eigh(shown.T @ shown.conj())
    return observed @ turn, 1.0 * (powers > 1e-6)


def _excess_power(energies: Real, counts: Real, odds: Real) -> Real:
    """The power above a noise of 1 on two groups of axes [..., 2, L], from their energies in so many samples.

    There is none, or the same on both groups, or some on the first alone. The result's Wiener filter is the mean of
    those three filters, each weighted by its probability.
    """
    energies, counts = _CASES @ energies, _CASES @ counts
    levels = np.maximum(energies / (counts + TINY), 1 + LEAST_PILOT_SNR)
    evidence = energies * (1 - 1 / levels) - counts * np.log(levels)
    most = np.maximum(evidence.max(-2), 0)
    none, (both, alone) = np.exp(-most), np.moveaxis(odds * np.exp(evidence - most[..., None, :]), -2, 0)
    shared = none + both / levels[..., 0, :]
    removed = np.stack([shared + alone / levels[..., 1, :], shared + alone], -2)
    return np.maximum((none + both + alone)[..., None, :] / removed - 1, 0)


class _Filter(NamedTuple):
    """C⁻¹, for C = AΓAᴴ + σI on each port axis."""

    steering: Complex
    """Aᵀ, [..., L, N], with rows of norm 1."""
    powers: Real
    """Γ, [..., R, L]."""
    level: Real
    """σ, [..., R, 1]: the floor plus the noise."""
    inverse: Complex
    """(σI + AᴴAΓ)⁻¹, [..., R, L, L]."""

    def matched(self, seen: Complex) -> Complex:
        """AᴴC⁻¹y, [..., R, L]. The paths' mean gains are Γ times this."""
        return (self.inverse @ (seen @ self.steering.conj().mT)[..., None])[..., 0]

    def on_paths(self, seen: Complex) -> Complex:
        """The part of y that is put down to the paths."""
        return (self.powers * self.matched(seen)) @ self.steering

    def shares(self) -> Real:
        """[..., R, L]: how much of each path's gain the data decide, from 0 to 1."""
        return np.clip(1 - self.level * diagonal(self.inverse).real, 0, 1)


class Sparse(Estimator):
    """Needs no training. It takes the antennas to be on the scenario's half-wavelength grid.

    Examples:
        >>> scenario = Scenario.load("pilots", rician_db=40, pilot_power_dbm=10, user_positions_m=[(3, 4, 0)] * 4)
        >>> from polar_env import sample_channels
        >>> abs(Sparse(scenario).paths(sample_channels(scenario, 1, seed=0)).directions[0, 0, 0]).round(2)
        array([0.6, 0. ])
    """

    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.axes, direct = line_of_sight_axes(scenario, self.axes)
        self._groups, self._group_of = np.stack([direct, 1 - direct]), (1 - direct).astype(int)
        self._sides, antennas = np.array([scenario.antennas_x, scenario.antennas_z]), scenario.num_antennas
        self._offsets = [np.pi * (np.arange(side) - (side - 1) / 2) for side in self._sides]
        self._count = min(round(1.5 * antennas**0.5), antennas // 2, MOST_PATHS)

    def steering(self, directions: Real) -> Complex:
        """[..., N, L]: the array's response to directions [..., L, 2], with a norm of 1 and its phase at the centre."""
        x, z = (np.exp(1j * directions[..., side, None] * offsets) for side, offsets in enumerate(self._offsets))
        antennas = self.scenario.num_antennas
        return ((x * antennas**-0.5)[..., None] * z[..., None, :]).reshape(*x.shape[:-1], antennas).mT

    def paths(self, estimates: Channels, noise: PerUser | None = None) -> Paths:
        """Each user's paths, strongest first as a rule, for the arguments of a call. They go with `axes`."""
        seen, noise = self.whitened(estimates, noise)
        directions, found = self._learned(seen)
        return Paths(directions, found.powers * noise[..., None, None], (found.level[..., 0] - 1) * noise[..., None])

    def denoised(self, seen: Complex, users: slice) -> tuple[Complex, Real, Real]:
        """With noise of variance 1, the mean is y - C⁻¹y and the error's covariance is I - C⁻¹."""
        _, found = self._learned(seen)
        mean, level = seen - (seen - found.on_paths(seen)) / found.level, found.level[..., 0]
        # The polarizations follow the mean, so an axis counts as much as the mean has on it.
        weights, diffuse = squared(mean).sum(-1) + TINY, 1 - 1 / level
        others = weights * (diffuse + OTHERS_MARGIN * found.shares().sum(-1) / (level * seen.shape[-1]))
        own = weights * diffuse + OWN_MARGIN * abs(np.vecdot(mean, found.on_paths(mean))) / level
        return mean, others.sum(-1) / weights.sum(-1), own.sum(-1) / weights.sum(-1)

    def _learned(self, seen: Complex) -> tuple[Real, _Filter]:
        *batch, _, antennas = seen.shape
        sizes, odds = self._groups.sum(-1, keepdims=True), PATH_ODDS / antennas
        directions, powers, residual = np.zeros((*batch, 0, 2)), np.zeros((*batch, 2, 0)), seen
        level = 1 + _excess_power(self._groups @ squared(seen).sum(-1)[..., None], sizes * antennas, FLOOR_ODDS)
        for done in range(self._count + FINAL_ROUNDS):
            if done < self._count:
                direction, energies = self._strongest(residual, level)
                directions = np.concatenate([directions, direction], -2)
                powers = np.concatenate([powers, level * np.maximum(_excess_power(energies, sizes, odds), 1)], -1)
            found = self._filter(directions, powers, level)
            matched, shares = found.matched(seen), found.shares()
            gains = found.powers * matched
            residual = seen - gains @ found.steering
            directions = directions + self._step(found, gains, residual)
            # What each path's direction holds once the other paths are removed, and how noisy that is.
            precisions = np.maximum(shares, 1e-9) / found.powers
            noises = abs(found.level * diagonal(found.inverse)) / precisions
            excess = _excess_power(self._groups @ (squared(matched) / (precisions**2 * noises)), sizes, odds)
            powers = np.maximum(excess, 1e-4) * (self._groups @ noises + TINY) / (sizes + TINY)
            freedom = self._groups @ (antennas - shares.sum(-1, keepdims=True))
            level = 1 + _excess_power(self._groups @ squared(residual).sum(-1)[..., None], freedom, FLOOR_ODDS)
        return directions, self._filter(directions, powers, level)

    def _filter(self, directions: Real, powers: Real, level: Real) -> _Filter:
        steering = self.steering(directions).mT
        gram = (steering.conj() @ steering.mT)[..., None, :, :]
        inverse = np.linalg.inv(level[..., None] * np.eye(powers.shape[-1]) + gram * powers[..., None, :])
        of = self._group_of
        return _Filter(steering, powers[..., of, :], level[..., of, :], inverse[..., of, :, :])

    def _strongest(self, residual: Complex, level: Real) -> tuple[Real, Real]:
        """The direction [..., 1, 2] in which the residual is strongest, and each group's SNR there."""
        from scipy.fft import fft2

        grid = np.where(self._sides > 1, OVERSAMPLING * self._sides, 1)
        scaled = (residual / np.sqrt(level[..., self._group_of, :] * residual.shape[-1])).astype(np.complex64)
        spectrum = squared(fft2(scaled.reshape(*scaled.shape[:-1], *self._sides), grid)).reshape(*scaled.shape[:-1], -1)
        peak = spectrum.sum(-2).argmax(-1)[..., None]
        direction = (np.stack(np.unravel_index(peak, grid), -1) * 2 / grid + 1) % 2 - 1
        return direction, self._groups @ np.take_along_axis(spectrum, peak[..., None], -1)

    def _step(self, found: _Filter, gains: Complex, residual: Complex) -> Real:
        """Each direction's Gauss-Newton step, [..., L, 2], within a fifth of a beam's width."""
        offsets = np.stack(np.meshgrid(*self._offsets, indexing="ij"), -1).reshape(-1, 2)
        weighted = gains.conj() / found.level
        slopes = ((weighted.mT @ residual) * found.steering.conj()).imag @ offsets
        curvatures = ((weighted * gains).real.sum(-2)[..., None] + 0.5) * (offsets**2).mean(0) + TINY
        return np.clip(slopes / curvatures, -0.4 / self._sides, 0.4 / self._sides)
