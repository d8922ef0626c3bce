"""From channels, phases and beams to the powers that each user receives. NumPy and torch alike."""

import math

from polar_env.arrays import (
    Beams,
    Channels,
    Complex,
    PerUser,
    Phases,
    Rows,
    cast,
    diagonal,
    like,
    namespace,
    off_diagonal,
    squared,
    total,
)
from polar_env.model.components import components_of
from polar_env.model.polarization import Fixed
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario


def effective_channels(scenario: ScenarioLike, channels: Channels, phases: Phases | None) -> Rows:
    """h_k[n] = e_nᴴ G[k, n] q_k (Eq. 6), as [..., K, N]. `phases` may be None if neither end uses them.

    Examples:
        >>> import numpy as np
        >>> from polar_env import Scenario
        >>> one = Scenario(num_users=1, antennas_x=1, antennas_z=1, polarization="linear")
        >>> effective_channels(one, np.array([[[[1, 2], [3, 4]]]], complex), None)
        array([[1.+0.j]])
    """
    parts, antennas = components_of(as_scenario(scenario)), channels.shape[-3]
    transmit, receive = parts.bs_polarization, parts.user_polarization
    if isinstance(transmit, Fixed) and isinstance(receive, Fixed):
        weights = [e * q * math.sqrt(receive.gain) for e in transmit.ports for q in receive.ports]
        return channels.reshape(*channels.shape[:-2], 4) @ like(weights, channels)
    assert phases is not None
    if type(transmit) is type(receive):  # One call for both ends halves the overhead on a single draw.
        both = transmit.pattern(phases)
        conjugate_e, q = both[..., :antennas, :], both[..., antennas:, :]
    else:
        conjugate_e, q = transmit.pattern(phases[..., :antennas, :]), receive.pattern(phases[..., antennas:, :])
    return _between(conjugate_e * (transmit.scale * receive.scale), channels, q)


def _between(left: Complex, matrices: Channels, right: Complex) -> Rows:
    """left[n]ᵀ·matrices[k, n]·right[k], as one tall product for each user and a sum of strided halves."""
    ports = 2 * matrices.shape[-3]
    tall = matrices.reshape(*matrices.shape[:-3], ports, 2) @ cast(right, matrices.dtype)[..., None]
    terms = tall[..., 0] * cast(left, matrices.dtype).reshape(*left.shape[:-2], 1, ports)
    return terms[..., 0::2] + terms[..., 1::2]


def received_w(scenario: Scenario, rows: Rows, beams: Beams) -> tuple[PerUser, PerUser]:
    """Each user's signal A_kk and background Σ_{j≠k} A_kj + σ², in float64, from rows h_kᴴ and beams."""
    powers = cast(squared(rows @ cast(beams, rows.dtype).mT), namespace(rows).float64)
    # Summed over j ≠ k, because the total less the signal cancels at high SINR.
    return diagonal(powers), total(off_diagonal(powers)) + scenario.noise_w


def useful_and_clutter_w(scenario: Scenario, signal_w: PerUser, background_w: PerUser) -> tuple[PerUser, PerUser]:
    """The SINR's numerator and denominator before the split, after the loss ξ_k = δ·A_kk (Eq. 11)."""
    delta = scenario.csi_uncertainty
    if delta == 0:
        return signal_w, background_w
    return (1 - delta) * signal_w, background_w + delta * (scenario.num_users - 1) * signal_w
