"""The tables that the search works in, grouped by the part that fills them."""

from typing import NamedTuple

from agents.optimiser.lanes.notation import (
    Arena,
    Table,
    complex_matrix,
    complex_vector,
    matrix,
    part,
    square_part,
    vector,
)
from agents.optimiser.problem import LEVELS


class Point(NamedTuple):
    """The variables of the search, or one number for each of them. `whole` is all the others end to end."""

    whole: Table
    targets_real: Table
    targets_imag: Table
    """T [K, K], of which the beams are Xᴴ(D + Γ)⁻¹T."""
    slacks: Table
    """[K]: at 0 a user's split just fills its harvest, and at 2 it decodes everything."""
    backoff: Table
    """[1]: at 0 the whole power budget is sent, and at 2 the least power."""
    phases: Table
    tilts: Table
    """ψ and α, [N + K] each."""


def point_size(users: int, antennas: int, angles: int) -> int:
    """With both angles of each node (2), only the phase (1), or neither."""
    return 2 * users * users + users + 1 + angles * (users + antennas)


def new_point(arena: Arena, users: int, antennas: int) -> Point:
    whole, square, nodes = vector(arena, point_size(users, antennas, 2)), users * users, users + antennas
    first_angle = point_size(users, antennas, 0)
    return Point(
        whole,
        square_part(whole, 0, users),
        square_part(whole, square, users),
        part(whole, 2 * square, users),
        part(whole, 2 * square + users, 1),
        part(whole, first_angle, nodes),
        part(whole, first_angle + nodes, nodes),
    )


class Channel(NamedTuple):
    """The effective channel at the present polarizations."""

    tilts: Table
    """Each node's exp(jα)."""
    horizontal: Table
    """The weight of its horizontal port, sin α·exp(-jψ). That of its vertical port is cos α."""
    rows: Table
    """X [K, N], whose rows are h_kᴴ."""
    with_antennas: Table
    with_users: Table
    """The parts of X that pass through the horizontal port at each end."""
    gram: Table
    """Γ = XXᴴ."""
    adjoint: Table
    """Q [K, K]: the reward changes by tr(Q·dΓ)."""
    ascent: Table
    """QX."""
    slopes: Table
    """Complex [N + K], whose imaginary parts are half the gradient in the phases."""


def new_channel(arena: Arena, users: int, antennas: int) -> Channel:
    return Channel(
        complex_vector(arena, users + antennas),
        complex_vector(arena, users + antennas),
        complex_matrix(arena, users, antennas),
        complex_matrix(arena, users, antennas),
        complex_matrix(arena, users, antennas),
        complex_matrix(arena, users, users),
        complex_matrix(arena, users, users),
        complex_matrix(arena, users, antennas),
        complex_vector(arena, users + antennas),
    )


class Beams(NamedTuple):
    """The beams, through K × K matrices alone."""

    loading: Table
    """The diagonal of D. A small entry steers the other beams away from that user."""
    inverse: Table
    """A = (D + Γ)⁻¹."""
    mixing: Table
    """Z = AT: the beams are the columns of XᴴZ, before they are scaled to the transmit power."""
    amplitudes: Table
    """Y = ΓZ: what user k receives of beam j."""
    energies: Table
    """Each beam's squared norm."""
    energy_prices: Table
    """What a unit of it costs."""
    scale: Table
    """[1]: the transmit power over the beams' whole energy."""
    first_spare: Table
    second_spare: Table
    spare_column: Table


def new_beams(arena: Arena, users: int) -> Beams:
    return Beams(
        vector(arena, users),
        complex_matrix(arena, users, users),
        complex_matrix(arena, users, users),
        complex_matrix(arena, users, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, 1),
        complex_matrix(arena, users, users),
        complex_matrix(arena, users, users),
        complex_vector(arena, users),
    )


class Users(NamedTuple):
    """What the users receive and what it is worth to them. Vectors are [K]."""

    signal: Table
    interference: Table
    """Both include what arrives through the error of the estimate."""
    interference_noise: Table
    """The interference plus the noise at the antenna."""
    rate_spreads: Table
    """The width of a softplus that stands for the rate's deviation under that error."""
    headroom: Table
    """The factor by which a smoothed harvest may exceed its top level; 1 before the first outer iteration."""
    active: Table
    """[2, K]: 1, or 0 while a start ignores the user's rate (first) or harvest."""
    widths: Table
    logits: Table
    """[2·LEVELS, K]: the width over which each hinge is smoothed, and the logit of its multiplier over its price."""
    rates: Table
    harvests: Table
    rate_gradient: Table
    harvest_gradient: Table
    """The objective's derivatives."""
    rate_curvature: Table
    """How fast `rate_gradient` falls as the rate rises."""
    least_logits: Table
    """The logarithm of each user's multiplier in the smoothed least rate."""
    signal_gradient: Table
    interference_gradient: Table
    """The reward's derivatives."""
    interference_price: Table
    """What a unit of interference plus noise costs in rate alone."""
    signal_curvature: Table
    interference_curvature: Table
    slack_curvature: Table
    """Estimates of the reward's second derivatives, negated."""
    penalties: Table
    splits: Table


def new_users(arena: Arena, users: int) -> Users:
    return Users(
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        matrix(arena, 2, users),
        matrix(arena, 2 * LEVELS, users),
        matrix(arena, 2 * LEVELS, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
    )


STEP_FEATURES, STEP_OUTPUTS = 7, 3
NO_SERVICE, LEAST_SERVICE, FULL_SERVICE = 0.0, 0.5, 1.0
"""A start gives a user no beam, just the power that meets its levels, or also a share of the rest. It spares only
the last kind any interference."""


class Initialisation(NamedTuple):
    features: Table
    hidden: Table
    outputs: Table
    """[·, N + K] each."""
    gradient: Table
    turns: Table
    """Each phase's last scaled gradient, and its last step."""
    held: Table
    """[2, K]: the part of each user's level of rate, and of harvest, for which power is reserved."""
    least_held: Table
    """[K]: the least of that part, for the harvest."""
    loading_factor: Table
    favour: Table
    """[K]: a start's factors on each user's D, and on what its rate is worth."""
    shares: Table
    """[K]: each user's share of the power that the floors leave."""
    floors: Table
    powers: Table
    gains: Table
    """[K]: the gain left to each user once the others have made room for it."""
    service: Table
    """[K]: how a start serves each user."""
    spare: Table


def new_initialisation(arena: Arena, users: int, antennas: int, width: int) -> Initialisation:
    nodes = users + antennas
    return Initialisation(
        matrix(arena, STEP_FEATURES, nodes),
        matrix(arena, width, nodes),
        matrix(arena, STEP_OUTPUTS, nodes),
        vector(arena, nodes),
        vector(arena, nodes),
        matrix(arena, 2, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
        vector(arena, users),
    )
