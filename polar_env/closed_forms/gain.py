"""How strong a user's effective channel can be made."""

import numpy as np

from polar_env.arrays import Channels, Complex, PerUser, squared, total
from polar_env.model.components import components_of
from polar_env.model.polarization import Fixed
from polar_env.model.scenario import Scenario


def free_ports(scenario: Scenario, channels: Channels) -> Complex:
    """G [..., K, N, I, J], with the two ports of a fixed end combined into one."""
    parts = components_of(scenario)
    if isinstance(transmit := parts.bs_polarization, Fixed):
        channels = channels[..., :1, :] * transmit.ports[0] + channels[..., 1:, :] * transmit.ports[1]
    if isinstance(receive := parts.user_polarization, Fixed):
        channels = channels[..., :1] * receive.ports[0] + channels[..., 1:] * receive.ports[1]
    return channels


def gain_bound(scenario: Scenario, channels: Channels) -> PerUser:
    """An upper bound on ‖h_k‖² over all polarizations that the scenario allows, [..., K]."""
    parts, ports = components_of(scenario), free_ports(scenario, channels)
    transmit, receive = parts.bs_polarization, parts.user_polarization
    # By user: ‖e_n‖ = 1, so ‖h‖² ≤ qᴴCq with C = GᴴG.
    tall = ports.reshape(*ports.shape[:-3], ports.shape[-3] * ports.shape[-2], ports.shape[-1])
    first, last = (np.vecdot(tall[..., port], tall[..., port]).real for port in (0, -1))
    cross = np.abs(np.vecdot(tall[..., 0], tall[..., -1]))
    by_user = (first + last) / 2 + (np.hypot((first - last) / 2, cross) if receive.tilts else receive.turns * cross)
    if transmit.tilts or not transmit.turns:
        return receive.gain * by_user.astype(np.float64)
    # By entry: an antenna with equal amplitudes does best when its two ports add in phase.
    by_port = np.sqrt(total(squared(ports))) if receive.tilts else total(np.abs(ports)) / ports.shape[-1] ** 0.5
    by_antenna = total(by_port)
    return receive.gain * np.minimum(np.vecdot(by_antenna, by_antenna) / 2, by_user, dtype=np.float64)
