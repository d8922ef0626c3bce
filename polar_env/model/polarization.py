"""The kinds of polarization that one end of the link can have.

An end's vector is √gain·[cos α, sin α·exp(∓jψ)]: e with the minus at the base station, q with the plus at a user.
Eq. 6 conjugates e, so both ends weigh their two ports by √gain·[cos α, sin α·exp(jψ)].
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from polar_env.arrays import Array, Complex, Real, constant, like, namespace, phasor
from polar_env.errors import unknown
from polar_env.model.fields import ScenarioFields
from polar_env.settings import FieldError

Basis = tuple[tuple[complex, ...], ...]


def rounded(phases: Real, bits: int | None) -> Real:
    """The phases that shifters of `bits` bits apply. The gradient passes straight through the rounding."""
    if not bits:
        return phases
    step = 2 * math.pi / 2**bits
    frozen = constant(phases)
    return namespace(phases).round(frozen / step) * step + (phases - frozen)


def tilted_ports(first: Real, second: Real, bits: int | None) -> tuple[Any, Any]:
    """cos α and sin α·exp(jψ), for a design's pair of phases (4α, ψ)."""
    xp = namespace(first)
    return xp.cos(first / 4) + 0j, xp.sin(first / 4) * phasor(rounded(second, bits))


@dataclass(frozen=True)
class Polarization(ABC):
    """One end's polarization."""

    gain: float
    """The vector's squared norm."""
    bits: int | None = None
    """The phase shifters' resolution."""
    tilt: float = math.pi / 4
    """α, where it is fixed; otherwise a value to start from."""
    phase: float = 0.0
    """ψ, where it is fixed; otherwise a value to start from."""
    efficiency: float = 1.0
    """The share of the power that the insertion loss leaves."""
    basis: Basis | None = None
    """The 2 × 2 matrix between the phase shifters and the ports, if there is one."""

    pattern_gain: ClassVar[int] = 1
    """The squared norm of `pattern`."""
    chains: ClassVar[int] = 1
    """The radio chains behind the two ports."""
    switches: ClassVar[bool] = False
    """Whether it has one bit whatever `phase_bits` is."""
    turns: ClassVar[bool] = True
    """Whether the action sets ψ."""
    tilts: ClassVar[bool] = False
    """Whether the action sets α."""

    @abstractmethod
    def pattern(self, phases: Real) -> Complex:
        """The ports' weights [..., 2] over `scale`, for this end's part [..., 2] of a design's phases."""

    @property
    def scale(self) -> float:
        """What `pattern` is multiplied by to have the end's gain, less its loss."""
        return math.sqrt(self.gain * self.efficiency / self.pattern_gain)

    def weights(self, phases: Real) -> Complex:
        """What the two ports are multiplied by: the conjugate of e at the base station, and q at a user."""
        return self.pattern(phases) * self.scale


class Adaptive(Polarization):
    """The paper's polarforming: a phase shifter on each port."""

    pattern_gain = 2

    def pattern(self, phases: Real) -> Complex:
        shifted = phasor(rounded(phases, self.bits))
        return shifted if self.basis is None else shifted @ like(self.basis, shifted).T


class Switchable(Adaptive):
    """A switch between two orthogonal polarizations: each phase is 0 or π."""

    switches = True


class AmplitudePhase(Polarization):
    """Any polarization: a design's pair of phases is (4α, ψ)."""

    tilts = True

    def pattern(self, phases: Real) -> Complex:
        return namespace(phases).stack(tilted_ports(phases[..., 0], phases[..., 1], self.bits), axis=-1)


class Fixed(Polarization):
    """A polarization that ignores the action."""

    turns = False

    @property
    def ports(self) -> tuple[complex, complex]:
        """The two weights, with a norm of 1."""
        turn = complex(round(math.cos(self.phase), 15), round(math.sin(self.phase), 15))
        return math.sin(math.pi / 2 - self.tilt), math.sin(self.tilt) * turn

    def pattern(self, phases: Real) -> Complex:
        ones: Array = namespace(phases).ones_like(phases[..., 0]) + 0j
        return namespace(phases).stack([ones * port for port in self.ports], axis=-1)


class Dual(Polarization):
    """A radio chain for each port, so that the beams weigh the ports."""

    chains, turns = 2, False

    def pattern(self, phases: Real) -> Complex:
        return namespace(phases).ones_like(phases) + 0j


def patterns(transmit: Polarization, receive: Polarization, phases: Real, antennas: int) -> tuple[Complex, Complex]:
    """Both ends' `pattern`, for phases [..., N + K, 2]."""
    if type(transmit) is type(receive) and receive.turns and not (transmit.basis or receive.basis):
        both = transmit.pattern(phases)  # One call halves the overhead on a single draw.
        return both[..., :antennas, :], both[..., antennas:, :]
    return transmit.pattern(phases[..., :antennas, :]), receive.pattern(phases[..., antennas:, :])


class Kind(NamedTuple):
    """A kind of polarization, as it is at a user."""

    polarization: type[Polarization]
    tilt: float = math.pi / 4
    phase: float = 0.0
    paper_gain: float = 2.0
    """The ‖q‖² that the paper's normalisation gives it."""
    basis: Basis | None = None


POLARIZATIONS = {
    "adaptive": Kind(Adaptive),
    "amplitude-phase": Kind(AmplitudePhase),
    "linear": Kind(Fixed, tilt=0.0, paper_gain=1.0),
    "circular": Kind(Fixed, phase=math.pi / 2),
    "slant": Kind(Fixed),
    "rotatable": Kind(Adaptive, basis=((0.5**0.5, 0.5**0.5), (1j * 0.5**0.5, -1j * 0.5**0.5))),
    "switchable": Kind(Switchable, basis=((1, 0), (0, 1j))),
    "switchable-slant": Kind(Switchable),
    "dual": Kind(Dual),
}


def polarizations_of(scenario: ScenarioFields) -> tuple[Polarization, Polarization]:
    """The base station's polarization and the users'."""
    for field in ("polarization", "bs_polarization", "user_polarization"):
        if (name := getattr(scenario, field)) is not None and name not in POLARIZATIONS:
            raise FieldError(unknown(field, name, POLARIZATIONS), field)
        if name == "dual" and field != "bs_polarization":
            raise FieldError("dual is for bs_polarization alone; a user with two chains is amplitude-phase", field)
    kind = POLARIZATIONS[scenario.bs_polarization or scenario.polarization]
    conjugate = kind.basis and tuple(tuple(entry.conjugate() for entry in row) for row in kind.basis)
    at_base_station = _built(scenario, kind._replace(phase=0.0 - kind.phase, basis=conjugate), 1.0)
    kind = POLARIZATIONS[scenario.user_polarization or scenario.polarization]
    if scenario.user_gain_db is None:
        return at_base_station, _built(scenario, kind, kind.paper_gain)
    # Rounded, so that 10·log10(2) dB is exactly 2.
    return at_base_station, _built(scenario, kind, float(f"{10 ** (scenario.user_gain_db / 10):.15g}"))


def _built(scenario: ScenarioFields, kind: Kind, gain: float) -> Polarization:
    bits = 1 if kind.polarization.switches else scenario.phase_bits
    efficiency = 10 ** (-scenario.insertion_loss_db / 10) if kind.polarization.turns else 1.0
    return kind.polarization(gain, bits, kind.tilt, kind.phase, efficiency, kind.basis)
