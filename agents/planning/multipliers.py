"""What one more unit in each reserve would have gained in a slot that was played well: its Lagrange multiplier.

By the envelope theorem this is the slope of the slot's value in the user's supply, with the design held. It is the
penalty if the user fell short, nothing if the reserve overflowed, and else the price of what was kept. A best design
often sits exactly on one of the two hinges. There the slope is the multiplier that makes the design stationary.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from agents.planning.reserves import DATA, ENERGY, Reserves, supply_of
from polar_env import Scenario, design_from_action
from polar_env.arrays import TINY, Actions, Channels, Mask, PerDraw, PerUser, Real, diagonal, off_diagonal, squared
from polar_env.model.components import components_of
from polar_env.model.link import effective_channels
from polar_env.model.score import rates_and_harvest

ON_HINGE = 0.02
"""A supply this near a hinge is taken to be on it."""
STEP = 1e-4
SPLIT_WEIGHT = 5.0
"""The search sets splits exactly and powers nearly, so the splits' equations count for more."""
RIDGE = 1e-3
"""Draws a multiplier that the equations leave open to the middle of its range."""


class LinkPowers(NamedTuple):
    """The powers that designs sent and that their users received, and the splits."""

    received_w: Real
    """[n, K, K]: A_kj."""
    sent_w: PerUser
    """The power of each beam."""
    splits: PerUser

    @classmethod
    def of(cls, scenario: Scenario, channels: Channels, actions: Actions) -> "LinkPowers":
        """Those of actions [n, size]."""
        design = design_from_action(scenario, actions.astype(np.float64))
        rows = effective_channels(scenario, channels.astype(np.complex128), design.phases).conj()
        return cls(squared(rows @ design.beams.mT), squared(design.beams).sum(-1), design.splits)


def lagrange_multipliers(
    scenario: Scenario, powers: LinkPowers, reserves: Reserves, kept_prices: Real
) -> tuple[Real, Mask]:
    """The Lagrange multipliers [n, 2, K], and where they are simply `kept_prices`, the prices of what the slot left."""
    supply, by_power, by_split = _supply_and_slopes(scenario, powers)
    net = reserves.balance + supply

    def slope_at(net: Real) -> Real:
        return np.where(net < 0, reserves.penalty, kept_prices * (net < reserves.capacity))

    least, most = slope_at(net + ON_HINGE), slope_at(net - ON_HINGE)
    transmit_w = powers.sent_w.sum(-1)
    least_gain, most_gain, by_transmit = _objective_slopes(scenario, supply, transmit_w)
    # One equation for each beam's power and each split; one unknown for each supply, and one for the budget.
    slopes = np.concatenate([by_power, SPLIT_WEIGHT * by_split], 1)
    shares = np.pad(powers.sent_w / (transmit_w[:, None] + TINY), ((0, 0), (0, scenario.num_users)))
    count = len(net)
    ranges = (most + most_gain - least - least_gain).reshape(count, 1, -1)
    middles = ((most + most_gain + least + least_gain) / 2).reshape(count, -1, 1)
    residuals = slopes @ middles + (shares * by_transmit[:, None])[..., None]
    size = abs(by_power @ (least + least_gain).reshape(count, -1, 1)).sum((1, 2)) + abs(by_transmit) + 1e-6
    at_budget = transmit_w > 0.99 * scenario.max_power_w
    matrix = np.concatenate([slopes * ranges, (shares * (100 * size * at_budget)[:, None])[..., None]], -1)
    ridge = (RIDGE * (size / scenario.num_users) ** 2)[:, None, None] * np.eye(matrix.shape[-1])
    normal = matrix.mT @ matrix
    moves = np.linalg.solve(normal * (1 + 1e-9 * np.eye(matrix.shape[-1])) + ridge, -matrix.mT @ residuals)
    places = np.clip(0.5 + moves[:, :-1].reshape(net.shape), 0, 1)
    return least + places * (most - least), (net > ON_HINGE) & (net < reserves.capacity - ON_HINGE)


def _supply_and_slopes(scenario: Scenario, powers: LinkPowers) -> tuple[Real, Real, Real]:
    """The supply [n, 2, K], and its slopes [n, K, 2K] in each beam's log power and each split's logit."""
    received_w, splits, one_hot = powers.received_w, powers.splits, np.eye(scenario.num_users)
    signal_w, crossed_w = diagonal(received_w), off_diagonal(received_w)
    interference_noise_w = crossed_w.sum(-1) + scenario.noise_w

    def supply(signal_w: Real, interference_noise_w: Real, splits: Real) -> Real:
        return supply_of(scenario, *rates_and_harvest(scenario, signal_w, interference_noise_w, splits))

    now = supply(signal_w, interference_noise_w, splits)
    louder = signal_w[:, None] * (1 + STEP * one_hot), interference_noise_w[:, None] + STEP * crossed_w.mT
    by_power = supply(*louder, splits[:, None]) - now[:, None]
    by_split = (supply(signal_w, interference_noise_w, expit(logit(splits) + STEP)) - now)[:, None] * one_hot[:, None]
    shape = len(now), scenario.num_users, -1
    return now, by_power.reshape(shape) / STEP, by_split.reshape(shape) / STEP


def _objective_slopes(scenario: Scenario, supply: Real, transmit_w: PerDraw) -> tuple[Real, Real, PerDraw]:
    """The objective's slopes [n, 2, K] just above and just below each supply, and its slope in the log power."""
    objective, users = components_of(scenario).objective, scenario.num_users

    def value(supply: Real, transmit_w: Real) -> Real:
        harvested_w, shape = supply[..., ENERGY, :] * scenario.harvest_thresholds_w, supply.shape[:-2]
        return objective(supply[..., DATA, :], harvested_w, np.broadcast_to(transmit_w, shape))

    now, steps = value(supply, transmit_w), ON_HINGE * np.eye(2 * users).reshape(-1, 1, 2, users)
    above = (value(supply + steps, transmit_w) - now).T.reshape(supply.shape) / ON_HINGE
    below = (now - value(np.maximum(supply - steps, 0), transmit_w)).T.reshape(supply.shape) / ON_HINGE
    return above, np.maximum(above, below), (value(supply, transmit_w * (1 + STEP)) - now) / STEP
