"""Updating polarization phases so that the users' channels stay strong and easy to tell apart.

The measure is the capacity log det(I + diag(λ)XXᴴ). As a function of one phase the determinant is a constant plus a
cosine, so that phase's best step is the angle of the gradient with respect to its phasor. Shapes are those of `Ports`.
"""

from typing import Any

import numpy as np

from polar_env.arrays import TINY, Array, squared
from polar_env.closed_forms.beams import BeamFamily
from polar_env.compiling import inlined

INERTIA = 0.5
"""All the phases of one end move at once, each as if the others stood still. Holding each back stops the overshoot."""


def antenna_gradients(rows: Array, shifted: Array, family: BeamFamily, weights: Array) -> Array:
    """Each antenna's gradient [n, N], where `shifted` is the part of X that the antennas' phasors multiply.

    With Q = (diag(λ)⁻¹ + XXᴴ)⁻¹, and column n of X split into a still part u and a shifted part w, the gradient is
    uᴴQw + (uᴴQu)(wᴴQw) - |uᴴQw|².
    """
    metric, still = family.mixing * weights[:, None], rows - shifted
    moved = (metric @ shifted).mT
    sizes = np.vecdot(still.mT, (metric @ still).mT).real, np.vecdot(shifted.mT, moved).real
    return antenna_gradient_from(np.vecdot(still.mT, moved), *sizes)


@inlined
def antenna_gradient_from(cross: Any, still_size: Any, shifted_size: Any) -> Any:
    """For uᴴQw, uᴴQu and wᴴQw."""
    return cross + still_size * shifted_size - squared(cross)


def user_gradients(rows: Array, shifted: Array, family: BeamFamily, weights: Array) -> tuple[Array, Array]:
    """Each user's gradient [n, K], and the share of its filtered gain that its shifted part would have alone.

    With C = I + Σ_{j≠k} λ_j x_jᴴx_j, and row k of X split into a still part u and a shifted part w, the gradient is
    wC⁻¹uᴴ over the filtered gain. The capacity depends on user k's phase only through that gain.
    """
    overlaps = shifted @ rows.conj().mT
    mixed = overlaps @ family.mixing
    left = np.vecdot(shifted, shifted).real - np.vecdot(overlaps, mixed * weights[:, None]).real
    gradients, alone = user_gradient_from(mixed.diagonal(0, -2, -1), left, family.own_mixing, weights)
    return gradients / family.filtered_gains_w, alone / family.filtered_gains_w


@inlined
def user_gradient_from(own_mixed: Any, left: Any, own_mixing: Any, weight: Any) -> tuple[Any, Any]:
    """wC⁻¹uᴴ and wC⁻¹wᴴ, for (wXᴴM)_k, w(I - XᴴQX)wᴴ, M_kk and λ_k."""
    with_row = own_mixed * (1 / own_mixing)
    alone = left + weight * squared(with_row) * own_mixing
    return with_row - alone, alone


@inlined
def updated(phasors: Array, gradients: Array) -> Array:
    """The phasors exp(-j·phase) after a step toward their best. One with no gradient stays."""
    toward: Array = gradients.conjugate() * (1 / (squared(gradients) ** 0.5 + TINY)) + INERTIA
    return phasors * toward * (1 / squared(toward) ** 0.5)
