"""Turning polarization phases so that the users' channels stay strong and easy to tell apart.

The measure is the capacity log det(I + diag(λ)XXᴴ). As a function of one phase it is a constant plus a cosine, so
that phase's best turn is the angle of one complex number, its pull. Shapes are those of `Ports`.
"""

import numpy as np

from polar_env.arrays import TINY, Array, squared
from polar_env.closed_forms.beams import BeamFamily

INERTIA = 0.5
"""All the phases of one end turn at once, each as if the others stood still. Holding each back stops the overshoot."""


def antenna_pulls(rows: Array, turning: Array, family: BeamFamily, weights: Array) -> Array:
    """Each antenna's pull [n, N], where `turning` is the part of X that turns with the antennas' phases.

    With Q = (diag(λ)⁻¹ + XXᴴ)⁻¹, and column n of X split into a still part u and a turning part w, the pull is
    uᴴQw + (uᴴQu)(wᴴQw) - |uᴴQw|².
    """
    metric, still = family.mixing * weights[:, None], rows - turning
    moved = (metric @ turning).mT
    cross = np.vecdot(still.mT, moved)
    sizes = np.vecdot(still.mT, (metric @ still).mT).real * np.vecdot(turning.mT, moved).real
    return cross + sizes - squared(cross)


def user_pulls(rows: Array, turning: Array, family: BeamFamily, weights: Array) -> tuple[Array, Array]:
    """Each user's pull [n, K], and the share of its filtered gain that its turning part would have alone.

    With C = I + Σ_{j≠k} λ_j x_jᴴx_j, and row k of X split into a still part u and a turning part w, the pull is
    wC⁻¹uᴴ over the filtered gain. The capacity depends on user k's phase only through that gain.
    """
    overlaps = turning @ rows.conj().mT
    mixed = overlaps @ family.mixing
    with_row = mixed.diagonal(0, -2, -1) / family.own_mixing
    alone = np.vecdot(turning, turning).real - np.vecdot(overlaps, mixed * weights[:, None]).real
    alone += weights * squared(with_row) * family.own_mixing
    return (with_row - alone) / family.filtered_gains_w, alone / family.filtered_gains_w


def turned(rotors: Array, pulls: Array) -> Array:
    """The rotors exp(-j·phase) after a turn toward their best. One with no pull stays."""
    toward = pulls.conj() / (abs(pulls) + TINY) + INERTIA
    return rotors * toward / abs(toward)
