"""From episodes that `price-gnn` played to examples of what its prices should have been."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from agents.planning.features import Graph
from agents.planning.multipliers import LinkPowers, lagrange_multipliers
from agents.planning.price_gnn import NetworkPlanner
from agents.planning.recipe import SEGMENT_SLOTS
from agents.planning.reserves import Reserves, price_unit, supply_of
from polar_env.arrays import TINY, Mask, Real
from polar_env.data.rollout import Rollout

DISCOUNT = 0.99
TRACE = 0.8
"""The λ of TD(λ): how far a target trusts what came later, and not the network's own next price."""


class Examples(NamedTuple):
    """n slots of one scenario, in half precision. The first three fields are a `Graph`."""

    users: Any
    overlaps: Any
    stocks: Any
    fills: Any
    """[n, 2, K]: what each reserve held after the slot."""
    targets: Any
    """[n, 2, K]: what one more unit of that turned out to be worth, as a share of the penalty."""
    offsets: Any
    """[2, 1]: the planner's."""
    importance: Any
    """[2, K]: the weight of each reserve in the loss."""


def price_targets(multipliers: Real, is_kept: Mask) -> Real:
    """What a unit left after each slot but the last was worth, from the Lagrange multipliers [slots, ...].

    A unit that is kept through the next slot too is followed further: G_t = γ·((1 - λ)·s_{t+1} + λ·G_{t+1}). One that
    is used or lost there has G_t = γ·s_{t+1}.

    Examples:
        >>> price_targets(np.array([0.0, 2.0, 50.0]), np.array([True, True, False])).round(2)
        array([39.6, 49.5])
    """
    targets = multipliers[1:].copy()
    targets[-1:] *= DISCOUNT
    for slot in reversed(range(len(targets) - 1)):
        targets[slot] = DISCOUNT * (targets[slot] + TRACE * is_kept[slot + 1] * (targets[slot + 1] - targets[slot]))
    return targets


def experience(planner: NetworkPlanner, rollout: Rollout) -> Iterator[tuple[Examples, float]]:
    """Play the episodes with a new planner. Yield each segment's examples, and its mean reward."""
    scenario, slots = planner.scenario, rollout.play(planner.act)
    for _ in range(0, scenario.slots - 1, SEGMENT_SLOTS):
        graphs, rows, rewards = [], [], []
        for slot, actions, outcome in islice(slots, SEGMENT_SLOTS):
            fill = planner.reserves.fill(supply_of(scenario, outcome.rates, outcome.harvested_w))
            powers = LinkPowers.of(scenario, slot.channels, np.asarray(actions))
            graphs.append(planner.graph)
            rows.append((planner.reserves.balance, fill, planner.curves(fill), *powers))
            rewards.append(outcome.reward.mean())
        balance, fills, kept_prices, *delivered = map(np.concatenate, zip(*rows, strict=True))
        reserves = planner.reserves._replace(balance=balance)
        multipliers, is_kept = lagrange_multipliers(scenario, LinkPowers(*delivered), reserves, kept_prices)
        targets = np.concatenate(price_targets(multipliers.reshape(-1, *fill.shape), is_kept.reshape(-1, *fill.shape)))
        graph = Graph(*map(np.concatenate, zip(*graphs, strict=True)))
        by_slot = [each[: len(targets)] for each in (*graph, fills, targets / (reserves.penalty + TINY))]
        parts = *by_slot, planner.offsets, _importance(reserves, kept_prices, price_unit(scenario))
        yield Examples(*(part.astype(np.float16) for part in parts)), float(np.mean(rewards))


def _importance(reserves: Reserves, prices: Real, unit: float) -> Real:
    """Makes the loss's slope a price's error over the scenario's usual price, so that all scenarios count alike."""
    stores = reserves.capacity > 0
    return np.minimum(stores * reserves.penalty / ((prices * stores).mean() + unit), 1e4)
