"""What users can expect when the beams are planned on an estimate of the channel.

About the posterior mean, the amplitude that user k gets from beam j has a complex Gaussian error whose power is
error_k·‖b_j‖². That adds to the mean of every received power, and spreads each rate and harvest. Both are taken as
Gaussian, with the deviation of their lower side. The functions that take no scenario also run compiled, in `wmmse`.
"""

import math
from typing import NamedTuple

import numpy as np

from polar_env.arrays import (
    TINY,
    Beams,
    Complex,
    PerDraw,
    PerUser,
    Real,
    Rows,
    at_least,
    clip,
    namespace,
    squared,
    total,
)
from polar_env.model.components import components_of
from polar_env.model.link import received_w
from polar_env.model.scenario import Scenario
from polar_env.model.score import penalized, rates_and_harvest, shortfalls

_FAR = 8.0
"""Beyond this many deviations a Gaussian's tail is nothing."""


class Deviations(NamedTuple):
    """Relative standard deviations, [..., K]."""

    sinr: PerUser
    received: PerUser


def error_power_w(scenario: Scenario, variance: PerUser | None) -> PerUser | None:
    """What each user receives of the whole budget through an error of this variance in each entry; None without one."""
    gain = scenario.max_power_w * components_of(scenario).user_polarization.gain
    return None if variance is None else variance * gain


def margin(chance: Real) -> Real:
    """How many deviations below its mean a Gaussian falls with this chance, by Tukey's lambda approximation."""
    chance = clip(chance, 1e-4, 1 - 1e-4)
    return 4.91 * ((1 - chance) ** 0.14 - chance**0.14)


def expected_excess(mean: Real, deviation: Real) -> Real:
    """E relu(X) for a Gaussian X, which is relu(mean) with no deviation."""
    deviation = at_least(deviation, TINY)
    z = clip(abs(mean) / deviation, 0.0, _FAR)
    # The tail is φ(z) - z·Φ(-z). This ratio of polynomials gives it to 0.2%, however far out.
    ratio = 1 + z * (1.2533 + z * (0.8729 + z * 0.2649)) / (1 + 0.2568 * z)
    tail = np.exp(-0.5 * z * z) / (math.sqrt(2 * math.pi) * ratio)
    return at_least(mean, 0.0) + deviation * tail


def _relative_deviation(mean_w: PerUser, along_w: PerUser, concentration: PerUser, error_w: PerUser) -> PerUser:
    """The standard deviation of a received power, over `mean_w`.

    `along_w` is ‖Σ_j b_j ȳ_j*‖² and `concentration` is Σ_j ‖b_j‖⁴, over the beams that make up that power.
    """
    return np.sqrt(error_w * (2 * along_w + error_w * concentration)) / (mean_w + TINY)


def with_error(
    amplitudes: Complex,
    beams: Beams,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    error_w: PerUser,
    decoder_noise_w: float,
) -> tuple[PerUser, PerUser, PerUser, PerUser]:
    """The means of the two powers, and their `Deviations`, given the amplitudes ȳ [..., k, j] on the mean channel."""
    shares, others = total(squared(beams)), 1 - np.eye(amplitudes.shape[-1])
    all_w, others_w = total(squared(amplitudes.conj() @ beams)), total(squared((amplitudes.conj() * others) @ beams))
    own_w, own = signal_w * shares, shares * shares
    signal_w, interference_noise_w = signal_w + error_w * shares, interference_noise_w + error_w * (shares @ others)
    of_signal = _relative_deviation(signal_w, own_w, own, error_w)
    of_rest = _relative_deviation(interference_noise_w + decoder_noise_w, others_w, own @ others, error_w)
    of_all = _relative_deviation(signal_w + interference_noise_w, all_w, own + own @ others, error_w)
    return signal_w, interference_noise_w, np.hypot(of_signal, of_rest), of_all


def expected_powers(
    scenario: Scenario, rows: Rows, beams: Beams, error_w: PerUser | None
) -> tuple[PerUser, PerUser, Deviations | None]:
    """The mean signal and interference plus noise, and their spread, for rows √P·hᴴ and beams of total power 1."""
    known = received_w(scenario, rows, beams)
    if error_w is None:
        return *known, None
    got = with_error(rows @ beams.mT, beams, *known, error_w, scenario.decoder_noise_w)
    return *got[:2], Deviations(*got[2:])


def expected_outcomes(
    scenario: Scenario, signal_w: PerUser, interference_noise_w: PerUser, splits: PerUser, deviations: Deviations | None
) -> tuple[PerUser, PerUser, PerUser, PerUser]:
    """Each user's rate, harvested power, mean rate shortfall and mean harvesting shortfall."""
    rates, harvested_w = rates_and_harvest(scenario, signal_w, interference_noise_w, splits)
    if deviations is None:
        return rates, harvested_w, *shortfalls(scenario, rates, harvested_w)
    parts = components_of(scenario)
    thresholds = parts.thresholds
    low_rates, _ = rates_and_harvest(scenario, signal_w / (1 + deviations.sinr), interference_noise_w, splits)
    low_w = parts.receiver.harvested_w((signal_w + interference_noise_w) / (1 + deviations.received), splits)
    rate_gaps = expected_excess(thresholds.rate - rates, (rates - low_rates) * (thresholds.rate > 0))
    harvest_gaps = expected_excess(
        thresholds.harvests - harvested_w / thresholds.harvest_w, (harvested_w - low_w) / thresholds.harvest_w
    )
    return rates, harvested_w, rate_gaps, harvest_gaps


def expected_reward(
    scenario: Scenario,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    deviations: Deviations | None,
    transmit_w: PerDraw,
    splits: PerUser,
) -> PerDraw:
    """The reward at these splits, with the penalties' means under an estimation error."""
    rates, harvested_w, *gaps = expected_outcomes(scenario, signal_w, interference_noise_w, splits, deviations)
    transmit_w = namespace(rates).broadcast_to(transmit_w, rates.shape[:-1])
    value = components_of(scenario).objective.tried(rates, harvested_w, transmit_w)
    return penalized(scenario, value, total(gaps[0]), total(gaps[1]))
