"""The quantities that are reported, and how each follows from a score."""

from typing import NamedTuple

import numpy as np

from polar_env.arrays import Array
from polar_env.model.scenario import Scenario, ScenarioLike
from polar_env.model.score import Score, thresholds_met

MOSTLY_INFEASIBLE = 0.5
"""Below this feasible share, a plot of an unpenalised metric marks the result."""


class Metric(NamedTuple):
    """How a quantity is shown."""

    label: str
    """For an axis or a heading, with the unit."""
    unpenalised: bool = False
    """Whether a design that misses its thresholds can look good by it."""
    share: bool = False
    """Whether it lies from 0 to 1, and is printed in per cent."""
    sequential_only: bool = False


METRICS = {
    "reward": Metric("Reward"),
    "sum_rate": Metric("Sum-rate (bit/s/Hz)", unpenalised=True),
    "feasible": Metric("Feasible share (%)", share=True),
    "rate_shortfall": Metric("Rate shortfall (bit/s/Hz)"),
    "harvest_shortfall": Metric("Harvest shortfall (thresholds)"),
    "objective": Metric("Objective", unpenalised=True),
    "feasible_sum_rate": Metric("Feasible sum-rate (bit/s/Hz)"),
    "harvested_w": Metric("Total harvested power (W)", unpenalised=True),
    "transmit_w": Metric("Transmit power (W)", unpenalised=True),
    "rate_outage": Metric("Rate outage (% of users)", share=True),
    "energy_outage": Metric("Energy outage (% of users)", share=True),
    "fairness": Metric("Fairness (Jain's index)", unpenalised=True),
    "drop_rate": Metric("Dropped data (% of arrivals)", share=True, sequential_only=True),
    "outage_rate": Metric("Unmet energy (% of demand)", share=True, sequential_only=True),
    "delivered_data": Metric("Delivered data (bit/s/Hz)", unpenalised=True, sequential_only=True),
    "delay_slots": Metric("Mean delay (slots)", unpenalised=True, sequential_only=True),
}
"""Each is one number an episode. On a sequential scenario it is a mean over the episode's slots."""

USER_COLUMNS = {"rates": "rate", "harvested_w": "harvested_w"}
"""What is kept for each user, with the stem of its columns in `episodes.csv`."""


class Measures(NamedTuple):
    """What is kept of a batch of episodes."""

    metrics: dict[str, Array]
    """Each [episodes]."""
    users: dict[str, Array]
    """Each [episodes, K]."""


def metrics_of(scenario: ScenarioLike) -> list[str]:
    """The names of the metrics that a scenario has.

    >>> sorted(set(metrics_of("office")) - set(metrics_of("indoor")))
    ['delay_slots', 'delivered_data', 'drop_rate', 'outage_rate']
    """
    sequential = Scenario.load(scenario).sequential
    return [name for name, metric in METRICS.items() if sequential or not metric.sequential_only]


def measure_draws(scenario: Scenario, score: Score) -> Measures:
    """The measures of one-step episodes."""
    rate_met, harvest_met = thresholds_met(scenario, score.rates, score.harvested_w)
    metrics, users = measure_slot(scenario, score, ~rate_met, ~harvest_met)
    return Measures(metrics | {"fairness": fairness(scenario, score.rates)}, users)


def measure_slot(scenario: Scenario, score: Score, rate_missed: Array, harvest_missed: Array) -> Measures:
    """The measures that add up over slots. The flags are [episodes, K]; outages count only users with a threshold."""
    copied = ("reward", "sum_rate", "feasible", "rate_shortfall", "harvest_shortfall", "objective", "transmit_w")
    metrics = {name: getattr(score, name) for name in copied} | {
        "feasible_sum_rate": score.sum_rate * score.feasible,
        "harvested_w": score.harvested_w.sum(-1),
        "rate_outage": rate_missed.sum(-1) / users_with(scenario.rate_thresholds),
        "energy_outage": harvest_missed.sum(-1) / users_with(scenario.harvest_thresholds_w),
    }
    return Measures(metrics, {name: getattr(score, name) for name in USER_COLUMNS})


class QueueTotals:
    """The data that has passed through the queues of a batch of episodes, summed over users and slots.

    Queues are first in, first out, and a full one drops its newest data, which has not waited. So by Little's law the
    sum of the queues after each slot is the whole delay of the data that was not dropped. What is still queued at the
    end counts as leaving in the next slot, so that starving a user does not shorten the delay.
    """

    def __init__(self) -> None:
        self._queue: Array = np.zeros(1)
        self._arrived = self._dropped = self._delivered = self._waited = np.zeros(1)

    def add(self, arrivals: Array, settled: Score) -> None:
        """Count one slot. `arrivals` is [episodes, K]."""
        self._arrived = self._arrived + arrivals.sum(-1)
        self._dropped = self._dropped + settled.dropped.sum(-1)
        self._delivered = self._delivered + np.minimum(self._queue + arrivals, settled.rates).sum(-1)
        self._waited = self._waited + settled.queue.sum(-1)
        self._queue = settled.queue

    def metrics(self, slots: int) -> dict[str, Array]:
        """Each is 0 for an episode without data."""
        accepted = self._delivered + self._queue.sum(-1)
        return {
            "drop_rate": self._dropped / (self._arrived + (self._arrived == 0)),
            "delivered_data": self._delivered / slots,
            "delay_slots": self._waited / (accepted + (accepted == 0)),
        }


def users_with(thresholds: Array) -> int:
    """How many users have such a threshold, and at least 1, to divide by."""
    return max(int(np.count_nonzero(thresholds)), 1)


def fairness(scenario: Scenario, rates: Array) -> Array:
    """Jain's index (Σ R_k)² / (n Σ R_k²) of rates [..., K], over the n users whose weight is above 0.

    It is 1 for equal rates and 1/n where one user has everything. Where nobody has any rate it is 0.

    >>> float(fairness(Scenario(num_users=2), np.array([3.0, 0.0])))
    0.5
    """
    counted = rates[..., scenario.rate_weights > 0]
    squares = counted.shape[-1] * np.vecdot(counted, counted)
    return counted.sum(-1) ** 2 / (squares + (squares == 0))
