"""A problem as the search sees it: numbers alone.

Received powers are in units of the whole noise σ² + σ²_id, the transmit power in units of its budget, and each
user's harvest in units of its own threshold.
"""

from typing import NamedTuple

from agents.optimiser.lanes.notation import Table

LEVELS = 2
"""The hinges in the value of a user's rate, and in that of its harvest."""
RATE, HARVEST = 0, 1
"""A user's two sides."""
OTHER, OWN = 0, 1
"""Whose beam meets a user's estimation error."""
TOP = 2 * LEVELS - 1
"""The hinge at the higher level of the harvest, above which more is worth nothing."""


class Setting(NamedTuple):
    """What all draws of a scenario share."""

    users: int
    antennas: int
    noise: float
    decoder_noise: float
    csi_uncertainty: float
    switches_time: bool
    curved: bool
    """Whether the harvester follows `Draw.curve` and not a straight line."""
    curve_start: float
    curve_step: float
    curve_points: int
    uncertain: bool
    """Whether the channels are estimates, so that the mean reward is what counts."""
    turns: bool
    tilts: bool
    on_grid: bool
    """Whether some phase shifters are not continuous."""
    scales_power: bool
    sum_weight: float
    least_weight: float
    saving_weight: float
    fixed_cost: float
    cost_of_budget: float
    """These five are the objective's terms."""
    couples_users: bool
    """Whether what one user's rate is worth depends on the rates."""
    callback: int
    """The address of a user's own objective, which replaces those terms; or 0."""
    values_harvest: bool
    """Whether that objective depends on the harvest, so that no level of it is full."""
    feasibility_bonus: float
    """The most that a design which pays no penalty is preferred by."""


class Nodes(NamedTuple):
    """The polarization of each antenna, then of each user. Vectors [N + K]."""

    phase: Table
    tilt: Table
    """Both as they are fixed, or else as they begin."""
    turns: Table
    tilts: Table
    """1 where that angle is free, and 0 where it is fixed."""
    grid_step: Table
    """Between the phases that its shifter can make; 0 if it is continuous."""
    is_user: Table
    number: Table
    """From 1."""


class Draw(NamedTuple):
    """One draw's channels and prices. Vectors are [K]."""

    vv: Table
    vh: Table
    hv: Table
    hh: Table
    """The conjugated channel [K, N] from each base-station port to each user port, at the whole power budget."""
    error: Table
    """[2, K]: what a user receives through its estimate's error, from a beam with the whole budget: `OTHER`, `OWN`."""
    rate_weight: Table
    needed_input: Table
    """The harvester's input that gives the top level of the harvest."""
    useful_input: Table
    """That input, or the one at which the harvester saturates if that is less."""
    harvest_yield: Table
    """The harvest for each unit that the harvester's curve gives out."""
    levels: Table
    prices: Table
    """[2·LEVELS, K]: each unit by which the rate (first) or the harvest falls short of a level costs its price."""
    hinges: Table
    """[2·LEVELS]: 1 where any user has a price, and otherwise 0."""
    curve: Table
    """The logarithm of the harvester's output, on an even grid of the logarithm of its input."""
    exchange: Table
    """Where a user's own objective finds its arguments and leaves its results."""
    interrupted: Table
    """[1]: another thread sets it to 1 to end the search."""


class Effort(NamedTuple):
    """How long the search goes on. A round refines four starts, in outer iterations of L-BFGS steps."""

    starts: int
    """The starts that each lane initialises in a round, of which it refines the most promising."""
    least_rounds: int
    most_rounds: int
    worthwhile: float
    """Another round must be expected to gain this share of the reward's size."""
    tolerance: float
    """Another outer iteration or step must be able to gain this share."""
    most_steps: float
    """Of all rounds together. An initialisation's step counts as half."""
    inner_steps: int
    outer_iterations: int
    agreeing: int = 0
    patience: float = 0.0
    """It also goes on until that many starts have reached the best result, or it has taken this many steps."""
