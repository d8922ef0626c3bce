"""All the tables of one search."""

from typing import NamedTuple

from agents.optimiser.climbing import Climb, new_climb
from agents.optimiser.guide import Thought, new_thought
from agents.optimiser.lanes.notation import Arena, Table, matrix, vector
from agents.optimiser.workspace import (
    Beams,
    Channel,
    Opening,
    Point,
    Users,
    new_beams,
    new_channel,
    new_opening,
    new_point,
    new_users,
    point_size,
)

KEPT_ROWS = 5


class Work(NamedTuple):
    point: Point
    gradient: Point
    steps: Point
    """The inverse of each variable's estimated curvature."""
    channel: Channel
    beams: Beams
    users: Users
    opening: Opening
    climb: Climb
    thought: Thought
    turns: Table
    """[N + K]: 1 where a phase is still free."""
    kept_phases: Table
    kept: Table
    """Each lane's most promising opened start: its phases, and [KEPT_ROWS, K] the rest."""
    best_phases: Table
    """Those of the best design so far, in every lane."""


def new_work(arena: Arena, users: int, antennas: int, steering_width: int, guide_width: int) -> Work:
    return Work(
        new_point(arena, users, antennas),
        new_point(arena, users, antennas),
        new_point(arena, users, antennas),
        new_channel(arena, users, antennas),
        new_beams(arena, users),
        new_users(arena, users),
        new_opening(arena, users, antennas, steering_width),
        new_climb(arena, point_size(users, antennas, 2)),
        new_thought(arena, users, guide_width),
        vector(arena, users + antennas),
        vector(arena, users + antennas),
        matrix(arena, KEPT_ROWS, users),
        vector(arena, users + antennas),
    )
