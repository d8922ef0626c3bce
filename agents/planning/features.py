"""What `price-gnn` is shown of each user and each pair of users, and what it remembers of them."""

from typing import Any, NamedTuple

import numpy as np

from agents.planning.reserves import DATA, ENERGY, Reserves, likely_supply, price_unit, strongest_w
from polar_env import Scenario
from polar_env.arrays import TINY, Channels, PerUser, Real, off_diagonal, squared
from polar_env.model.components import components_of
from polar_env.model.objectives import SUM_RATE_TERMS

USER_FEATURES, STOCK_FEATURES = 40, 4
MEAN_SLOTS = np.array([4, 32])[:, None, None]
"""The lengths of the running means of a user's gain."""
EXTREME_SLOTS = 100
"""The slots over which its highest and lowest gains are forgotten."""
OVERLAP_SLOTS = 8
LARGEST_FEATURE = 4.0


class Graph(NamedTuple):
    """The network's input for n slots, as NumPy arrays or torch tensors."""

    users: Any
    """[n, K, USER_FEATURES]: the channel now and in the past, the user's demands, and the scenario."""
    overlaps: Any
    """[n, K, K]: how alike two users' channels have lately been. The diagonal is zero, and a row sums to under 1."""
    stocks: Any
    """[n, 2, K, STOCK_FEATURES]: the state of each reserve before the slot's supply."""


class Memory:
    """Turns each slot of a batch of episodes into a `Graph`, keeping running statistics of the channels.

    The statistics tell a blocked user, who will recover, from a distant one, who will not.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario, self._fixed, self._slots = scenario, _fixed_features(scenario), 0

    def graph(self, reserves: Reserves, channels: Channels, error: PerUser) -> Graph:
        """Take in one more slot."""
        scenario, users = self.scenario, self.scenario.num_users
        received_w = strongest_w(scenario, channels) + TINY
        level, overlaps = np.log(received_w), _overlaps(channels)
        if self._slots == 0:
            self._means, self._highest, self._lowest, self._overlaps = np.array([level, level]), level, level, overlaps
        self._slots += 1
        self._means = self._means + (level - self._means) / np.minimum(self._slots, MEAN_SLOTS)
        self._highest = np.maximum(level, self._highest + (level - self._highest) / EXTREME_SLOTS)
        self._lowest = np.minimum(level, self._lowest + (level - self._lowest) / EXTREME_SLOTS)
        self._overlaps = self._overlaps + (overlaps - self._overlaps) / min(self._slots, OVERLAP_SLOTS)

        levels_w = np.array([received_w, received_w / users, np.exp(self._highest) / users])
        supplies, harvests = likely_supply(scenario, levels_w), scenario.harvest_thresholds_w > 0
        energy, crowding = supplies[:, :, ENERGY] + 1e-3, self._overlaps.sum(-1)
        changing = [
            *np.log(energy) * harvests / 1.5,
            *np.log(np.mean(harvests / energy[1:], -1, keepdims=True) + 0.02) + 0 * level,
            supplies[1, :, DATA] / 4 - 2,
            np.log((scenario.rate_thresholds + 0.1) / (supplies[2, :, DATA] + 0.1)) + 1.5,
            *level - self._means,
            self._highest - level,
            level - self._lowest,
            level - level.mean(-1, keepdims=True),
            2 * np.log1p(crowding),
            3 * np.sqrt(error / (squared(channels).mean((-3, -2, -1)) + error + TINY)),
            np.full_like(level, 2 / min(self._slots, MEAN_SLOTS.max()) ** 0.5),
        ]
        fixed = np.broadcast_to(self._fixed, (len(level), *self._fixed.shape))
        features = np.concatenate([np.stack(changing, -1), fixed], -1).clip(-LARGEST_FEATURE, LARGEST_FEATURE)
        parts = features, self._overlaps / (1 + crowding[..., None]), _stocks(reserves)
        return Graph(*(part.astype(np.float32) for part in parts))


def _overlaps(channels: Channels) -> Real:
    """‖G_kᴴ G_j‖² / (‖G_k‖²·‖G_j‖²) for the [2N, 2] matrices G_k."""
    count, users = channels.shape[:2]
    units = channels / np.sqrt(squared(channels).sum((-3, -2, -1), keepdims=True) + TINY)
    rows = np.moveaxis(units, -1, 2).reshape(count, 2 * users, -1)
    pairs = squared(rows @ rows.conj().mT)
    pairs = pairs[:, 0::2] + pairs[:, 1::2]
    return off_diagonal(pairs[..., 0::2] + pairs[..., 1::2])


def _stocks(reserves: Reserves) -> Real:
    lack, balance = (1 - reserves.fill()) * (reserves.capacity > 0), reserves.balance
    return np.stack([2 * lack, 2 * lack**4, np.tanh(balance / 4), np.tanh((reserves.capacity - balance) / 4)], -1)


def _fixed_features(scenario: Scenario) -> Real:
    """[K, features] that do not change within an episode."""
    parts, unit = components_of(scenario), price_unit(scenario)
    terms, blocks = parts.objective.terms or SUM_RATE_TERMS, scenario.blockage_db * scenario.blocked_share > 0
    features = [
        scenario.harvest_thresholds_w > 0,
        np.log(scenario.rate_weights / scenario.rate_weights.mean() + 0.1),
        np.log1p(scenario.rate_thresholds) * 2 - 1.5,
        np.log((scenario.battery_slots + 1) / 20),
        np.log((scenario.buffer_slots * scenario.rate_thresholds + 1) / 15),
        np.log(scenario.arrival_probability),
        np.log(scenario.harvest_penalty / unit / 50 + 0.02),
        np.log(scenario.rate_penalty / unit / 10 + 0.05),
        blocks * min(scenario.blockage_db, 30) / 10 - 1,
        blocks * (5 * scenario.blocked_share - 1),
        blocks * np.log(scenario.blocked_slots / 10),
        np.log(1.01 - scenario.fading_correlation) / 2 + 1,
        np.tanh(scenario.rician_db / 15),
        np.log(scenario.num_users / 6),
        np.log(scenario.num_users / scenario.num_antennas) + 1,
        np.log(scenario.decoder_noise_w / scenario.noise_w) / 3,
        np.log1p(100 * scenario.csi_uncertainty) / 2,
        terms.least_weight > 0,
        terms.saving_weight > 0,
        terms.cost_per_w > 0,
        parts.receiver.switches_time,
        not parts.harvester.is_linear,
        not parts.bs_polarization.turns,
        not parts.user_polarization.turns,
        scenario.channel == "kronecker",
    ]
    return np.stack([np.broadcast_to(feature, scenario.num_users) for feature in features], -1, dtype=np.float64)
