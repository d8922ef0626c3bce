"""From what stored energy and buffer room are worth to the prices that the search takes."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from agents.optimiser import Prices
from agents.planning.reserves import (
    DATA,
    ENERGY,
    Reserves,
    consumption,
    data_share,
    largest_demand,
    likely_supply,
    strongest_w,
)
from polar_env import Scenario
from polar_env.arrays import TINY, Channels, PerUser, Real
from polar_env.model.dynamics import Storage
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.scenario import ScenarioLike, as_scenario

PriceCurves: TypeAlias = Callable[[Real], Real]
"""From the shares [m, n, 2, K] of their capacities that reserves hold, to what one more unit of each is worth."""

FAVOURED_SHARES = 2.0
"""The curves are fitted up to the supply that this many users' equal shares of the power would give."""
LONGEST_FIRST_PIECE = np.array([[1.0], [np.inf]])
"""The search's starts try to meet the lower harvest level, and one above P_th leads them to poor optima."""
SAME_SLOPE = 0.9
"""A second slope above this share of the first is raised to it, since a needless level misleads those starts too."""
_GAUSS_POINTS = np.array([0.5 - 12**-0.5, 0.5 + 12**-0.5])[:, None, None, None]


def slot_prices(scenario: ScenarioLike, storage: Storage, energy_prices: PerUser, data_prices: PerUser) -> Prices:
    """The prices whose best design maximises the slot's reward + Σ λ·battery - Σ μ·queue, both after the slot.

    Under pilots they are for a search on `equivalent_problem(scenario).scenario`.

    Args:
        storage: batteries and queues [n, K], after the slot's arrivals.
        energy_prices: λ [n, K], for each slot of consumption. It is held from 0 to `harvest_penalty`.
        data_prices: μ [n, K], for each bit/Hz. It is held from 0 to `rate_penalty`.

    Examples:
        >>> storage = Storage(battery=np.full((1, 4), 0.25), queue=np.ones((1, 4)))
        >>> prices = slot_prices("office", storage, np.full((1, 4), 2.0), np.zeros((1, 4)))
        >>> prices.harvest_levels[0, 0], prices.harvest_prices[0, 0]
        (array([ 0.75, 20.75]), array([48.,  2.]))
    """
    scenario = as_scenario(scenario)
    reserves = Reserves.of(scenario, storage)
    stored = np.clip(np.stack([energy_prices, data_prices], 1), 0, reserves.penalty)
    return _two_slopes(scenario, reserves, -reserves.balance, reserves.penalty, stored)


def fitted_prices(
    scenario: Scenario, reserves: Reserves, channels: Channels, curves: PriceCurves, slots_left: float = math.inf
) -> Prices:
    """The prices that follow falling curves as closely as the search's two slopes on each side can.

    Where a penalty is due, the first slope is that penalty. Elsewhere the supplies within the user's reach are cut in
    two. A slope is the curve's mean over its piece, and the second one ends where the reserve is full.

    The curves are those of an endless episode. If the `slots_left` after this one can take at most D from a reserve,
    it counts as full at D, and its price at the level x is scaled by 1 - (x/D)². So a reserve far below that demand
    keeps its price, and one that covers it has none.

    Examples:
        >>> from polar_env import sample_channels
        >>> office = Scenario.load("office")
        >>> reserves = Reserves.of(office, Storage(battery=np.full((1, 4), 20.0), queue=np.zeros((1, 4))))
        >>> prices = fitted_prices(office, reserves, sample_channels(office, 1), lambda fill: 40 * (1 - fill))
        >>> prices.harvest_levels[0, 0].round(3), prices.harvest_prices[0, 0].round(3)
        (array([0.5, 1. ]), array([1. , 0.5]))
    """
    reach = likely_supply(scenario, strongest_w(scenario, channels) * min(1.0, FAVOURED_SHARES / scenario.num_users))
    demand = slots_left * (largest_demand(scenario) + TINY)
    usable = reserves._replace(capacity=np.minimum(reserves.capacity, demand))
    reach = np.minimum(reach, usable.capacity - reserves.balance)
    is_due = reserves.balance < 0
    middle = np.where(is_due, -reserves.balance, np.minimum(reach / 2, LONGEST_FIRST_PIECE * _units(scenario)))
    supplies = np.concatenate([middle * _GAUSS_POINTS, middle + np.maximum(reach - middle, 0) * _GAUSS_POINTS])
    fills = reserves.fill(supplies)
    covered = np.minimum(fills * reserves.capacity, demand) / (demand + TINY)
    values = np.clip(curves(fills), 0, reserves.penalty) * (1 - covered**2)
    first, second = (values[0::2] + values[1::2]) / 2
    first = np.where(is_due, reserves.penalty, np.maximum(first, second))
    return _two_slopes(scenario, usable, middle, first, np.where(second > SAME_SLOPE * first, first, second))


def _units(scenario: Scenario) -> Real:
    """The supply [2, K] that is one unit to the search, whose `EquivalentProblem` has no pilots."""
    return np.array([np.maximum(consumption(scenario), 1), np.full(scenario.num_users, data_share(scenario))])


def _two_slopes(scenario: Scenario, reserves: Reserves, middle: Real, first: Real, second: Real) -> Prices:
    """A unit of supply is worth `first` up to `middle`, then `second` until the reserve is full."""
    # With no capacity the levels coincide, and the search is given them as one hinge, as in the one-step reward.
    second, units = second * (reserves.capacity > 0), _units(scenario)[..., None]
    levels = np.maximum(np.stack([middle, reserves.capacity - reserves.balance], -1), 0) / units
    falls = np.stack([first - second, second], -1) * units
    weights = np.broadcast_to(equivalent_problem(scenario).scenario.rate_weights, middle[:, DATA].shape)
    return Prices(weights, levels[:, DATA], falls[:, DATA], levels[:, ENERGY], falls[:, ENERGY])
