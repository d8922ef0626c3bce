"""The score: pure, batched and differentiable, for NumPy and torch alike."""

import math
from typing import NamedTuple

from polar_env.arrays import (
    Array,
    at_least,
    cast,
    constant,
    diagonal,
    like,
    namespace,
    off_diagonal,
    rotor,
    squared,
    total,
)
from polar_env.model.encoding import Design, design_from_action
from polar_env.model.harvesters import harvester_of
from polar_env.model.scenario import Scenario

FEASIBILITY_TOLERANCE = 1e-4
"""A threshold counts as met when it is missed by at most this share of itself."""

BITS_PER_NAT = 1 / math.log(2)
_HALF = math.sqrt(0.5)
FIXED_POLARIZATIONS = {
    "linear": ([1, 0], [1, 0]),
    "circular": ([_HALF, 1j * _HALF], [1, 1j]),
    "slant": ([_HALF, _HALF], [1, 1]),
}
"""The vectors e and q of each fixed kind."""


class Score(NamedTuple):
    """The outcome of a design. `rates` and `harvested_w` are [..., K]; the rest are [...]."""

    reward: Array
    sum_rate: Array
    rates: Array
    harvested_w: Array
    rate_shortfall: Array
    harvest_shortfall: Array
    feasible: Array


def score(scenario: Scenario, channels: Array, action: Array) -> Score:
    """Score actions [..., size] on channels [..., K, N, 2, 2]; both NumPy or both torch."""
    return score_design(scenario, channels, design_from_action(scenario, action))


def score_design(scenario: Scenario, channels: Array, design: Design) -> Score:
    """Score a design as it stands: its beams are not scaled to the power budget."""
    signal_w, background_w = received_w(
        scenario, effective_channels(scenario, channels, design.phases).conj(), design.beams
    )
    return score_powers(scenario, signal_w, background_w, design.splits)


def quantized(scenario: Scenario, phases: Array) -> Array:
    """The phases that the shifters really apply. The gradient passes straight through the rounding."""
    if scenario.phase_bits is None:
        return phases
    step = 2 * math.pi / 2**scenario.phase_bits
    frozen = constant(phases)
    return namespace(phases).round(frozen / step) * step + (phases - frozen)


def effective_channels(scenario: Scenario, channels: Array, phases: Array) -> Array:
    """h_k[n] = e_nᴴ G[k, n] q_k (Eq. 6), as [..., K, N]."""
    users, antennas = scenario.num_users, scenario.num_antennas
    if scenario.polarization != "adaptive":
        transmit, receive = FIXED_POLARIZATIONS[scenario.polarization]
        weights = like([complex(e).conjugate() * q for e in transmit for q in receive], channels)  # type: ignore[attr-defined]
        return channels.reshape(*channels.shape[:-2], 4) @ weights
    shifts = cast(rotor(quantized(scenario, phases)), channels.dtype)
    ports = channels.reshape(*channels.shape[:-3], 2 * antennas, 2) @ shifts[..., antennas:, :, None]
    transmit = shifts.reshape(*shifts.shape[:-2], 1, 2 * (antennas + users))[..., : 2 * antennas] * _HALF
    ports = ports[..., 0] * transmit
    return ports[..., 0::2] + ports[..., 1::2]


def received_w(scenario: Scenario, rows: Array, beams: Array) -> tuple[Array, Array]:
    """Each user's signal A_kk and background Σ_{j≠k} A_kj + σ², in float64, from rows h_kᴴ and beams."""
    xp = namespace(rows)
    powers = cast(squared(rows @ cast(beams, rows.dtype).mT), xp.float64)
    # Summed over j ≠ k, because the total less the signal cancels at high SINR.
    return diagonal(powers), total(off_diagonal(powers)) + scenario.noise_w


def useful_and_clutter_w(scenario: Scenario, signal_w: Array, background_w: Array) -> tuple[Array, Array]:
    """The SINR's numerator and denominator before the split, after the loss ξ_k = δ·A_kk (Eq. 11)."""
    delta = scenario.csi_uncertainty
    if delta == 0:
        return signal_w, background_w
    return (1 - delta) * signal_w, background_w + delta * (scenario.num_users - 1) * signal_w


def rates_and_harvest(scenario: Scenario, signal_w: Array, background_w: Array, splits: Array) -> tuple[Array, Array]:
    """R_k in bit/s/Hz and P_k in watts."""
    useful, clutter = useful_and_clutter_w(scenario, signal_w, background_w)
    sinr = splits * useful / (splits * clutter + scenario.decoder_noise_w)
    harvested_w = harvester_of(scenario).output_w((1.0 - splits) * (signal_w + background_w))
    return namespace(sinr).log1p(sinr) * BITS_PER_NAT, harvested_w


def shortfalls(scenario: Scenario, rates: Array, harvested_w: Array) -> tuple[Array, Array]:
    """Each user's relu(R_th - R_k) and relu(1 - P_k / P_th)."""
    return (
        at_least(scenario.rate_threshold - rates, 0.0),
        at_least(1.0 - harvested_w / scenario.harvest_threshold_w, 0.0),
    )


def penalized(scenario: Scenario, rate: Array, rate_shortfall: Array, harvest_shortfall: Array) -> Array:
    """Eq. 17 negated, for one user or for sums over users."""
    return rate - scenario.rate_penalty * rate_shortfall - scenario.harvest_penalty * harvest_shortfall


def score_powers(scenario: Scenario, signal_w: Array, background_w: Array, splits: Array) -> Score:
    """Score the powers [..., K] that the users receive."""
    rates, harvested_w = rates_and_harvest(scenario, signal_w, background_w, splits)
    rate_gaps, harvest_gaps = shortfalls(scenario, rates, harvested_w)
    met = (rate_gaps <= FEASIBILITY_TOLERANCE * scenario.rate_threshold) & (harvest_gaps <= FEASIBILITY_TOLERANCE)
    sum_rate, rate_shortfall, harvest_shortfall = total(rates), total(rate_gaps), total(harvest_gaps)
    reward = penalized(scenario, sum_rate, rate_shortfall, harvest_shortfall)
    return Score(reward, sum_rate, rates, harvested_w, rate_shortfall, harvest_shortfall, met.all(-1))
