"""Regularised beams b_k ∝ (I + Σ_j λ_j h_j h_jᴴ)⁻¹ h_k, through K × K matrices alone."""

from typing import Any, NamedTuple

from polar_env.arrays import (
    TINY,
    Beams,
    Complex,
    PerUser,
    Real,
    Rows,
    at_most,
    beside,
    cast,
    constant,
    diagonal,
    identity,
    namespace,
    squared,
    total,
)
from polar_env.closed_forms.estimation_error import expected_powers
from polar_env.closed_forms.levels import ReceivedPowers
from polar_env.closed_forms.phases import design_phases
from polar_env.model.components import components_of
from polar_env.model.encoding import Design
from polar_env.model.scenario import Scenario

MAX_LOADING = 1e10
"""The cap on λ_k‖x_k‖². It keeps the matrix invertible in float64, even for identical users."""


def rzf_beams(h: Rows, weights: PerUser | float, powers_w: PerUser | float = 1.0) -> Beams:
    """Regularised zero-forcing beams, for NumPy or torch, differentiable in every argument.

    b_k = √p_k·v_k/‖v_k‖, where v_k = (I + Σ_j λ_j h_j h_jᴴ)⁻¹ h_k. At λ = 0 this is maximum-ratio transmission, and
    it tends to zero-forcing as λ grows. The textbook choice is λ = P/(Kσ²). Only a K × K matrix is inverted, in double
    precision. A user whose channel is zero gets no beam.

    Args:
        h: the effective channels, complex [..., K, N].
        weights: λ, [..., K] or one number: how hard the other beams avoid each user, in the units of 1/‖h‖².
        powers_w: p, [..., K] or one number: each beam's power ‖b_k‖².

    Returns:
        The beams in √W, complex [..., K, N], at the precision of `h`.

    Examples:
        >>> import numpy as np
        >>> h = np.array([[1, 0], [1, 1]], complex)
        >>> beams = rzf_beams(h, weights=1e6, powers_w=0.5)
        >>> (abs(h.conj() @ beams.T) ** 2).round(3)  # What user k receives of beam j.
        array([[0.25, 0.  ],
               [0.  , 0.5 ]])
    """
    xp = namespace(h)
    wide = cast(h, xp.complex128)
    directions = mixing_matrix(wide.conj() @ wide.mT, beside(weights, wide.real)).mT @ wide
    return cast(with_powers(directions, powers_w), xp.result_type(h.dtype, xp.complex64))


def gram_of(rows: Rows) -> Complex:
    """Γ = XXᴴ."""
    return rows @ rows.conj().mT


def mixing_matrix(gram: Complex, weights: PerUser | float) -> Complex:
    """M = (I + diag(λ)Γ)⁻¹, for Γ = XXᴴ and rows X = hᴴ. Regularised beams are the columns of XᴴM."""
    most = MAX_LOADING / (constant(diagonal(gram).real) + TINY)
    return namespace(gram).linalg.inv(identity(gram) + at_most(most, weights)[..., None] * gram)


def with_powers(directions: Beams, powers: PerUser | float) -> Beams:
    """Beams along these directions, with these powers. Zeros are masked, so that gradients stay finite."""
    energies = namespace(directions).vecdot(directions, directions).real
    gains = beside(powers, energies) * (energies > 0) / (energies + (energies == 0))
    return directions * ((gains + (gains == 0)) ** 0.5 * (gains > 0))[..., None]


class BeamFamily(NamedTuple):
    """What regularised beams deliver, from K × K matrices alone, for rows X = √P·hᴴ and Γ = XXᴴ."""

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
    def of(cls, rows: Rows, weights: PerUser | float) -> "BeamFamily":
        """For rows [..., K, N] and beam weights λ [..., K] in 1/W."""
        return cls.of_gram(gram_of(rows), weights)

    @classmethod
    def of_gram(cls, gram: Complex, weights: PerUser | float) -> "BeamFamily":
        """For Γ [..., K, K], which several families can share."""
        own_w, mixing = diagonal(gram).real + TINY, mixing_matrix(gram, weights)
        response, own_mixing = gram @ mixing, abs(diagonal(mixing).real)
        return cls(mixing, response, own_w, own_mixing, abs(diagonal(response).real) / own_mixing + TINY)

    def unit_gains_w(self) -> Real:
        """[..., k, j]: what user k receives when beam j has the whole power budget."""
        energy = namespace(self.mixing).vecdot(self.mixing, self.response, axis=-2).real
        return squared(self.response) / (abs(energy) + TINY)[..., None, :]

    def directions(self, rows: Rows) -> Beams:
        """The unscaled beams, [..., K, N]."""
        return self.mixing.mT @ rows.conj()


def rzf_weight(scenario: Scenario, error_w: PerUser | None = None) -> Any:
    """`rzf`'s λ for rows that include √P. The power of an estimation error counts as noise."""
    noise_w = scenario.noise_w + scenario.decoder_noise_w
    return 1 / (scenario.num_users * (noise_w if error_w is None else noise_w + error_w))


def rzf_family(scenario: Scenario, rows: Rows, error_w: PerUser | None = None) -> BeamFamily:
    """The family at `rzf`'s λ."""
    return BeamFamily.of(rows, rzf_weight(scenario, error_w))


def unit_beams(directions: Beams, shares: PerUser | float) -> Beams:
    """Beams of total power 1 with these shares. A user whose direction is zero leaves its share to the others."""
    powers = shares * (namespace(directions).vecdot(directions, directions).real > 0)
    return with_powers(directions, powers / (total(powers)[..., None] + TINY))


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
        error_w: what `error_power_w` gives, to maximise the expected reward.
    """
    beams = unit_beams(directions, shares)
    got = ReceivedPowers.at_full_power(scenario, *expected_powers(scenario, rows, beams, error_w))
    if components_of(scenario).objective.scales_power:
        got = got.scaled(scenario, got.best_power_share(scenario))
    beams = beams * (got.transmit_w**0.5)[..., None, None]
    return Design(beams, design_phases(scenario, differences, tilts), got.best_splits(scenario))
