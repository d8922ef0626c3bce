"""`wmmse`: the weighted-MMSE iteration, alternating with updates of the phases, the splits and the users' weights.

The rounds are compiled, for one draw at a time. In them the beams have a total power of 1, and the rows include √P.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from agents.baselines.closed_form import Baseline
from agents.estimators.estimate import Estimate
from agents.estimators.solver import EstimatorOptions
from polar_env import Design, Scenario
from polar_env.arrays import (
    TINY,
    Beams,
    Complex,
    PerUser,
    Real,
    diagonal,
    off_diagonal,
    squared,
    total,
)
from polar_env.closed_forms.beams import MAX_LOADING, complete, mixing_matrix, rzf_beams, rzf_weight, unit_beams
from polar_env.closed_forms.estimation_error import expected_excess, margin, with_error
from polar_env.closed_forms.phases import row_parts
from polar_env.closed_forms.split import concave_split
from polar_env.compiling import inlined, kernel
from polar_env.model.components import components_of
from polar_env.model.link import with_csi_loss
from polar_env.model.receivers import PowerSplitting
from polar_env.model.support import STANDARD_FIELDS, Support
from polar_env.units import BITS_PER_NAT

WEIGHT_RATE = 0.15
PHASE_RATE, MOMENTUM = 0.6, 0.6
LEAST_WEIGHT = 0.01
"""The share of ρ from which the weight of a user with a rate threshold and no weight of its own can grow."""
SETTLED_CHANGE, SETTLED_ROUNDS = 1e-7, 8
"""The rounds end once the reward has changed by less than this share, so many times in a row."""
DEAR = 0.5
"""Harvesting is dear once the users' prices for it add up to this share of its penalty."""
CURVE_POINTS, SPLIT_ZOOMS = 2048, 4

_split_rate: Any = PowerSplitting.rates
"""The model's formula. Compiled code has no receiver object, so `Demands` stands in for one."""


class Demands(NamedTuple):
    """The scenario as numbers."""

    weights: PerUser
    least_rates: PerUser
    least_sinrs: PerUser
    least_w: PerUser
    needed_w: PerUser
    """What each harvester must be given; 0 for a user that only decodes."""
    inputs_w: Real
    outputs_w: Real
    """The harvester's curve at `inputs_w`, which are only two if it is linear."""
    rate_penalty: float
    harvest_penalty: float
    noise_w: float
    decoder_noise_w: float
    csi_uncertainty: float

    @classmethod
    def of(cls, scenario: Scenario) -> "Demands":
        parts, most_w = components_of(scenario), scenario.max_power_w + scenario.noise_w
        asked = parts.thresholds
        each = scenario.rate_weights, asked.rate, asked.sinr, scenario.harvest_thresholds_w, asked.input_w
        inputs_w = np.array([0, most_w])
        if not parts.harvester.is_linear:
            grid_w = np.geomspace(1e-3 * scenario.noise_w, most_w, CURVE_POINTS)
            inputs_w = np.union1d(grid_w, np.append(inputs_w, np.minimum(asked.input_w, most_w)))
        curve = inputs_w, np.array(parts.harvester.output_w(inputs_w), float)
        shared = [float(getattr(scenario, name)) for name in cls._fields[len(each) + len(curve) :]]
        return cls._make([*(np.zeros(scenario.num_users) + values for values in each), *curve, *shared])


class Received(NamedTuple):
    """One user's mean powers, and the relative deviations of its SINR and of their sum."""

    signal_w: Any
    interference_noise_w: Any
    sinr_deviation: Any
    total_deviation: Any


class WmmseOptions(EstimatorOptions):
    iterations: Annotated[int, Field(ge=1, le=100_000)] = 200
    """The most rounds of updates. Where harvesting is dear, half as many again follow."""


class Wmmse(Baseline):
    """Starts from `rzf`, and keeps the best design seen.

    The beam update is b = (Σ_k c_k h_k h_kᴴ + μI)⁻¹ Σ_k h_k t_k, with c_k = α_k w_k |u_k|² for the MMSE receiver
    u_k and its inverse error w_k. μ has its closed form for a scaled sum-power constraint. With no constraints t_k
    is α_k w_k u_k for user k's own beam, as in the textbook; harvesting adds its weighted tangent.
    """

    options_class = WmmseOptions
    support = Support(
        *STANDARD_FIELDS,
        objective=lambda parts: parts.objective.is_weighted_sum,
        polarization=("adaptive", "switchable-slant", "linear", "circular", "slant"),
    )

    def __init__(self, scenario: Scenario, options: WmmseOptions) -> None:
        super().__init__(scenario, options)
        self.iterations, self.demands = options.iterations, Demands.of(self.plain)

    def solve_plain(self, estimate: Estimate) -> Design:
        scenario, ((ports, differences, _, rows), error_w) = self.plain, self.planned(estimate)
        beams = unit_beams(rzf_beams(rows.conj(), rzf_weight(scenario, error_w)), 1.0)
        for draw in range(len(rows)):
            # Copies, since Numba would compile again for each other layout of an argument.
            errors_w = np.zeros(scenario.num_users) if error_w is None else error_w[draw].copy()
            one = self.demands, tuple(part[draw].copy() for part in ports), errors_w
            start = differences[draw].copy(), beams[draw].copy()
            found, best, dear = _ascend(*one, *start, self.iterations, self.smooth_phases, False)
            if dear and self.smooth_phases:
                found, best, _ = _ascend(*one, found, best, self.iterations // 2, True, True)
            differences[draw], beams[draw] = found, best
        return complete(scenario, ports.rows(differences), differences, beams, total(squared(beams)), error_w=error_w)


@kernel
def _ascend(
    demands: Demands,
    ports: Any,
    error_w: PerUser,
    differences: Real,
    beams: Beams,
    rounds: int,
    updates_phases: bool,
    for_harvest: bool,
) -> tuple[Real, Beams, bool]:
    """The best phase differences [N + K] and beams [K, N] found from these, and whether harvesting ended dear."""
    users = len(beams)
    rows, with_antennas, with_users = _rows(ports, differences)
    gram, steps, curvatures = rows @ rows.conj().T, np.zeros(len(differences)), np.empty(users)
    rate_weights, input_prices = demands.weights.copy(), np.zeros(users)
    best, best_reward, last_reward, settled = (differences, beams), -np.inf, -np.inf, 0
    for done in range(rounds + 1):
        targets = rows @ beams.T
        signals_w = squared(diagonal(targets))
        got: Any = signals_w, total(squared(off_diagonal(targets))) + demands.noise_w, np.zeros(users), np.zeros(users)
        if error_w.any():
            got = with_error(targets, beams, got[0], got[1], error_w, demands.decoder_noise_w)
        reward, multiplier, shares = 0.0, 0.0, total(squared(beams))
        for k in range(users):
            user = Received(got[0][k], got[1][k], got[2][k], got[3][k])
            signal_w, interference_w = user.signal_w, user.interference_noise_w - demands.noise_w
            split, value = _best_split(demands, k, user)
            by_signal, curvature, by_total = _slopes(demands, k, user, split, rate_weights, input_prices)
            reward += value
            multiplier += (
                (by_signal + by_total) * signal_w + (by_total - curvature) * interference_w + curvature * error_w[k]
            )
            # An error's interference comes from the others' power, so a user's own power displaces some of it.
            own = by_signal + by_total + curvature * (1 + error_w[k] * shares[k] / (signal_w + TINY))
            curvatures[k] = curvature
            for j in range(users):
                targets[k, j] *= own if j == k else by_total
        if reward > best_reward:
            best, best_reward = (differences, beams), reward
        settled = settled + 1 if abs(reward - last_reward) <= SETTLED_CHANGE * abs(reward) else 0
        if done == rounds or settled == SETTLED_ROUNDS or not math.isfinite(reward):
            break
        last_reward, weights = reward, curvatures / (max(multiplier, 0.0) + curvatures @ got[0] / MAX_LOADING + TINY)
        if updates_phases:
            # For the next beams XᴴZ, the gradient in the rows is along ZZᴴX. It counts the interference that is
            # harvested. That of Σ_k (A_kk/g_k)·log g_k, with g_k = (ΓM)_kk, does not, but is steadier.
            mixing = mixing_matrix(gram, weights)
            if for_harvest:
                mixed = mixing @ targets
            else:
                mixed = mixing * np.sqrt(got[0] / (squared(diagonal(gram @ mixing)) + TINY))
            ascent = (mixed @ mixed.conj().T @ rows).conj()
            slopes = _scaled((ascent * with_antennas).sum(axis=0)), _scaled(total(ascent * with_users))
            steps = PHASE_RATE * (1 - done / rounds) * np.concatenate(slopes) + MOMENTUM * steps
            differences = differences + steps
            rows, with_antennas, with_users = _rows(ports, differences)
            gram = rows @ rows.conj().T
        beams = (mixing_matrix(gram, weights) @ targets).T @ rows.conj()
        beams = beams * (1 / (math.sqrt(squared(beams).sum()) + TINY))
    return best[0], best[1], (input_prices * demands.needed_w).sum() > DEAR * demands.harvest_penalty


def _rows(ports: Any, differences: Real) -> tuple[Complex, Complex, Complex]:
    antennas = ports[0].shape[1]
    phasors = np.exp(-1j * differences)
    return row_parts(ports, phasors[:antennas], phasors[antennas:, None])


def _scaled(slopes: Complex) -> Real:
    """One end's derivatives in its phases, from those in its phasors, which are scaled to a mean square of 1."""
    return slopes.imag / math.sqrt(squared(slopes).mean() + TINY)


def _sinr_terms_w(demands: Demands, got: Received, weakening: float) -> tuple[Any, Any]:
    return with_csi_loss(
        got.signal_w / weakening, got.interference_noise_w, demands.csi_uncertainty, len(demands.weights)
    )


@inlined
def _rate(demands: Demands, got: Received, split: float) -> tuple[Any, Any]:
    """The rate and its deviation."""
    rate = _split_rate(demands, *_sinr_terms_w(demands, got, 1.0), split)
    if got.sinr_deviation == 0:
        return rate, 0.0
    return rate, rate - _split_rate(demands, *_sinr_terms_w(demands, got, 1 + got.sinr_deviation), split)


@inlined
def _harvested_w(demands: Demands, input_w: float) -> Any:
    inputs_w, outputs_w = demands.inputs_w, demands.outputs_w
    at = min(max(int(np.searchsorted(inputs_w, input_w)), 1), len(inputs_w) - 1)
    slope = (outputs_w[at] - outputs_w[at - 1]) / (inputs_w[at] - inputs_w[at - 1])
    return outputs_w[at - 1] + slope * (input_w - inputs_w[at - 1])


@inlined
def _value(demands: Demands, k: int, got: Received, split: float) -> Any:
    """User k's expected term of the reward."""
    (rate, deviation), input_w = _rate(demands, got, split), (1 - split) * (got.signal_w + got.interference_noise_w)
    value = demands.weights[k] * rate
    if demands.least_rates[k] > 0:
        value -= demands.rate_penalty * expected_excess(demands.least_rates[k] - rate, deviation)
    if demands.least_w[k] > 0:
        met = _harvested_w(demands, input_w) / demands.least_w[k]
        low = _harvested_w(demands, input_w / (1 + got.total_deviation)) / demands.least_w[k]
        value -= demands.harvest_penalty * expected_excess(1 - met, met - low)
    return value


def _best_split(demands: Demands, k: int, got: Received) -> tuple[Any, Any]:
    """The split and its value: the closed form or, where that is not exact, the best of it and a zooming grid."""
    if demands.harvest_penalty == 0 or demands.needed_w[k] == 0:
        return 1.0, _value(demands, k, got, 1.0)
    supply = (got.signal_w + got.interference_noise_w) / demands.needed_w[k]
    asked = demands.least_sinrs[k], demands.weights[k], demands.rate_penalty, demands.harvest_penalty
    best: Any = concave_split(*_sinr_terms_w(demands, got, 1.0), demands.decoder_noise_w, supply, *asked)
    most, centre, width = _value(demands, k, got, best), 0.5, 0.5
    for _ in range(SPLIT_ZOOMS if got.sinr_deviation > 0 or len(demands.inputs_w) > 2 else 0):
        for step in range(-4, 5):
            split = min(max(centre + width * step / 4, 0.0), 1.0) ** 2
            value = _value(demands, k, got, split)
            if value > most:
                best, most = split, value
        centre, width = math.sqrt(best), width / 5
    return best, most


def _slopes(
    demands: Demands, k: int, got: Received, split: float, rate_weights: PerUser, input_prices: PerUser
) -> tuple[Any, Any, Any]:
    """Update user k's two multipliers, and give the Lagrangian's slopes in its signal, -interference and their sum."""
    # A missed threshold raises a rate's weight, by up to ρ. Under an error the excess is ρ times the chance of a miss.
    own, penalty = demands.weights[k], demands.rate_penalty * (demands.least_rates[k] > 0)
    rate, deviation = _rate(demands, got, split)
    urgency = demands.least_rates[k] - rate + deviation * margin((rate_weights[k] - own) / (penalty + TINY))
    grown = rate_weights[k] * math.exp(2 * WEIGHT_RATE * min(max(urgency, -1.0), 1.0))
    rate_weights[k] = min(max(grown, own if own > 0 else LEAST_WEIGHT * penalty), own + penalty)
    (useful_w, disturbing_w), noise_w = _sinr_terms_w(demands, got, 1.0), demands.decoder_noise_w
    floor_w, total_w = split * disturbing_w + noise_w, got.signal_w + got.interference_noise_w
    slope = rate_weights[k] * BITS_PER_NAT * useful_w / ((floor_w + split * useful_w) * floor_w + TINY)
    if demands.needed_w[k] > 0:
        # A watt is worth the penalty's price while the harvester starves, and otherwise what it frees for decoding.
        # A user that already harvests all that it gets is at risk until it has two deviations to spare.
        price = demands.harvest_penalty / demands.needed_w[k]
        if (1 - split) * total_w / (1 + 2 * got.total_deviation * (split < 0.01)) >= (1 - 1e-9) * demands.needed_w[k]:
            price = min(slope * noise_w / total_w, price)
        input_prices[k] += WEIGHT_RATE * (price - input_prices[k])
    by_signal = slope * split * (split * got.interference_noise_w + noise_w) / (got.signal_w + TINY)
    return by_signal, slope * split * split, input_prices[k] * (1 - split)
