"""The users' side of the priced bound: what each would buy if it paid x for its signal S and y for its total T.

At a given total and split, the rate is convex in the signal's share of the total. So the best share is none, all, or
the one that just meets the rate threshold. The loss δ is left out, which can only raise the rates.
"""

from typing import NamedTuple

import numpy as np

from polar_env.arrays import TINY, Array, Indices, PerUser, Real, at_least
from polar_env.closed_forms.split import split_hinges
from polar_env.model.components import components_of
from polar_env.model.scenario import Scenario
from polar_env.model.thresholds import FEASIBILITY_TOLERANCE

OFFERED_TOTALS = 32
OFFERED_SPLITS = (0.0, 0.05, 0.15, 0.35, 0.65, 1.0)
FEASIBLE_TOTALS = 256
FIRST_CELLS = (16, 8)
MOST_CELLS = 2048
"""A user with more cells than this undecided keeps the bounds that they already have."""
REFINEMENTS = 10
TOLERANCE = 0.01
"""How far above a user's true best surplus its bound may be, in units of `reward_scale`."""


class Offers(NamedTuple):
    """Things that each user could buy, [n, K, offers]."""

    value: Real
    signal_w: Real
    total_w: Real

    def surplus(self, x: PerUser, y: PerUser) -> Real:
        """Each offer's value less its cost."""
        return self.value - x[..., None] * self.signal_w - y[..., None] * self.total_w


def reward_scale(scenario: Scenario, weights: PerUser) -> float:
    """About what a bit, or a twentieth of a threshold, is worth."""
    return float(weights.max() + (scenario.rate_penalty + scenario.harvest_penalty) / 20)


def _totals_w(scenario: Scenario, alone_w: Real, steps: Real) -> Real:
    """From 0 to `alone_w` as `steps` goes from 0 to 1, evenly in the rate that they allow."""
    noise_w = scenario.noise_w + scenario.decoder_noise_w
    return noise_w * np.expm1(steps * np.log1p(alone_w / noise_w))


def _three_offers(
    scenario: Scenario, weights: PerUser, users: Indices, total_w: Real, decoded: Real, withheld: Real
) -> list[tuple[Real, Real | float]]:
    """The value and the signal's share of the three offers at a total, for one user's index in each entry.

    The rate is that of the split `decoded` and the harvest that of `withheld`, so that a range of splits is covered.
    """
    receiver, received_w = components_of(scenario).receiver, total_w + scenario.noise_w
    least_rate, least_w, own_weight = (
        scenario.rate_thresholds[users],
        scenario.harvest_thresholds_w[users],
        weights[users],
    )
    unmet = at_least(least_w - receiver.harvested_w(received_w, withheld), 0.0) / (least_w + TINY)
    base = -scenario.harvest_penalty * unmet
    most_rate = receiver.rates(total_w, np.full_like(total_w, scenario.noise_w), decoded)
    share = np.minimum(receiver.needed_useful_w(least_rate, received_w, decoded) / (total_w + TINY), 1.0)

    def value(rate: Real | float) -> Real:
        return base + own_weight * rate - scenario.rate_penalty * at_least(least_rate - rate, 0.0)

    return [(value(0.0), 0.0), (value(np.minimum(least_rate, most_rate)), share), (value(most_rate), 1.0)]


def _largest_splits(scenario: Scenario, total_w: Real) -> Real:
    """The largest splits that meet P_th, for totals [n, K, m]."""
    by_user = total_w.mT
    return split_hinges(scenario, by_user, np.full_like(by_user, scenario.noise_w))[0].mT


def sampled_offers(scenario: Scenario, weights: PerUser, alone_w: PerUser) -> Offers:
    """A coarse grid of offers, which serves to search for prices."""
    total_w = _totals_w(scenario, alone_w[..., None], np.linspace(0, 1, OFFERED_TOTALS) ** 0.5)
    splits = np.stack([_largest_splits(scenario, total_w), *(0 * total_w + split for split in OFFERED_SPLITS)], -1)
    total_w, users = total_w[..., None] + 0 * splits, np.arange(scenario.num_users)[:, None, None]
    three = _three_offers(scenario, weights, users, total_w, splits, splits)
    # With no signal only ζ = 0 is worth having, and with no interference mostly the hinge or 1.
    kept = ([1], list(range(splits.shape[-1])), [0, -2, -1])
    columns = [
        (value[..., at], (share * total_w)[..., at], total_w[..., at])
        for (value, share), at in zip(three, kept, strict=True)
    ]
    return Offers(*(np.concatenate(field, -1).reshape(*alone_w.shape, -1) for field in zip(*columns, strict=True)))


def feasible_offers(scenario: Scenario, alone_w: PerUser) -> Offers:
    """Offers of which one costs no more than any way to meet both thresholds. Their value is 0, or -∞ if none."""
    parts, lenient = components_of(scenario), 1 - FEASIBILITY_TOLERANCE
    least_rate, needed_w = lenient * scenario.rate_thresholds[:, None], parts.thresholds.input_for(lenient)
    least_w = np.clip(needed_w - scenario.noise_w, 0, alone_w)[..., None]
    edges_w = least_w + _totals_w(scenario, alone_w[..., None] - least_w, np.linspace(0, 1, FEASIBLE_TOTALS + 1))
    low_w, high_w = edges_w[..., :-1], edges_w[..., 1:]
    # Within a range of totals, the top allows the largest split, and the foot costs the least.
    received_w = high_w + scenario.noise_w
    if parts.receiver.switches_time:
        splits = 1 - lenient * scenario.harvest_thresholds_w[:, None] / (parts.harvester.output_w(received_w) + TINY)
    else:
        splits = 1 - (needed_w + 0 * alone_w)[..., None] / received_w
    splits = at_least(splits, 0.0)
    possible = parts.receiver.needed_useful_w(least_rate, received_w, splits) <= high_w
    signal_w = parts.receiver.needed_useful_w(least_rate, low_w + scenario.noise_w, splits)
    return Offers(np.where(possible, 0.0, -np.inf), np.minimum(signal_w, high_w), low_w)


def surplus_bound(scenario: Scenario, weights: PerUser, alone_w: PerUser, x: PerUser, y: PerUser) -> PerUser:
    """No signal, total and split give a user more than this, after its payments. By branch and bound, [n, K].

    A cell is a range of totals and of splits. Its bound takes the value at its best corners, and the cost at its least
    total. Cells whose bound is not near a value that is known to be reached are cut in four.
    """
    tolerance, shape = TOLERANCE * reward_scale(scenario, weights), alone_w.shape
    alone_w, x, y = alone_w.ravel(), x.ravel(), y.ravel()
    reached, bound = np.full((2, alone_w.size), -np.inf)
    cells: Array = np.indices((alone_w.size, *FIRST_CELLS)).reshape(3, -1)
    owners, steps, splits = cells
    step_width, split_width = 1 / np.array(FIRST_CELLS)
    for remaining in reversed(range(REFINEMENTS)):
        low_w, high_w = (_totals_w(scenario, alone_w[owners], (steps + end) * step_width) for end in (0, 1))
        low, high, users = splits * split_width, (splits + 1) * split_width, owners % scenario.num_users
        surpluses = []
        for paid_w, decoded, withheld in ((low_w, high, low), (high_w, low, low)):
            three = _three_offers(scenario, weights, users, high_w, decoded, withheld)
            surpluses.append(np.max([value - (x[owners] * share + y[owners]) * paid_w for value, share in three], 0))
        at_most, at_a_corner = surpluses
        np.maximum.at(reached, owners, at_a_corner)
        undecided = (at_most > reached[owners] + tolerance) & (remaining > 0)
        undecided &= (np.bincount(owners[undecided], minlength=len(bound)) <= MOST_CELLS)[owners]
        np.maximum.at(bound, owners[~undecided], at_most[~undecided])
        owners, step_width, split_width = owners[undecided].repeat(4), step_width / 2, split_width / 2
        steps, splits = (
            (2 * steps[undecided, None] + [0, 0, 1, 1]).ravel(),
            (2 * splits[undecided, None] + [0, 1, 0, 1]).ravel(),
        )
        if not len(owners):
            break
    return bound.reshape(shape)
