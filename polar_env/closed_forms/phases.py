"""The effective channel as a function of the N + K phase differences, and their alignment."""

import math
from typing import Any, NamedTuple

import numpy as np

from polar_env.arrays import (
    TINY,
    Channels,
    Complex,
    PerUser,
    Phases,
    Real,
    Rows,
    like,
    namespace,
    phasor,
    squared,
    stacked,
)
from polar_env.model.components import components_of
from polar_env.model.link import between_ports
from polar_env.model.polarization import Fixed, Polarization, rounded
from polar_env.model.scenario import Scenario

ALIGNMENT_ROUNDS = 4


def _port_factors(end: Polarization, tilts: Real | None) -> tuple[Any, Any]:
    """What multiplies an end's two ports in X: a fixed end's weights, or else its amplitudes over the equal ones."""
    if isinstance(end, Fixed):
        return end.ports[0], end.ports[1].conjugate()
    assert tilts is not None
    xp = namespace(tilts)
    return math.sqrt(2) * xp.cos(tilts), math.sqrt(2) * xp.sin(tilts)


def row_parts(ports: tuple[Rows, ...], e: Complex, q: Complex) -> tuple[Rows, Rows, Rows]:
    """X, the part of it that the antennas' phasors e multiply, and the part that the users' phasors q do."""
    _, vh, hv, hh = ports
    rows = between_ports((1, e), ports, (1, q))  # type: ignore[arg-type]
    return rows, e * (hv + hh * q), q * (vh + hh * e)


class Ports(NamedTuple):
    """Rows X = √P·hᴴ as vv + vh·q + (hv + hh·q)·e, with e and q the phasors exp(-j·difference).

    Each part is complex128 [..., K, N]. A fixed end's two ports are combined in its vertical parts, and the parts
    that would move with its phase are zero.
    """

    vv: Rows
    vh: Rows
    hv: Rows
    hh: Rows

    @classmethod
    def of(cls, scenario: Scenario, channels: Channels, tilts: Real | None = None) -> "Ports":
        """For channels [..., K, N, 2, 2], at tilts α [..., N + K] if these are not the ends' own."""
        parts, antennas = components_of(scenario), scenario.num_antennas
        transmit, receive = parts.bs_polarization, parts.user_polarization
        power_w = scenario.max_power_w * math.prod(end.gain / (1 + end.turns) for end in (transmit, receive))
        vv, vh, hv, hh = stacked(*(channels[..., i, j] for i in (0, 1) for j in (0, 1))).conj() * math.sqrt(power_w)
        if not transmit.turns or tilts is not None:
            first, second = _port_factors(transmit, None if tilts is None else tilts[..., None, :antennas])
            vv, vh, hv, hh = vv * first, vh * first, hv * second, hh * second
            if not transmit.turns:
                vv, vh, hv, hh = vv + hv, vh + hh, 0 * hv, 0 * hh
        if not receive.turns or tilts is not None:
            first, second = _port_factors(receive, None if tilts is None else tilts[..., antennas:, None])
            vv, vh, hv, hh = vv * first, vh * second, hv * first, hh * second
            if not receive.turns:
                vv, vh, hv, hh = vv + vh, 0 * vh, hv + hh, 0 * hh
        return cls(vv, vh, hv, hh)

    def rows(self, differences: Real) -> Rows:
        """X for phase differences [..., N + K], antennas first."""
        e, q = self._by_end(phasor(-differences))
        return self.vv + self.vh * q + e * (self.hv + self.hh * q)

    def parts(self, phasors: Complex) -> tuple[Rows, Rows, Rows]:
        """`row_parts` for phasors [..., N + K]."""
        return row_parts(self, *self._by_end(phasors))

    def _by_end(self, phasors: Complex) -> tuple[Complex, Complex]:
        antennas = self.vv.shape[-1]
        return phasors[..., None, :antennas], phasors[..., antennas:, None]

    def gains(self) -> PerUser:
        """Each user's Σ|part|², proportional to ‖G_k‖²."""
        vv, vh, hv, hh = (namespace(part).vecdot(part, part).real for part in self)
        return vv + vh + hv + hh + TINY


class Alignment:
    """Σ_k ‖h_k‖²/‖G_k‖² as a function of the phases. Given one side, each phase of the other has a best value."""

    def __init__(self, ports: Ports, gains: PerUser | None = None) -> None:
        self.xp = xp = namespace(ports.vv)
        self.weights = ((1 + 0j) / (ports.gains() if gains is None else gains))[..., None, :]
        self.users = xp.vecdot(ports.vv, ports.vh) + xp.vecdot(ports.hv, ports.hh)
        vv, vh = ports.vv.conj(), ports.vh.conj()
        self.antennas = self.weights @ (vv * ports.hv + vh * ports.hh)
        self.together, self.opposed = vv * ports.hh, vh * ports.hv

    def aligned(self, scenario: Scenario) -> Real:
        """`rzf`'s phase differences: rounds of users-then-antennas updates from equal phases."""
        parts = components_of(scenario)

        def follow(end: Polarization, gradient: Complex) -> Complex:
            if end.bits is None:
                return self.xp.sign(gradient.conj())
            return phasor(-rounded(self._angle(gradient), end.bits))

        e = self.xp.ones_like(self.antennas[..., 0, :])
        for _ in range(ALIGNMENT_ROUNDS if parts.turns else 1):
            q = follow(parts.user_polarization, self._users_gradients(e))
            e = follow(parts.bs_polarization, self._antennas_gradients(q))
        return -self._angle(self.xp.concat([e, q], axis=-1))

    def _users_gradients(self, e: Complex) -> Complex:
        """Complex numbers whose angles are the best differences, given the other side's phasors."""
        e = e[..., None]
        return self.users + (self.together @ e + (self.opposed @ e).conj())[..., 0]

    def _antennas_gradients(self, q: Complex) -> Complex:
        q = q[..., None, :] * self.weights
        return (self.antennas + q @ self.together + q.conj() @ self.opposed)[..., 0, :]

    def _angle(self, z: Complex) -> Real:
        return self.xp.atan2(z.imag, z.real)


class Aligned(NamedTuple):
    """`rzf`'s polarizations."""

    ports: Ports
    """With the tilts held."""
    differences: Real
    """ψ, [..., N + K]."""
    tilts: Real | None
    """α, [..., N + K]; None if neither end's is free."""
    rows: Rows


def aligned(scenario: Scenario, channels: Channels) -> Aligned:
    """The polarizations that raise Σ_k ‖h_k‖²/‖G_k‖², by rounds of users-then-antennas updates."""
    parts = components_of(scenario)
    transmit, receive = parts.bs_polarization, parts.user_polarization
    if transmit.tilts or receive.tilts:
        differences, tilts = _aligned_with_tilts(scenario, channels)
        ports = Ports.of(scenario, channels, tilts)
    else:
        ports, tilts = Ports.of(scenario, channels), None
        differences = Alignment(ports, None if receive.turns else _gains(channels)).aligned(scenario)
    return Aligned(ports, differences, tilts, ports.rows(differences))


def _gains(channels: Channels) -> PerUser:
    return squared(channels).sum((-3, -2, -1)) + TINY


def _aligned_with_tilts(scenario: Scenario, channels: Channels) -> tuple[Real, Real]:
    """Each end in turn takes the principal direction of what its ports collect, as far as its kind allows."""
    xp, parts = namespace(channels), components_of(scenario)
    transmit, receive = parts.bs_polarization, parts.user_polarization
    channels = channels / (_gains(channels) ** 0.5)[..., None, None, None]

    def best(end: Polarization, first: Complex, second: Complex) -> tuple[Real, Real]:
        gradient = xp.vecdot(second, first)
        phases = (
            rounded(xp.atan2(gradient.imag, gradient.real), end.bits) if end.turns else 0 * gradient.real + end.phase
        )
        if not end.tilts:
            return phases, 0 * phases + end.tilt
        imbalance = xp.vecdot(first, first).real - xp.vecdot(second, second).real
        return phases, 0.5 * xp.atan2(abs(2 * (gradient * phasor(-phases)).real), imbalance)

    def combined(ports: Complex, phases: Real, tilts: Real) -> Complex:
        return ports[..., 0] * xp.cos(tilts) + ports[..., 1] * (xp.sin(tilts) * phasor(phases))

    still = 0 * channels[..., 0, :, 0, 0].real
    antennas: tuple[Real, Real] = still + transmit.phase, still + transmit.tilt
    for _ in range(ALIGNMENT_ROUNDS):
        at_users = combined(channels.mT, *(angle[..., None, :, None] for angle in antennas))
        users = best(receive, at_users[..., 0], at_users[..., 1])
        at_antennas = combined(channels, *(angle[..., None, None] for angle in users))
        antennas = best(transmit, at_antennas[..., 0].mT, at_antennas[..., 1].mT)
    return xp.concat([antennas[0], users[0]], axis=-1), xp.concat([antennas[1], users[1]], axis=-1)


def design_phases(scenario: Scenario, differences: Real, tilts: Real | None = None) -> Phases:
    """A design's phases [..., N + K, 2] for ψ and α [..., N + K]. With no `tilts`, each end has its own."""
    xp, parts = namespace(differences), components_of(scenario)
    ends, first = (parts.bs_polarization, parts.user_polarization), xp.zeros_like(differences)
    if ends[0].tilts or ends[1].tilts:
        free = like(np.repeat([end.tilts for end in ends], [scenario.num_antennas, scenario.num_users]), first)
        first = first + 4 * free * (math.pi / 4 if tilts is None else tilts)
    return xp.stack([first, differences], axis=-1)
