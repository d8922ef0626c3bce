"""One step of the search in the small space of the closed forms, for `multistart` and `unrolled-gnn` alike.

`realise` turns a state into a design and scores it. `diagnose` measures how far that design is from the
optimality conditions. A rule, constant or learned, turns those residuals into moves, and `moved` applies them.
Arrays are [starts, ...] in double precision, on NumPy or torch. docs/solvers.md derives the conditions.
"""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from agents.optimiser.prices import Reception, input_price, worths
from polar_env import Scenario
from polar_env.arrays import (
    TINY,
    Array,
    at_least,
    at_most,
    clip,
    diagonal,
    like,
    namespace,
    off_diagonal,
    squared,
    stacked,
    total,
)
from polar_env.closed_forms.beams import BeamFamily
from polar_env.closed_forms.phases import Alignment, Ports, rough_rotors
from polar_env.closed_forms.split import least_signal_w, needed_input_w
from polar_env.model.score import quantized

SINR_MARGIN = 1.002
POWER_PASSES = 2
LOWEST_LOADING = -0.9
"""A λ_k at -1 over its filtered gain would make the matrix singular."""

# A user has four controls: log(1 + loading), its log share of the spare power, and its two floors.
_CONTROL_RANGE = [[math.log1p(LOWEST_LOADING), -8, 0, 0], [25, 4, 1, 1]]
_NUDGE_RANGE = [[-1.6, -1, -1, -1], [7, 1, 1, 1]]
_RANGES = np.array(_CONTROL_RANGE + _NUDGE_RANGE)[..., None, None]


@lru_cache(maxsize=16)
def _sides(antennas: int, users: int) -> tuple[Array, Array]:
    """Which phases are the antennas' and which the users', [2, N + K], and the map to each side's mean."""
    sides = np.eye(2).repeat([antennas, users], axis=1)
    return sides, sides.T / [antennas, users]


class Problem:
    """The draws being solved, one row a start, and the constants that every step needs."""

    def __init__(self, scenario: Scenario, ports: Ports, leak_w: Array = 0.0) -> None:
        self.scenario, self.ports = scenario, ports
        self.leak_w = leak_w
        """Interference to expect from errors in the channel estimate."""
        self.noise_w = scenario.noise_w + leak_w
        self.input_price = input_price(scenario)
        # No power is reserved for a threshold that is free to miss, or that δ puts beyond any beam's reach.
        delta, sinr = scenario.csi_uncertainty, scenario.sinr_threshold * SINR_MARGIN
        reachable = 1 - delta > delta * (scenario.num_users - 1) * sinr
        self.floor_sinr = sinr if reachable and scenario.rate_penalty else 0.0
        self.floor_input_w = needed_input_w(scenario) if scenario.harvest_penalty else 0.0
        self.sides, self.side_means = (
            like(x, ports.vv.real) for x in _sides(scenario.num_antennas, scenario.num_users)
        )
        ranges = like(_RANGES, self.sides)
        self.control_range, self.nudge_range = (ranges[0], ranges[1]), (ranges[2], ranges[3])

    @cached_property
    def alignment(self) -> Alignment:
        return Alignment(self.ports)

    def under(self, scenario: Scenario) -> "Problem":
        return Problem(scenario, self.ports, self.leak_w)

    def take(self, rows: Array) -> "Problem":
        leak_w = self.leak_w if isinstance(self.leak_w, float) else self.leak_w[rows]
        return Problem(self.scenario, Ports(*(part[rows] for part in self.ports)), leak_w)


class State(NamedTuple):
    """The point of the search. Fields are [starts, K] unless stated."""

    differences: Array
    """The phase differences, [starts, N + K]."""
    weights: Array
    """λ, in 1/W."""
    shares: Array
    """How the power that the floors leave is shared."""
    rate_floor: Array
    """The part of the SINR threshold for which power is reserved, from 0 to 1."""
    harvest_floor: Array
    """The same for the harvesting threshold."""
    powers: Array
    """The last power shares, from which the interference is first estimated."""


class Point(NamedTuple):
    """A state's design, and what it achieves."""

    parts: tuple[Array, Array, Array]
    family: BeamFamily
    cross_gains_w: Array
    floors: Array
    powers: Array
    reception: Reception


class Residuals(NamedTuple):
    filtered_gains_w: Array
    controls: Array
    """The four controls as they stand, [4, starts, K]."""
    nudges: Array
    """For each control, the way and the distance to its optimality condition, bounded; [4, starts, K]."""
    dual_powers: Array
    """Each user's weight in the phase gradient."""


def beams_at(problem: Problem, differences: Array, weights: Array) -> tuple[tuple[Array, Array, Array], BeamFamily]:
    """The effective channel's parts, and the beams on it."""
    parts = problem.ports.parts(rough_rotors(quantized(problem.scenario, differences)))
    return parts, BeamFamily.of(parts[0], weights)


def realise(problem: Problem, state: State) -> Point:
    """Form the beams, reserve each user's floor of power, share the rest, and take the best splits."""
    scenario, xp = problem.scenario, namespace(state.powers)
    parts, family = beams_at(problem, state.differences, state.weights)
    unit_gains_w = family.unit_gains_w()
    direct, cross = diagonal(unit_gains_w) + TINY, off_diagonal(unit_gains_w)
    sinr, input_w = problem.floor_sinr * state.rate_floor, problem.floor_input_w * state.harvest_floor
    background_w = xp.vecdot(cross, state.powers[:, None]) + problem.noise_w
    for _ in range(POWER_PASSES):  # The floors depend on the interference, and so on each other.
        floors = at_most(least_signal_w(scenario, background_w, sinr, input_w), direct) / direct
        powers = floors + state.shares * at_least(1.0 - total(floors), 0.002)[:, None]
        powers = powers / total(powers)[:, None]
        background_w = xp.vecdot(cross, powers[:, None]) + problem.noise_w
    return Point(parts, family, cross, floors, powers, Reception.of(scenario, direct * powers, background_w))


def diagnose(problem: Problem, state: State, point: Point) -> Residuals:
    """Compare what power is worth to each user with what it costs."""
    xp, worth = namespace(point.powers), worths(problem.scenario, point.reception)
    # A watt of signal costs the price of power over the filtered gain. Each ratio is 1 at an optimum.
    gains_w = point.family.filtered_gains_w
    per_cost = gains_w / (xp.vecdot(state.shares, worth.signal * gains_w)[:, None] + TINY)
    held = at_least(state.rate_floor * bool(problem.floor_sinr), state.harvest_floor * bool(problem.floor_input_w))
    power_ratio = worth.signal * per_cost
    loading = worth.interference / worth.signal * clip(power_ratio, held, 1.0)
    now = at_least(state.weights * gains_w, LOWEST_LOADING) + 1.0
    asked = at_least(1.0 - loading, 1 + LOWEST_LOADING)
    ratios = stacked(
        asked / now,
        power_ratio,
        worth.urgent_signal * per_cost,
        problem.input_price * per_cost,
        now,
        state.shares,
    )
    logs = xp.log(ratios + 1e-12)
    controls = stacked(logs[4], logs[5], state.rate_floor, state.harvest_floor)
    return Residuals(gains_w, controls, clip(logs[:4], *problem.nudge_range), point.reception.signal_w / gains_w)


def phase_slopes(problem: Problem, parts: tuple[Array, Array, Array], family: BeamFamily, dual_powers: Array) -> Array:
    """Complex [starts, N + K]: the imaginary parts are the phase gradient, the real parts near its curvature.

    The antennas and the users are each scaled to a mean square of 1.
    """
    xp = namespace(dual_powers)
    rows, with_antennas, with_users = parts
    ascent = family.ascent(rows, dual_powers)
    slopes = xp.concat([xp.vecdot(ascent.mT, with_antennas.mT), xp.vecdot(ascent, with_users)], axis=1)
    return slopes * ((squared(slopes) @ problem.side_means + TINY) ** -0.5 @ problem.sides)


def moved(problem: Problem, state: State, point: Point, residuals: Residuals, moves: Array, turns: Array) -> State:
    """The state after `moves` [4, starts, K] of the controls and `turns` [starts, N + K] of the phases."""
    xp = namespace(moves)
    controls = clip(residuals.controls + moves, *problem.control_range)
    shares = xp.exp(controls[1])
    weights = xp.expm1(controls[0]) / residuals.filtered_gains_w
    shares = shares / total(shares)[:, None]
    return State(state.differences + turns, weights, shares, controls[2], controls[3], point.powers)
