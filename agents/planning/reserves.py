"""Batteries and queues as one kind of thing: a reserve that a slot's supply tops up."""

from typing import NamedTuple

import numpy as np

from polar_env import Scenario
from polar_env.arrays import TINY, Channels, PerUser, Real, squared
from polar_env.model.components import components_of
from polar_env.model.dynamics import Storage
from polar_env.model.receivers import capacity
from polar_env.model.scenario import ScenarioLike, as_scenario

ENERGY, DATA = 0, 1
"""A user's two sides, along the axis before the users'."""
POLARIZED_SHARE = 0.4
"""About how much of the power in a channel's four port pairs one polarization at each end keeps."""


class Reserves(NamedTuple):
    """The charge in each battery, in slots of consumption, and the room in each buffer, in bit/Hz.

    A slot's supply is P/P_th for the first and R for the second. On both sides, with net = opening + supply, the user
    pays the penalty on relu(-net) and keeps clip(net, 0, capacity).

    Examples:
        >>> Reserves.of("crowd", Storage(battery=np.full((1, 12), 5.0), queue=np.full((1, 12), 23.0))).opening[0, :, 0]
        array([ 4., -3.])
    """

    opening: Real
    """[n, 2, K]: what would be left after this slot with no supply. It is negative where a penalty is due."""
    capacity: Real
    """[2, K]."""
    penalty: Real
    """[2, 1]: η and ρ."""

    @classmethod
    def of(cls, scenario: ScenarioLike, storage: Storage) -> "Reserves":
        """The reserves of batteries and queues [n, K], after the slot's arrivals."""
        scenario = as_scenario(scenario)
        harvests = scenario.harvest_thresholds_w > 0
        capacities = np.array([scenario.battery_slots * harvests, scenario.buffer_slots * scenario.rate_thresholds])
        opening = np.stack([(storage.battery - 1) * harvests, capacities[DATA] - storage.queue], 1)
        return cls(opening, capacities, np.array([[scenario.harvest_penalty], [scenario.rate_penalty]], float))

    def fill(self, supply: Real | float = 0.0) -> Real:
        """The share of its capacity that each reserve holds after a supply [..., n, 2, K]; 0 if it has no capacity."""
        return np.clip(self.opening + supply, 0, self.capacity) / (self.capacity + TINY)


def supply_of(scenario: Scenario, rates: PerUser, harvested_w: PerUser) -> Real:
    """The supply [..., 2, K] that rates and harvested powers [..., K] are."""
    return np.stack([harvested_w / components_of(scenario).thresholds.harvest_w, rates], -2)


def strongest_w(scenario: Scenario, channels: Channels) -> PerUser:
    """About what each user would receive with the whole transmitter to itself, from channels [n, K, N, 2, 2]."""
    parts = components_of(scenario)
    gain = POLARIZED_SHARE * parts.bs_polarization.gain * parts.user_polarization.gain
    return scenario.max_power_w * gain * squared(channels).sum((-3, -2, -1))


def likely_supply(scenario: Scenario, received_w: PerUser) -> Real:
    """The supply [n, 2, K] if all of these received powers were harvested, or all decoded without interference."""
    rates = capacity(received_w / (scenario.noise_w + scenario.decoder_noise_w))
    return supply_of(scenario, rates, components_of(scenario).harvester.output_w(received_w))
