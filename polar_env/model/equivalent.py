"""The plain problem that stands for one with other antennas, an insertion loss or the overhead of pilots.

Solvers, bounds and forms work on the plain problem, and so need to know none of those fields.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from polar_env.arrays import Actions, Channels, PerUser, Phases, like, namespace
from polar_env.model.components import Components, components_of
from polar_env.model.encoding import Design, action_from_design
from polar_env.model.estimation import posterior
from polar_env.model.fields import PILOT_FIELDS
from polar_env.model.pilots import Pilots
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario
from polar_env.model.thresholds import shared_or_each


class EquivalentProblem:
    """A design earns on `scenario` and `channels(G)` what `design` of it earns on `original` and G.

    In the plain problem, `rotatable` and `switchable` are `adaptive` on UᴴGU. The second has one bit, or beside finer
    phase shifters is `switchable-slant`. A `dual` array is 2N `linear` antennas, and an insertion loss is a weaker
    channel. Pilots raise the thresholds, and change the weights, penalties and batteries.

    The plain scenario has no pilots, so hand its solver `posterior` of the estimates. There are two limits. Under an
    objective with no `ObjectiveTerms` the pilots stay in `scenario`, where a `Support` sees them. And where pilots
    meet harvesting thresholds that differ, each user has its own penalty. `scenario` then takes the least, so its
    reward is the same for a feasible design, and otherwise no lower.

    Examples:
        >>> EquivalentProblem(Scenario(bs_polarization="dual")).channels(np.ones((4, 16, 2, 2))).shape
        (4, 32, 2, 2)
    """

    def __init__(self, original: Scenario) -> None:
        self.original, parts = original, components_of(original)
        self._ends = transmit, receive = parts.bs_polarization, parts.user_polarization
        self._efficiency = transmit.efficiency * receive.efficiency
        self.harvest_penalties = np.full(original.num_users, original.harvest_penalty)
        """Each user's own η in the plain problem, [K]."""
        changes = self._plain_antennas()
        terms = parts.objective.terms
        if parts.pilots and terms and not (terms.sum_weight and terms.least_weight):
            changes |= self._without_overhead(parts.pilots, bool(terms.sum_weight) - bool(terms.least_weight))
        changes = {name: value for name, value in changes.items() if value != getattr(original, name)}
        self.scenario = original.model_copy(update=changes) if changes else original
        """The plain scenario; `original` itself if that is plain. Give it channels, and draw none from it."""

    def _plain_antennas(self) -> dict[str, Any]:
        original, turning = self.original, [end for end in self._ends if end.turns]
        changes: dict[str, Any] = {"insertion_loss_db": 0.0, "antennas_z": self._ends[0].chains * original.antennas_z}
        kinds = {"rotatable": "adaptive", "switchable": "switchable-slant", "dual": "linear"}
        if turning and all(end.bits == 1 for end in turning):
            changes["phase_bits"] = 1
            kinds |= {"switchable": "adaptive", "switchable-slant": "adaptive"}
        for field in ("polarization", "bs_polarization", "user_polarization"):
            changes[field] = kinds.get(getattr(original, field), getattr(original, field))
        return changes

    def _without_overhead(self, pilots: Pilots, weight_exponent: int) -> dict[str, Any]:
        """With s = 1 - τ, s·R ≥ R_th is R ≥ R_th/s, and s·P - τ·p ≥ P_th is P ≥ (P_th + τ·p)/s."""
        original, kept = self.original, 1 - pilots.share
        levels_w = original.harvest_thresholds_w.tolist()
        stretches = [1 + pilots.cost_w / level_w for level_w in levels_w if level_w]
        self.harvest_penalties[np.flatnonzero(levels_w)] *= stretches
        stretch = min(stretches, default=1.0)
        levels_dbm = [10 * math.log10((each + pilots.cost_w) / kept) + 30 if each else None for each in levels_w]
        return {name: Scenario.model_fields[name].default for name in PILOT_FIELDS} | {
            "rate_threshold": _as_field(original.rate_thresholds / kept),
            "rate_weight": _as_field(original.rate_weights * kept**weight_exponent),
            "rate_penalty": original.rate_penalty * kept,
            "harvest_threshold_dbm": tuple(levels_dbm) if len(set(levels_dbm)) > 1 else levels_dbm[0],
            "harvest_penalty": original.harvest_penalty * stretch,
            "battery_slots": original.battery_slots / stretch,  # An observation's batteries and queues hold for both.
        }

    def channels(self, channels: Channels) -> Channels:
        """The plain problem's channels for G [..., K, N, 2, 2], NumPy or torch."""
        transmit, receive = self._ends
        if transmit.basis:
            channels = like(transmit.basis, channels).T @ channels
        if receive.basis:
            channels = channels @ like(receive.basis, channels)
        if transmit.chains == 2:  # A `linear` antenna ignores its second port. A copy there keeps the mean gain.
            ports = channels.reshape(*channels.shape[:-3], 2 * channels.shape[-3], 2)
            channels = namespace(ports).stack([ports, ports], axis=-2)
        return channels if self._efficiency == 1 else channels * self._efficiency**0.5

    def variance(self, variance: PerUser) -> PerUser:
        """The variance [..., K] of each entry's independent error in `channels(G)`, from that in G."""
        return variance * self._efficiency

    def posterior(self, estimates: Channels) -> tuple[Channels, PerUser | None]:
        """The model's `posterior` as the plain problem's channels and variance, which is None on the true channel."""
        if not self.original.observes_estimate:
            return self.channels(estimates), None
        mean, variance = posterior(self.original, estimates)
        return self.channels(mean), self.variance(variance)

    def design(self, plain: Design) -> Design:
        """A design for `scenario` as one for `original`."""
        return plain._replace(phases=plain.phases[..., -self.original.num_antennas - self.original.num_users :, :])

    def action(self, plain: Design, pilot_phases: Phases | None = None) -> Actions:
        """A design for `scenario` as an action for `original`."""
        return action_from_design(self.design(plain), self.original, pilot_phases)


def equivalent_problem(scenario: ScenarioLike) -> EquivalentProblem:
    """The scenario's plain problem, built once.

    Examples:
        >>> plain = equivalent_problem(Scenario.load("pilots", bs_polarization="dual")).scenario
        >>> plain.num_antennas, plain.bs_polarization, round(plain.rate_threshold, 3), plain.pilot_power_dbm
        (32, 'linear', 1.042, None)
    """
    return _of_components(components_of(as_scenario(scenario)))


@lru_cache(maxsize=16)
def _of_components(parts: Components) -> EquivalentProblem:
    assert isinstance(parts.scenario, Scenario)
    return EquivalentProblem(parts.scenario)


def _as_field(values: PerUser) -> float | tuple[float, ...]:
    shared = shared_or_each(values)
    return shared if isinstance(shared, float) else tuple(shared.tolist())
