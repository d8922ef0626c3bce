"""All the tables of one search."""

from typing import NamedTuple

from agents.optimiser.guide import Activations, new_activations
from agents.optimiser.lanes.notation import Arena, Table, matrix, vector
from agents.optimiser.lbfgs import Lbfgs, new_lbfgs
from agents.optimiser.tables import (
    Beams,
    Channel,
    Initialisation,
    Point,
    Users,
    new_beams,
    new_channel,
    new_initialisation,
    new_point,
    new_users,
    point_size,
)

KEPT_ROWS = 5


class Workspace(NamedTuple):
    point: Point
    gradient: Point
    steps: Point
    """The inverse of each variable's estimated curvature."""
    channel: Channel
    beams: Beams
    users: Users
    initial: Initialisation
    lbfgs: Lbfgs
    activations: Activations
    turns: Table
    """[N + K]: 1 where a phase is still free."""
    kept_phases: Table
    kept: Table
    """Each lane's most promising initialised start: its phases, and [KEPT_ROWS, K] the rest."""
    best_phases: Table
    best_service: Table
    """Those of the best design so far, in every lane."""


def new_workspace(arena: Arena, users: int, antennas: int, phase_width: int, guide_width: int) -> Workspace:
    return Workspace(
        new_point(arena, users, antennas),
        new_point(arena, users, antennas),
        new_point(arena, users, antennas),
        new_channel(arena, users, antennas),
        new_beams(arena, users),
        new_users(arena, users),
        new_initialisation(arena, users, antennas, phase_width),
        new_lbfgs(arena, point_size(users, antennas, 2)),
        new_activations(arena, users, guide_width),
        vector(arena, users + antennas),
        vector(arena, users + antennas),
        matrix(arena, KEPT_ROWS, users),
        vector(arena, users + antennas),
        vector(arena, users),
    )
