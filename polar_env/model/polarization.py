"""The kinds of polarization that one end of the link can have.

An end's vector is √gain·[cos α, sin α·exp(∓jψ)]: e with the minus at the base station, q with the plus at a user.
Eq. 6 conjugates e, so both ends weigh their two ports by √gain·[cos α, sin α·exp(jψ)].
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

from polar_env.arrays import Array, Complex, Real, constant, namespace, phasor
from polar_env.errors import unknown
from polar_env.model.fields import ScenarioFields
from polar_env.settings import FieldError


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

    turns: ClassVar[bool] = True
    """Whether the action sets ψ."""
    tilts: ClassVar[bool] = False
    """Whether the action sets α."""

    @abstractmethod
    def pattern(self, phases: Real) -> Complex:
        """The ports' weights [..., 2] over `scale`, for this end's part [..., 2] of a design's phases."""

    @property
    def scale(self) -> float:
        """What `pattern` is multiplied by to have the end's gain."""
        return math.sqrt(self.gain)

    def weights(self, phases: Real) -> Complex:
        """What the two ports are multiplied by: the conjugate of e at the base station, and q at a user."""
        return self.pattern(phases) * self.scale


class Adaptive(Polarization):
    """The paper's polarforming: a phase shifter on each port."""

    def pattern(self, phases: Real) -> Complex:
        return phasor(rounded(phases, self.bits))

    @property
    def scale(self) -> float:
        return math.sqrt(self.gain / 2)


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


POLARIZATIONS: dict[str, tuple[type[Polarization], float, float, float]] = {
    "adaptive": (Adaptive, math.pi / 4, 0.0, 2.0),
    "amplitude-phase": (AmplitudePhase, math.pi / 4, 0.0, 2.0),
    "linear": (Fixed, 0.0, 0.0, 1.0),
    "circular": (Fixed, math.pi / 4, math.pi / 2, 2.0),
    "slant": (Fixed, math.pi / 4, 0.0, 2.0),
}
"""Each kind's class, its α and ψ at a user, and the ‖q‖² that the paper's normalisation gives it."""


def polarizations_of(scenario: ScenarioFields) -> tuple[Polarization, Polarization]:
    """The base station's polarization and the users'."""
    for field in ("polarization", "bs_polarization", "user_polarization"):
        if (name := getattr(scenario, field)) is not None and name not in POLARIZATIONS:
            raise FieldError(unknown(field, name, POLARIZATIONS), field)
    kind, tilt, phase, _ = POLARIZATIONS[scenario.bs_polarization or scenario.polarization]
    at_base_station = kind(1.0, scenario.phase_bits, tilt, 0.0 - phase)
    kind, tilt, phase, gain = POLARIZATIONS[scenario.user_polarization or scenario.polarization]
    if scenario.user_gain_db is not None:  # Rounded, so that 10·log10(2) dB is exactly 2.
        gain = float(f"{10 ** (scenario.user_gain_db / 10):.15g}")
    return at_base_station, kind(gain, scenario.phase_bits, tilt, phase)
