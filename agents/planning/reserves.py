"""Batteries and queues as one kind of thing: a reserve that a slot's supply tops up."""

import math
from typing import NamedTuple

import numpy as np

from polar_env import Scenario
from polar_env.arrays import TINY, Channels, Mask, PerUser, Real, squared
from polar_env.model.components import components_of
from polar_env.model.dynamics import Storage, initial_storage
from polar_env.model.receivers import capacity
from polar_env.model.scenario import ScenarioLike, as_scenario

ENERGY, DATA = 0, 1
"""A user's two sides, along the axis before the users'."""
USUAL_RATE = 4.0
POLARIZED_SHARE = 0.4
"""About how much of the power in a channel's four port pairs one polarization at each end keeps."""


class Reserves(NamedTuple):
    """The charge in each battery, in slots of consumption, and the room in each buffer, in bit/Hz.

    A slot's supply is P/P_th for the first and R for the second. On both sides, with net = balance + supply, the user
    pays the penalty on relu(-net) and keeps clip(net, 0, capacity). What pilots cost a user is part of its consumption,
    so no supply is negative.

    Examples:
        >>> Reserves.of("crowd", Storage(battery=np.full((1, 12), 5.0), queue=np.full((1, 12), 23.0))).balance[0, :, 0]
        array([ 4., -3.])
    """

    balance: Real
    """[n, 2, K]: what would be left after this slot with no supply. It is negative where a penalty is due."""
    capacity: Real
    """[2, K]."""
    penalty: Real
    """[2, 1]: η and ρ."""

    @classmethod
    def of(cls, scenario: ScenarioLike, storage: Storage) -> "Reserves":
        """The reserves of batteries and queues [n, K], after the slot's arrivals."""
        scenario = as_scenario(scenario)
        harvests, sizes = scenario.harvest_thresholds_w > 0, capacities(scenario)
        balance = np.stack([storage.battery * harvests - consumption(scenario), sizes[DATA] - storage.queue], 1)
        return cls(balance, sizes, penalties(scenario))

    def fill(self, supply: Real | float = 0.0) -> Real:
        """The share of its capacity that each reserve holds after a supply [..., n, 2, K]; 0 if it has no capacity."""
        return np.clip(self.balance + supply, 0, self.capacity) / (self.capacity + TINY)


def capacities(scenario: Scenario) -> Real:
    """The most [2, K] that each reserve holds."""
    batteries = scenario.battery_slots * (scenario.harvest_thresholds_w > 0)
    return np.array([batteries, scenario.buffer_slots * scenario.rate_thresholds], float)


def consumption(scenario: Scenario) -> PerUser:
    """What a slot takes from each battery [K]: 1, and the cost of the pilots."""
    parts = components_of(scenario)
    cost_w = parts.pilots.cost_w if parts.pilots else 0.0
    return (scenario.harvest_thresholds_w > 0) * (1 + cost_w / parts.thresholds.harvest_w)


def data_share(scenario: Scenario) -> float:
    """1 - τ, the share of a slot that the pilots leave."""
    pilots = components_of(scenario).pilots
    return 1 - pilots.share if pilots else 1.0


def largest_demand(scenario: Scenario) -> Real:
    """The most [2, K] that one slot takes from each reserve: a slot's consumption, and a burst of data."""
    return np.array([consumption(scenario), scenario.rate_thresholds / scenario.arrival_probability])


def is_start(scenario: Scenario, storage: Storage) -> bool:
    """Whether all of these batteries and queues [n, K], as float32 observations show them, are a first slot's."""
    start = initial_storage(scenario).after_arrivals(largest_demand(scenario)[DATA])
    return bool((storage.battery == start.battery).all() and (storage.queue <= start.queue * (1 + 1e-6)).all())


def penalties(scenario: Scenario) -> Real:
    """η and ρ, as [2, 1]."""
    return np.array([[scenario.harvest_penalty], [scenario.rate_penalty]], float)


def priced_sides(scenario: Scenario) -> Mask:
    """Whether energy, and whether data, can be stored to avert a penalty."""
    return (capacities(scenario) * penalties(scenario)).max(-1) > 0


def supply_of(scenario: Scenario, rates: PerUser, harvested_w: PerUser) -> Real:
    """The supply [..., 2, K] that the score's rates and harvested powers [..., K] are."""
    parts = components_of(scenario)
    gross_w = harvested_w + parts.pilots.cost_w if parts.pilots else harvested_w
    return np.stack([gross_w / parts.thresholds.harvest_w, rates], -2)


def strongest_w(scenario: Scenario, channels: Channels) -> PerUser:
    """About what each user would receive with the whole transmitter to itself, from channels [n, K, N, 2, 2]."""
    parts = components_of(scenario)
    ends = parts.bs_polarization, parts.user_polarization
    gain = POLARIZED_SHARE * math.prod(end.gain * end.efficiency * end.chains**0.5 for end in ends)
    return scenario.max_power_w * gain * squared(channels).sum((-3, -2, -1))


def likely_supply(scenario: Scenario, received_w: PerUser) -> Real:
    """The supply [n, 2, K] if all of these received powers were harvested, or all decoded without interference."""
    rates = capacity(received_w / (scenario.noise_w + scenario.decoder_noise_w))
    parts = components_of(scenario)
    energy = parts.harvester.output_w(received_w) / parts.thresholds.harvest_w
    return data_share(scenario) * np.stack([energy, rates], -2)


def price_unit(scenario: Scenario) -> float:
    """The size of a price under the scenario's objective: 1 for the plain sum of rates.

    It is the most that the objective gains for each user from one more bit/s/Hz for all, one more P_th for all, or half
    the power.

    Examples:
        >>> price_unit(Scenario.load("office")), price_unit(Scenario.load("office", objective="min-rate"))
        (1.0, 0.25)
    """
    objective = components_of(scenario).objective
    more_rate, more_harvest, less_power = np.eye(4)[1:]
    rates = np.full(scenario.num_users, USUAL_RATE) + more_rate[:, None]
    transmit_w = scenario.max_power_w / (2.0**less_power * (2 if objective.scales_power else 1))
    values = objective(rates, scenario.harvest_thresholds_w * (1 + more_harvest[:, None]), transmit_w)
    return max(float(values.max() - values[0]) / scenario.num_users, 1e-9)
