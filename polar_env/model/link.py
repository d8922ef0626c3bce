"""From channels, phases and beams to the powers that each user receives. NumPy and torch alike."""

import math
from collections.abc import Sequence

from polar_env.arrays import (
    Beams,
    Channels,
    Complex,
    PerUser,
    Phases,
    Real,
    Rows,
    cast,
    diagonal,
    like,
    namespace,
    off_diagonal,
    squared,
    total,
)
from polar_env.compiling import inlined
from polar_env.model.components import components_of
from polar_env.model.polarization import Fixed, patterns
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario


def effective_channels(scenario: ScenarioLike, channels: Channels, phases: Phases | None) -> Rows:
    """h_k[n] = e_nᴴ G[k, n] q_k (Eq. 6), as [..., K, N]. `phases` may be None if neither end uses them.

    At a `dual` base station it is G_k q_k, as [..., K, 2N], with port i of antenna n at 2n + i.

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
    if phases is None:
        assert not parts.turns
        phases = like([[0, 0]] * (antennas + 1), channels.real)
    if transmit.chains == 2:
        q = cast(receive.weights(phases[..., antennas:, :]), channels.dtype)
        return (channels.reshape(*channels.shape[:-3], 2 * antennas, 2) @ q[..., None])[..., 0]
    conjugate_e, q = patterns(transmit, receive, phases, antennas)
    left = cast(conjugate_e * (transmit.scale * receive.scale), channels.dtype)[..., None, :, :]
    right = cast(q, channels.dtype)[..., None, :]
    entries = [channels[..., i, j] for i in (0, 1) for j in (0, 1)]
    return between_ports((left[..., 0], left[..., 1]), entries, (right[..., 0], right[..., 1]))


@inlined
def between_ports(conjugate_e: Sequence[Complex], entries: Sequence[Complex], q: Sequence[Complex]) -> Complex:
    """eᴴGq, from the two entries of each vector and the four of G, row by row."""
    vv, vh, hv, hh = entries
    return conjugate_e[0] * (vv * q[0] + vh * q[1]) + conjugate_e[1] * (hv * q[0] + hh * q[1])


def received_w(scenario: Scenario, rows: Rows, beams: Beams) -> tuple[PerUser, PerUser]:
    """Each user's signal A_kk, and interference plus noise Σ_{j≠k} A_kj + σ², in float64, from rows h_kᴴ."""
    powers = cast(squared(rows @ cast(beams, rows.dtype).mT), namespace(rows).float64)
    # Summed over j ≠ k, because the total less the signal cancels at high SINR.
    return diagonal(powers), total(off_diagonal(powers)) + scenario.noise_w


def sinr_terms_w(scenario: Scenario, signal_w: PerUser, interference_noise_w: PerUser) -> tuple[PerUser, PerUser]:
    """The SINR's numerator and denominator before the split."""
    return with_csi_loss(signal_w, interference_noise_w, scenario.csi_uncertainty, scenario.num_users)


def with_csi_loss(signal_w: Real, interference_noise_w: Real, delta: float, users: int) -> tuple[Real, Real]:
    """The same after the loss ξ_k = δ·A_kk, which leaves the signal and joins each of the K - 1 others (Eq. 11)."""
    if delta == 0:
        return signal_w, interference_noise_w
    return (1 - delta) * signal_w, interference_noise_w + delta * (users - 1) * signal_w
