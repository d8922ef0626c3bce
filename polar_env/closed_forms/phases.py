"""The effective channel as a function of the N + K phase differences, and their alignment."""

import math
from typing import NamedTuple

from polar_env.arrays import TINY, Array, cast, namespace, rotor, stacked
from polar_env.model.scenario import Scenario
from polar_env.model.score import effective_channels, quantized

ALIGNMENT_ROUNDS = 4


def rough_rotors(differences: Array) -> Array:
    """exp(-j·difference) to single precision, whose sines are ten times faster. It serves for searching."""
    xp = namespace(differences)
    return cast(rotor(-cast(differences, xp.float32)), xp.complex128)


class Ports(NamedTuple):
    """Rows X = √P·hᴴ as vv + vh·q + (hv + hh·q)·e, with e and q the rotors exp(-j·difference).

    Each part is complex128 [..., K, N]. Under a fixed polarization `vv` is X and the others are zero.
    """

    vv: Array
    vh: Array
    hv: Array
    hh: Array

    @classmethod
    def of(cls, scenario: Scenario, channels: Array) -> "Ports":
        if scenario.polarization != "adaptive":
            rows = effective_channels(scenario, channels, None).conj() * math.sqrt(scenario.max_power_w)
            return cls(rows, *[0 * rows] * 3)
        parts = stacked(*(channels[..., i, j] for i in (0, 1) for j in (0, 1)))
        return cls(*(parts.conj() * math.sqrt(scenario.max_power_w / 2)))

    def rows(self, differences: Array) -> Array:
        """X for phase differences [..., N + K], antennas first."""
        return self.parts(rotor(-differences))[0]

    def parts(self, rotors: Array) -> tuple[Array, Array, Array]:
        """X, the part of it that turns with the antennas' phases, and the part that turns with the users'."""
        antennas = self.vv.shape[-1]
        e, q = rotors[..., None, :antennas], rotors[..., antennas:, None]
        upper, both = self.vh * q, self.hh * (e * q)
        with_antennas = self.hv * e + both
        return self.vv + upper + with_antennas, with_antennas, upper + both

    def gains(self) -> Array:
        """Each user's Σ|part|², proportional to ‖G_k‖²."""
        return sum(namespace(part).vecdot(part, part).real for part in self) + TINY


class Alignment:
    """Σ_k ‖h_k‖²/‖G_k‖² as a function of the phases. Given one side, each phase of the other has a best value."""

    def __init__(self, ports: Ports) -> None:
        self.xp = xp = namespace(ports.vv)
        self.weights = ((1 + 0j) / ports.gains())[..., None, :]
        self.users = xp.vecdot(ports.vv, ports.vh) + xp.vecdot(ports.hv, ports.hh)
        vv, vh = ports.vv.conj(), ports.vh.conj()
        self.antennas = self.weights @ (vv * ports.hv + vh * ports.hh)
        self.together, self.opposed = vv * ports.hh, vh * ports.hv

    def principal_for_users(self) -> Array:
        """The users' differences that collect the most power from both base-station ports."""
        return self._angle(self.users)

    def best_for_antennas(self, user_differences: Array) -> Array:
        return self._angle(self._pull_on_antennas(rough_rotors(user_differences)))

    def aligned(self, scenario: Scenario) -> Array:
        """`rzf`'s phase differences: rounds of users-then-antennas updates from equal phases."""

        def follow(pull: Array) -> Array:
            if scenario.phase_bits is None:
                return self.xp.sign(pull.conj())
            return rotor(-quantized(scenario, self._angle(pull)))

        e = self.xp.ones_like(self.antennas[..., 0, :])
        for _ in range(ALIGNMENT_ROUNDS if scenario.polarization == "adaptive" else 1):
            q = follow(self._pull_on_users(e))
            e = follow(self._pull_on_antennas(q))
        return -self._angle(self.xp.concat([e, q], axis=-1))

    def _pull_on_users(self, e: Array) -> Array:
        """Complex numbers whose angles are the best differences, given the other side's rotors."""
        e = e[..., None]
        return self.users + (self.together @ e + (self.opposed @ e).conj())[..., 0]

    def _pull_on_antennas(self, q: Array) -> Array:
        q = q[..., None, :] * self.weights
        return (self.antennas + q @ self.together + q.conj() @ self.opposed)[..., 0, :]

    def _angle(self, z: Array) -> Array:
        return self.xp.atan2(z.imag, z.real)


def aligned_rows(scenario: Scenario, ports: Ports) -> tuple[Array, Array]:
    """`rzf`'s phase differences, and the rows X that they give."""
    differences = Alignment(ports).aligned(scenario)
    return differences, ports.rows(differences)


def port_phases(differences: Array) -> Array:
    """A design's phases [..., N + K, 2]: zero on the vertical ports."""
    xp = namespace(differences)
    return xp.stack([xp.zeros_like(differences), differences], axis=-1)
