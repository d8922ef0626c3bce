"""The beam family b_k ∝ (I + Σ_j λ_j h_j h_jᴴ)⁻¹ h_k, through K × K matrices alone."""

import math
from typing import NamedTuple

from polar_env.arrays import TINY, Array, at_most, diagonal, identity, namespace, squared, total
from polar_env.closed_forms.phases import port_phases
from polar_env.closed_forms.split import best_split
from polar_env.model.encoding import Design
from polar_env.model.scenario import Scenario
from polar_env.model.score import received_w

MAX_LOADING = 1e10
"""The cap on λ_k‖x_k‖². It keeps the matrix invertible in float64, even for identical users."""


class BeamFamily(NamedTuple):
    """The beams are the columns of XᴴM, for rows X = √P·hᴴ and Γ = XXᴴ."""

    mixing: Array
    """M = (I + diag(λ)Γ)⁻¹."""
    response: Array
    """ΓM: what user k receives of the unscaled beam j."""
    own_w: Array
    """Γ_kk: what user k would receive from the whole transmitter."""
    own_mixing: Array
    """|M_kk|."""
    filtered_gains_w: Array
    """x_k (I + Σ_{j≠k} λ_j x_jᴴx_j)⁻¹ x_kᴴ: the gain left to user k once it has made room for the others."""

    @classmethod
    def of(cls, rows: Array, weights: Array) -> "BeamFamily":
        """For rows [..., K, N] and beam weights λ [..., K] in 1/W."""
        xp = namespace(rows)
        gram = rows @ rows.conj().mT
        own_w = diagonal(gram).real + TINY
        mixing = xp.linalg.inv(identity(gram) + at_most(weights, MAX_LOADING / own_w)[..., None] * gram)
        response, own_mixing = gram @ mixing, abs(diagonal(mixing).real)
        return cls(mixing, response, own_w, own_mixing, abs(diagonal(response).real) / own_mixing + TINY)

    def unit_gains_w(self) -> Array:
        """[..., k, j]: what user k receives when beam j has the whole power budget."""
        energy = namespace(self.mixing).vecdot(self.mixing, self.response, axis=-2).real
        return squared(self.response) / (abs(energy) + TINY)[..., None, :]

    def ascent(self, rows: Array, weights: Array) -> Array:
        """The gradient of Σ_k weight_k·log(filtered gain_k) with respect to the conjugate of X."""
        scale = weights / (self.filtered_gains_w * self.own_mixing * self.own_mixing)
        return (self.mixing * scale[..., None, :]) @ self.mixing.conj().mT @ rows

    def directions(self, rows: Array) -> Array:
        """The unscaled beams, [..., K, N]."""
        return self.mixing.mT @ rows.conj()


def rzf_weight(scenario: Scenario) -> float:
    """`rzf`'s λ for rows that include √P."""
    return 1 / (scenario.num_users * (scenario.noise_w + scenario.decoder_noise_w))


def rzf_family(scenario: Scenario, rows: Array) -> BeamFamily:
    return BeamFamily.of(rows, rzf_weight(scenario) * namespace(rows).ones_like(rows[..., 0].real))


def unit_beams(directions: Array, shares: Array) -> Array:
    """Beams of total power 1 with these shares. A user whose direction is zero leaves its share to the others."""
    energies = namespace(directions).vecdot(directions, directions).real
    powers = shares * (energies > 0)
    return directions * ((powers / (total(powers)[..., None] + TINY) / (energies + TINY)) ** 0.5)[..., None]


def complete(
    scenario: Scenario, rows: Array, differences: Array, directions: Array, shares: Array, leak_w: Array = 0.0
) -> Design:
    """The design with these beam directions and power shares, and the best splits.

    `leak_w` is interference to expect beyond what the rows show.
    """
    beams = unit_beams(directions, shares)
    signal_w, background_w = received_w(scenario, rows, beams)
    splits = best_split(scenario, signal_w, background_w + leak_w)
    return Design(beams * math.sqrt(scenario.max_power_w), port_phases(differences), splits)
