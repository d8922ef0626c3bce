"""The beam family b_k ∝ (I + Σ_j λ_j h_j h_jᴴ)⁻¹ h_k, through K × K matrices alone."""

from typing import Any, NamedTuple

from polar_env.arrays import (
    TINY,
    Beams,
    Complex,
    PerUser,
    Real,
    Rows,
    at_most,
    diagonal,
    identity,
    namespace,
    squared,
    total,
)
from polar_env.closed_forms.doubt import expected_powers
from polar_env.closed_forms.levels import Reception
from polar_env.closed_forms.phases import design_phases
from polar_env.model.components import components_of
from polar_env.model.encoding import Design
from polar_env.model.scenario import Scenario

MAX_LOADING = 1e10
"""The cap on λ_k‖x_k‖². It keeps the matrix invertible in float64, even for identical users."""


class BeamFamily(NamedTuple):
    """The beams are the columns of XᴴM, for rows X = √P·hᴴ and Γ = XXᴴ."""

    mixing: Complex
    """M = (I + diag(λ)Γ)⁻¹."""
    response: Complex
    """ΓM: what user k receives of the unscaled beam j."""
    own_w: PerUser
    """Γ_kk: what user k would receive from the whole transmitter."""
    own_mixing: PerUser
    """|M_kk|."""
    filtered_gains_w: PerUser
    """x_k (I + Σ_{j≠k} λ_j x_jᴴx_j)⁻¹ x_kᴴ: the gain left to user k once it has made room for the others."""

    @classmethod
    def of(cls, rows: Rows, weights: PerUser) -> "BeamFamily":
        """For rows [..., K, N] and beam weights λ [..., K] in 1/W."""
        xp = namespace(rows)
        gram = rows @ rows.conj().mT
        own_w = diagonal(gram).real + TINY
        mixing = xp.linalg.inv(identity(gram) + at_most(weights, MAX_LOADING / own_w)[..., None] * gram)
        response, own_mixing = gram @ mixing, abs(diagonal(mixing).real)
        return cls(mixing, response, own_w, own_mixing, abs(diagonal(response).real) / own_mixing + TINY)

    def unit_gains_w(self) -> Real:
        """[..., k, j]: what user k receives when beam j has the whole power budget."""
        energy = namespace(self.mixing).vecdot(self.mixing, self.response, axis=-2).real
        return squared(self.response) / (abs(energy) + TINY)[..., None, :]

    def directions(self, rows: Rows) -> Beams:
        """The unscaled beams, [..., K, N]."""
        return self.mixing.mT @ rows.conj()


def rzf_weight(scenario: Scenario, error_w: PerUser | float = 0.0) -> Any:
    """`rzf`'s λ for rows that include √P. The power that an estimation error leaks counts as noise."""
    return 1 / (scenario.num_users * (scenario.noise_w + scenario.decoder_noise_w + error_w))


def rzf_family(scenario: Scenario, rows: Rows, error_w: PerUser | None = None) -> BeamFamily:
    """The family at `rzf`'s λ."""
    weight = rzf_weight(scenario, 0.0 if error_w is None else error_w)
    return BeamFamily.of(rows, weight * namespace(rows).ones_like(rows[..., 0].real))


def unit_beams(directions: Beams, shares: PerUser | float) -> Beams:
    """Beams of total power 1 with these shares. A user whose direction is zero leaves its share to the others."""
    energies = namespace(directions).vecdot(directions, directions).real
    powers = shares * (energies > 0)
    return directions * ((powers / (total(powers)[..., None] + TINY) / (energies + TINY)) ** 0.5)[..., None]


def complete(
    scenario: Scenario,
    rows: Rows,
    differences: Real,
    directions: Beams,
    shares: PerUser | float,
    tilts: Real | None = None,
    error_w: PerUser | None = None,
) -> Design:
    """The design with these beam directions and power shares, at the best splits and transmit power.

    Args:
        scenario: the scenario.
        rows: X = √P·hᴴ [..., K, N] at the design's polarizations.
        differences: the phases ψ [..., N + K].
        directions: the beams at any scale, [..., K, N].
        shares: each beam's power, at any scale.
        tilts: α [..., N + K], if not the ends' own.
        error_w: what `planning_channels` gives, to maximise the expected reward.
    """
    beams = unit_beams(directions, shares)
    got = Reception.at_full_power(scenario, *expected_powers(scenario, rows, beams, error_w))
    if components_of(scenario).objective.scales_power:
        got = got.scaled(scenario, got.best_power_share(scenario))
    beams = beams * (got.transmit_w**0.5)[..., None, None]
    return Design(beams, design_phases(scenario, differences, tilts), got.best_splits(scenario))
