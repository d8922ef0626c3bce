"""What a design is rewarded for, before the penalties."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polar_env.arrays import PerDraw, PerUser, at_least, beside, namespace, total
from polar_env.model.fields import ScenarioFields
from polar_env.model.registry import Registry
from polar_env.units import watts

POWER_RANGE_DB = 40.0
"""How far below the budget an action can set the transmit power, where the objective lets it."""
LEAST_POWER_SHARE = 10 ** (-POWER_RANGE_DB / 10)

_CONSUMPTION_FIELDS = ("amplifier_efficiency", "circuit_power_dbm")
OBJECTIVES = Registry("objective", ("scenario", "rates", "harvested_w", "transmit_w"), _CONSUMPTION_FIELDS)


class ObjectiveTerms(NamedTuple):
    """An objective as numbers, which is how solvers and bounds see it.

    Its value is sum_weight·Σ w R / (fixed_cost + cost_per_w·P_t) + least_weight·min R/w + saving_weight·ln(P_max/P_t).
    """

    sum_weight: float = 0.0
    least_weight: float = 0.0
    saving_weight: float = 0.0
    fixed_cost: float = 1.0
    cost_per_w: float = 0.0


SUM_RATE_TERMS = ObjectiveTerms(sum_weight=1.0)


def register_objective(
    name: str,
    function: Callable[..., Any],
    *,
    scales_power: bool = False,
    reads: tuple[str, ...] | None = None,
    terms: Callable[[Any], ObjectiveTerms] | None = None,
) -> None:
    """Make an objective available as `objective=name`. The reward is its value less the two penalties.

    Args:
        name: its name in scenarios.
        function: `function(scenario, rates, harvested_w, transmit_w)` gives the value [...] from rates in bit/s/Hz
            and harvested watts, both [..., K], and the transmit power in watts [...], in code that NumPy and torch
            both run. Its keyword parameters with plain defaults become scenario fields.
        scales_power: whether the action ends with a number that lowers the transmit power.
        reads: which built-in objective fields it uses, so that setting another is refused.
        terms: gives a scenario's `ObjectiveTerms`, if the objective has exactly that form.

    Examples:
        >>> import polar_env
        >>> def root_rate(scenario, rates, harvested_w, transmit_w, exponent=0.5):
        ...     return ((rates + 1e-9) ** exponent).sum(-1)
        >>> polar_env.register_objective("root-rate", root_rate)
        >>> print(polar_env.Scenario(objective="root-rate"))
        paper, objective=root-rate, exponent=0.5
    """
    OBJECTIVES.add(name, function, reads, scales_power=scales_power, terms=terms)


class Objective:
    """A scenario's objective."""

    def __init__(self, scenario: ScenarioFields) -> None:
        self._entry = entry = OBJECTIVES.chosen(scenario)
        self._scenario, self._function = scenario, entry.bound(scenario)
        self.scales_power: bool = entry.traits["scales_power"]
        """Whether the action sets the transmit power."""
        self.terms: ObjectiveTerms | None = entry.traits["terms"] and entry.traits["terms"](scenario)
        """The objective as numbers; None if it has no such form."""
        self.is_weighted_sum = self.terms == SUM_RATE_TERMS and not self.scales_power
        """Whether it is Σ w R at the full power."""
        self.is_plain_sum = self.is_weighted_sum and bool((scenario.rate_weights == 1).all())
        """Whether it is the paper's Σ R."""

    def __call__(self, rates: PerUser, harvested_w: PerUser, transmit_w: PerDraw) -> PerDraw:
        """The value for rates and harvested powers [..., K] and transmit powers [...]."""
        if self.terms is not None:
            return self._function(rates, harvested_w, transmit_w)
        return self._guarded(rates, harvested_w, transmit_w, finite=True)

    def tried(self, rates: PerUser, harvested_w: PerUser, transmit_w: PerDraw) -> PerDraw:
        """The value for a search: -∞ where it is not finite, as a logarithm is not at a rate of 0."""
        if self.terms is not None:
            return self._function(rates, harvested_w, transmit_w)
        value = self._guarded(rates, harvested_w, transmit_w, finite=False)
        return namespace(rates).where(namespace(rates).isfinite(value), value, -math.inf)

    def check_batched(self) -> None:
        """Refuse a function that mistakes the batch's axes for the users'."""
        if self.terms is None:
            rates = np.ones((1, self._scenario.num_users + 1, self._scenario.num_users))
            self.tried(rates, 1e-6 * rates, self._scenario.max_power_w * rates[..., 0])

    def _guarded(self, rates: PerUser, harvested_w: PerUser, transmit_w: PerDraw, finite: bool) -> PerDraw:
        """A user's function, on copies that it may change."""
        with np.errstate(all="ignore"):
            value = self._entry.call(self._function, rates * 1.0, harvested_w * 1.0, transmit_w * 1.0)
        return self._entry.checked(value, rates.shape[:-1], rates, finite)


def sum_rate(scenario: ScenarioFields, rates: PerUser, harvested_w: PerUser, transmit_w: PerDraw) -> PerDraw:
    """Σ w_k R_k."""
    return total(rates * beside(scenario.rate_weights, rates))


def min_rate(scenario: ScenarioFields, rates: PerUser, harvested_w: PerUser, transmit_w: PerDraw) -> PerDraw:
    """The least R_k / w_k among the users with w_k > 0."""
    counted = scenario.rate_weights.nonzero()[0]
    return namespace(rates).min(rates[..., counted] / beside(scenario.rate_weights[counted], rates), axis=-1)


def energy_efficiency(scenario: ScenarioFields, rates: PerUser, harvested_w: PerUser, transmit_w: PerDraw) -> PerDraw:
    """Σ w_k R_k / (P_t / amplifier efficiency + P_c), in bit/s/Hz/W."""
    consumed_w = transmit_w / scenario.amplifier_efficiency + watts(scenario.circuit_power_dbm)
    return sum_rate(scenario, rates, harvested_w, transmit_w) / consumed_w


def transmit_power(scenario: ScenarioFields, rates: PerUser, harvested_w: PerUser, transmit_w: PerDraw) -> PerDraw:
    """10·log10(P_max / P_t): the decibels saved, up to the 40 that an action can save."""
    return -10 * namespace(transmit_w).log10(at_least(transmit_w / scenario.max_power_w, LEAST_POWER_SHARE))


def _efficiency_terms(scenario: ScenarioFields) -> ObjectiveTerms:
    return ObjectiveTerms(
        1.0, fixed_cost=watts(scenario.circuit_power_dbm), cost_per_w=1 / scenario.amplifier_efficiency
    )


register_objective("sum-rate", sum_rate, reads=(), terms=lambda _: SUM_RATE_TERMS)
register_objective("min-rate", min_rate, reads=(), terms=lambda _: ObjectiveTerms(least_weight=1.0))
register_objective(
    "energy-efficiency", energy_efficiency, scales_power=True, reads=_CONSUMPTION_FIELDS, terms=_efficiency_terms
)
register_objective(
    "transmit-power",
    transmit_power,
    scales_power=True,
    reads=(),
    terms=lambda _: ObjectiveTerms(saving_weight=10 / math.log(10)),
)
