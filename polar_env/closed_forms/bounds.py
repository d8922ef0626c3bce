"""What no action can beat on a draw. docs/model.md gives the proofs."""

from typing import NamedTuple

import numpy as np

from polar_env.arrays import TINY, Array, squared, total
from polar_env.closed_forms.split import best_split, user_rewards
from polar_env.model.components import components_of
from polar_env.model.scenario import Scenario
from polar_env.model.score import (
    BITS_PER_NAT,
    FEASIBILITY_TOLERANCE,
    effective_channels,
    penalized,
    rates_and_harvest,
    shortfalls,
)

ROUNDING = 1 + 1e-5
"""Gains are raised by this factor, so that the float32 score's rounding cannot cross a bound."""


class Bounds(NamedTuple):
    upper_bound: Array
    """No action's reward is higher."""
    proven_infeasible: Array
    """Some user misses a threshold even with the whole transmitter to itself."""


def gain_bound(scenario: Scenario, channels: Array) -> Array:
    """An upper bound on ‖h_k‖² over all phases, [..., K]."""
    if scenario.polarization != "adaptive":
        return total(squared(effective_channels(scenario, channels, None)))
    by_entry = total(np.abs(channels).reshape(*channels.shape[:-2], 4))
    ports = channels.reshape(*channels.shape[:-3], -1, 2)
    flat = channels.reshape(*channels.shape[:-3], -1)
    by_user = np.vecdot(flat, flat).real + 2 * np.abs(np.vecdot(ports[..., 0], ports[..., 1]))
    return np.minimum(np.vecdot(by_entry, by_entry) / 2, by_user)


def bounds(scenario: Scenario, channels: Array) -> Bounds:
    """The bounds for NumPy channels [..., K, N, 2, 2]."""
    alone_w = gain_bound(scenario, channels).astype(np.float64) * (scenario.max_power_w * ROUNDING)
    noise_w = np.full_like(alone_w, scenario.noise_w)
    harvester = components_of(scenario).harvester

    # No user does better than with the whole transmitter, and no interference.
    most_rate, _ = rates_and_harvest(scenario, alone_w, noise_w, 1.0)
    _, most_harvest_w = rates_and_harvest(scenario, alone_w, noise_w, 0.0)
    unavoidable = total(penalized(scenario, 0.0, *shortfalls(scenario, most_rate, most_harvest_w)))
    sum_rate = np.minimum(_water_filled(scenario, alone_w), total(most_rate))
    upper_bound = sum_rate + unavoidable
    if harvester.is_linear:  # Only then is the best split exact.
        alone = user_rewards(scenario, alone_w, noise_w, best_split(scenario, alone_w, noise_w))
        upper_bound = np.minimum(upper_bound, total(alone))

    lenient = 1 - FEASIBILITY_TOLERANCE
    largest_split = 1 - harvester.input_w(lenient * scenario.harvest_threshold_w) / (alone_w + noise_w)
    rate, _ = rates_and_harvest(scenario, alone_w, noise_w, np.maximum(largest_split, 0))
    return Bounds(upper_bound, ((largest_split < 0) | (rate < lenient * scenario.rate_threshold)).any(-1))


def _water_filled(scenario: Scenario, alone_w: Array) -> Array:
    """The sum-rate of K channels that share the power and do not interfere."""
    floors = (scenario.noise_w + scenario.decoder_noise_w) / ((1 - scenario.csi_uncertainty) * alone_w + TINY)
    level = ((1 + np.sort(floors).cumsum(-1)) / np.arange(1, scenario.num_users + 1)).min(-1, keepdims=True)
    # The slack covers a level so near its floor that their ratio rounds to 1.
    return total(np.log(np.maximum(level / floors, 1))) * BITS_PER_NAT + 1e-12
