"""Batteries and queues from one slot to the next: pure, batched and differentiable, for NumPy and torch alike."""

from functools import lru_cache
from typing import Any

import numpy as np

from polar_env.arrays import (
    Actions,
    Channels,
    Observations,
    Real,
    at_most,
    beside,
    cast,
    namespace,
)
from polar_env.model.encoding import Design, observation_size
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario
from polar_env.model.score import Score, Storage, score_choice, settled

_LEAST_SCALE = 1e-30


@lru_cache(maxsize=64)
def _full_scale(
    users: int, battery_slots: float, rate_threshold: float | tuple[float, ...], queue_slots: float
) -> Real:
    longest_queues = np.broadcast_to(rate_threshold, users) * queue_slots
    return np.maximum(np.r_[np.full(users, battery_slots), longest_queues], _LEAST_SCALE)


def full_scale(scenario: Scenario) -> Real:
    """The K batteries and the K queues that are observed as 1."""
    queue_slots = scenario.buffer_slots + 1 / scenario.arrival_probability
    return _full_scale(scenario.num_users, scenario.battery_slots, scenario.rate_threshold, queue_slots)


def initial_storage(scenario: ScenarioLike, batch: tuple[int, ...] = (), like: Any = None) -> Storage:
    """Half-full batteries and empty queues, float64 `[*batch, K]`.

    Args:
        like: a tensor, to get tensors on its device.

    Examples:
        >>> initial_storage("office", (8,)).battery.shape
        (8, 4)
    """
    scenario = as_scenario(scenario)
    xp, device = (np, None) if like is None else (namespace(like), like.device)
    empty = xp.zeros((*batch, scenario.num_users), dtype=xp.float64, device=device)
    return Storage(empty + scenario.battery_slots / 2, empty)


def play_slot(scenario: ScenarioLike, storage: Storage, channels: Channels, actions: Actions | Design) -> Score:
    """Play actions [..., size] or designs on channels [..., K, N, 2, 2], from the storage after the slot's arrivals.

    With the rates R and harvested powers P of `score`::

        net  = battery + P / P_th - 1    outage  = relu(-net)                      battery ← clip(net, 0, battery_slots)
        left = relu(queue - R)           dropped = relu(left - buffer_slots·R_th)  queue   ← left - dropped
        reward = objective - ρ Σ dropped - η Σ outage

    A user with no harvesting threshold neither charges nor drains its battery.

    Examples:
        >>> storage = initial_storage("office").after_arrivals(12.0)
        >>> silent = play_slot("office", storage, np.zeros((4, 16, 2, 2), np.complex64), np.zeros(172, np.float32))
        >>> silent.dropped, silent.queue, silent.battery.round(2), float(silent.reward)
        (array([2., 2., 2., 2.]), array([10., 10., 10., 10.]), array([9., 9., 9., 9.]), -80.0)
    """
    scenario = as_scenario(scenario)
    return settle_slot(scenario, storage, score_choice(scenario, channels, actions))


def settle_slot(scenario: ScenarioLike, storage: Storage, outcome: Score) -> Score:
    """`play_slot` for a design that is already scored.

    Examples:
        >>> from polar_env import score
        >>> silent = score("office", np.zeros((4, 16, 2, 2), np.complex64), np.zeros(172, np.float32))
        >>> settle_slot("office", Storage(battery=np.full(4, 0.25), queue=np.zeros(4)), silent).outage.round(2)
        array([0.75, 0.75, 0.75, 0.75])
    """
    delivered = outcome.objective, outcome.sum_rate, outcome.rates, outcome.harvested_w, outcome.transmit_w
    return settled(as_scenario(scenario), storage, *delivered)


def observe(scenario: ScenarioLike, channel_observations: Observations, storage: Storage) -> Observations:
    """The sequential observation: the one-step one [..., size], then K batteries and K queues in [0, 1].

    A battery is over `battery_slots`. A queue is over R_th·(buffer_slots + 1/p), the longest that the scenario's
    own arrivals can make it.

    Examples:
        >>> observe("office", np.zeros(516, np.float32), initial_storage("office").after_arrivals(11.0))[-8:]
        array([0.5, 0.5, 0.5, 0.5, 1. , 1. , 1. , 1. ], dtype=float32)
    """
    xp = namespace(channel_observations)
    stored = xp.concat(storage, axis=-1)
    shares = at_most(stored / beside(full_scale(as_scenario(scenario)), stored), 1.0)
    return xp.concat([channel_observations, cast(shares, channel_observations.dtype)], axis=-1)


def storage_from_observation(scenario: ScenarioLike, observations: Observations) -> Storage:
    """The batteries and queues, in their own units, that sequential observations [..., size] show.

    Examples:
        >>> storage_from_observation("office", np.ones(524, np.float32)).queue
        array([11., 11., 11., 11.])
    """
    scenario = as_scenario(scenario)
    shares = cast(observations[..., -2 * scenario.num_users :], namespace(observations).float64)
    stored = shares * beside(full_scale(scenario), shares)
    return Storage(stored[..., : scenario.num_users], stored[..., scenario.num_users :])


def sequential_observation_size(scenario: ScenarioLike) -> int:
    """K(8N + 1) + 2K.

    Examples:
        >>> sequential_observation_size("office")
        524
    """
    scenario = as_scenario(scenario)
    return observation_size(scenario) + 2 * scenario.num_users
