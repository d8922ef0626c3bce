"""The per-user form: each user's power, beam weight, split and polarization phase."""

import math

import numpy as np
from gymnasium.spaces import Box

from polar_env.arrays import TINY, Array, clip, diagonal, off_diagonal, phasor, squared, total
from polar_env.closed_forms.beams import BeamFamily, complete, gram_of, rzf_weight
from polar_env.closed_forms.phase_update import user_gradients
from polar_env.closed_forms.phases import Ports
from polar_env.closed_forms.split import needed_input_w, split_hinges
from polar_env.envs.episodes import rows_of
from polar_env.envs.forms.features import (
    Standing,
    at_equal_powers,
    demands,
    log,
    planned,
    reserves,
    squared_correlations,
)
from polar_env.envs.forms.kernels import SUPPORT, fill_per_user, moved_split, starts_of, user_terms
from polar_env.envs.forms.phase_rounds import after_rounds, settable
from polar_env.envs.forms.view import GraphLayout, View
from polar_env.model.components import components_of
from polar_env.model.encoding import action_layout
from polar_env.model.link import received_w
from polar_env.model.objectives import LEAST_POWER_SHARE
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario

POWER_RANGE = 3.0
WEIGHT_RANGE = 6.0
PHASE_RANGE = math.pi
SOFTENINGS = np.exp(-1.5 * np.arange(5))
"""The factors on `rzf`'s beam weight among which the zero action's is found."""
ROUNDS = 8
"""How often the users' and then the antennas' phases are updated to find the zero action's."""
SHARPENING = math.exp(2)
"""Those rounds use larger weights than the zero action, as good actions do."""


class PerUserView(View):
    """The per-user form. Nothing in it depends on the order of the users.

    | a user's action | meaning, from a in [-1, 1]                                                  |
    |-----------------|-----------------------------------------------------------------------------|
    | power           | its share, ∝ exp(3a)                                                        |
    | beam weight     | λ = λ₀·exp(6a): how hard the other users' beams avoid it                    |
    | split           | ζ₀ + a³(1 - ζ₀) above 0, ζ₀ + a³ζ₀ below, where ζ₀ just feeds its harvester |
    | phase           | ψ₀ + πa; the antennas' phases are then updated once                         |

    docs/rl.md defines the zero action (λ₀, ζ₀, ψ₀) and lists the features.

    Example:
        >>> view = PerUserView(Scenario.load("indoor"), np.ones((3, 516), np.float32))
        >>> view.features.shape, view.expand(np.zeros((3, 16))).shape
        ((3, 148), (3, 172))
    """

    layout: GraphLayout = GraphLayout(user_features=25, pair_features=3, user_actions=4)  # type: ignore[misc]

    def __init__(self, scenario: Scenario, observations: Array) -> None:
        super().__init__(scenario, observations)
        start, self.error_w = planned(self.problem, observations)
        self.start, scenario = start, self.problem.scenario
        error_w = np.zeros(start.rows.shape[:2]) if self.error_w is None else self.error_w
        gram, nulling = gram_of(start.rows), rzf_weight(scenario, error_w)
        family = BeamFamily.of_gram(gram, nulling)
        if not scenario.sequential:
            self.rzf_reception = at_equal_powers(scenario, start.rows, family)
        self.weights = _softened(scenario, gram, nulling, family)
        ends = components_of(scenario).bs_polarization, components_of(scenario).user_polarization
        self.phasors, rows, with_users = after_rounds(
            start.ports, phasor(-start.differences), SHARPENING * self.weights, ROUNDS, *ends
        )
        self.features = self._features(observations, rows, with_users, error_w)

    @classmethod
    def spaces(cls, scenario: ScenarioLike) -> tuple[Box, Box]:
        return cls.layout.flat_spaces(as_scenario(scenario).num_users)

    def _features(self, observations: Array, rows: Array, with_users: Array, error_w: Array) -> Array:
        scenario, users = self.problem.scenario, self.scenario.num_users
        gram = gram_of(rows)
        family, sharper = (BeamFamily.of_gram(gram, factor * self.weights) for factor in (1, SHARPENING))
        rzf_gains_w, other = family.filtered_gains_w.copy(), (self.weights != rzf_weight(scenario)).any(1)
        if other.any():
            rzf_gains_w[other] = BeamFamily.of_gram(gram[other], rzf_weight(scenario)).filtered_gains_w
        gains_w = family.unit_gains_w()
        needs = needed_input_w(scenario) / (diagonal(gains_w) + TINY)
        gradients, shifted_share = user_gradients(rows, with_users, family, self.weights)
        of_users = [
            *Standing.of(scenario, family, at_equal_powers(scenario, rows, family)),
            log(sharper.filtered_gains_w / family.filtered_gains_w) * 2,
            log(rzf_gains_w / family.filtered_gains_w),
            log(users * needs),
            log(total(needs))[:, None] * 2,
            log(family.own_w / scenario.decoder_noise_w) / 4 - 2,
            log(self.weights / rzf_weight(scenario)) / 4,
            log(self.weights * family.own_w) / 4,
            np.sqrt(error_w / family.own_w) * 8,
            4 * gradients.real,
            16 * gradients.imag,
            2 * shifted_share,
            4 * (np.vecdot(rows, with_users) / family.own_w).imag,
            *demands(scenario),
            *reserves(scenario, observations),
        ]
        interference_w = off_diagonal(gains_w) / users
        coupling = squared(family.mixing) / (family.own_mixing[:, None] * family.own_mixing[..., None])
        of_pairs = [
            squared_correlations(gram),
            interference_w / (total(interference_w) + scenario.noise_w)[..., None],
            coupling,
        ]
        return self.layout.flat(of_users, [off_diagonal(feature) for feature in of_pairs])

    def expand(self, actions: Array) -> Array:
        return self._expanded(slice(None), self._clipped(actions, 4 * self.scenario.num_users))

    def expand_one(self, row: int, action: Array) -> Array:
        return self._expanded(slice(row, row + 1), clip(action.astype(np.float64), -1.0, 1.0))[0]

    def _expanded(self, at: slice, actions: Array) -> Array:
        scenario, users = self.problem.scenario, self.scenario.num_users
        parts, tilts, error_w = components_of(scenario), rows_of(self.start.tilts, at), rows_of(self.error_w, at)
        power, weight, split, phase = actions.reshape(-1, users, 4).transpose(2, 0, 1)
        shares, weights = np.exp(POWER_RANGE * power), self.weights[at] * np.exp(WEIGHT_RANGE * weight)
        ports, phasors = Ports._make(part[at] for part in self.start.ports), self.phasors[at].copy()
        if (end := parts.user_polarization).turns:
            phasors[:, -users:] = settable(phasors[:, -users:] * phasor(-PHASE_RANGE * phase), end.bits)
        phasors, rows, _ = after_rounds(ports, phasors, weights, 1, parts.bs_polarization, None)
        differences = -np.angle(phasors)
        if tilts is None and error_w is None and not SUPPORT.lacks(scenario):
            layout = action_layout(self.scenario)
            full = np.full((len(rows), layout.size), -1, np.float32)  # Each pair of phases is (0, ψ).
            full[:, layout.phases][:, 1::2] = differences[:, -layout.phase_shape[0] :] / math.pi % 2 - 1
            fill_per_user(full, starts_of(layout), rows, weights, shares, split.copy(), user_terms(parts))
            return full
        directions = BeamFamily.of(rows, weights).directions(rows)
        design = complete(scenario, rows, differences, directions, shares, tilts, error_w)
        beams = design.beams / math.sqrt(scenario.max_power_w)
        if parts.objective.scales_power:
            beams = _relevelled(beams, power.mean(1))
        splits = moved_split(*split_hinges(scenario, *received_w(scenario, rows, beams)), design.splits, split)
        return self.problem.action(design._replace(beams=beams * math.sqrt(scenario.max_power_w), splits=splits))


def _softened(scenario: Scenario, gram: Array, nulling: Array, family: BeamFamily) -> Array:
    """λ₀ [n, K]: `nulling`, softened until the power budget can feed every harvester, where any beams could.

    `family` is that of `nulling`.
    """
    needed_w, weights, starving = needed_input_w(scenario), nulling.copy(), np.arange(len(gram))
    can_feed = total(needed_w / family.own_w) <= 1
    for softening in SOFTENINGS[1:]:
        starving = starving[can_feed[starving] & (total(needed_w / (diagonal(family.unit_gains_w()) + TINY)) > 1)]
        weights[starving] = nulling[starving] * softening
        if not len(starving) or softening == SOFTENINGS[-1]:
            break
        family = BeamFamily.of_gram(gram[starving], weights[starving])
    return weights


def _relevelled(beams: Array, mean_power: Array) -> Array:
    """Where the objective counts transmit power, the mean power action moves its level by up to 40 dB either way."""
    share = squared(beams).sum((1, 2)) + TINY
    wanted = np.clip(share / LEAST_POWER_SHARE ** (mean_power**3), LEAST_POWER_SHARE, 1)
    return beams * np.sqrt(wanted / share)[:, None, None]
