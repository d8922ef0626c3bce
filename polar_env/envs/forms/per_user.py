"""The per-user form: each user's power, beam weight, split and polarization phase."""

import math

import numpy as np
from gymnasium.spaces import Box

from polar_env.arrays import TINY, Array, diagonal, off_diagonal, phasor, squared, total
from polar_env.closed_forms.beams import BeamFamily, complete, rzf_family, rzf_weight
from polar_env.closed_forms.phase_update import antenna_gradients, updated, user_gradients
from polar_env.closed_forms.phases import Ports
from polar_env.closed_forms.split import needed_input_w, split_hinges
from polar_env.envs.forms.features import (
    Standing,
    at_equal_powers,
    demands,
    log,
    planned,
    reserves,
    squared_correlations,
)
from polar_env.envs.forms.view import GraphLayout, View
from polar_env.model.components import components_of
from polar_env.model.link import received_w
from polar_env.model.objectives import LEAST_POWER_SHARE
from polar_env.model.polarization import Polarization, rounded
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
        nulling = rzf_family(scenario, start.rows, self.error_w)
        if not scenario.sequential:
            self.rzf_reception = at_equal_powers(scenario, start.rows, nulling)
        error_w = np.zeros_like(nulling.own_w) if self.error_w is None else self.error_w
        self.weights = _softened(scenario, start.rows, nulling.own_w, rzf_weight(scenario, error_w))
        self.phasors = phasor(-start.differences)
        for _ in range(ROUNDS):
            self.phasors = _users_updated(scenario, self.start.ports, self.phasors, SHARPENING * self.weights)
            self.phasors = _antennas_updated(scenario, self.start.ports, self.phasors, SHARPENING * self.weights)
        self.features = self._features(observations, error_w)

    @classmethod
    def spaces(cls, scenario: ScenarioLike) -> tuple[Box, Box]:
        return cls.layout.flat_spaces(as_scenario(scenario).num_users)

    def _features(self, observations: Array, error_w: Array) -> Array:
        scenario, users = self.problem.scenario, self.scenario.num_users
        rows, _, with_users = self.start.ports.parts(self.phasors)
        family, sharper = BeamFamily.of(rows, self.weights), BeamFamily.of(rows, SHARPENING * self.weights)
        gains_w = family.unit_gains_w()
        needs = needed_input_w(scenario) / (diagonal(gains_w) + TINY)
        gradients, shifted_share = user_gradients(rows, with_users, family, self.weights)
        of_users = [
            *Standing.of(scenario, family, at_equal_powers(scenario, rows, family)),
            log(sharper.filtered_gains_w / family.filtered_gains_w) * 2,
            log(rzf_family(scenario, rows).filtered_gains_w / family.filtered_gains_w),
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
            squared_correlations(rows, family),
            interference_w / (total(interference_w) + scenario.noise_w)[..., None],
            coupling,
        ]
        return self.layout.flat(of_users, [off_diagonal(feature) for feature in of_pairs])

    def expand(self, actions: Array) -> Array:
        scenario, users = self.problem.scenario, self.scenario.num_users
        power, weight, split, phase = self._clipped(actions, 4 * users).reshape(-1, users, 4).transpose(2, 0, 1)
        weights, phasors = self.weights * np.exp(WEIGHT_RANGE * weight), self.phasors.copy()
        if (end := components_of(scenario).user_polarization).turns:
            phasors[:, -users:] = _settable(end, phasors[:, -users:] * phasor(-PHASE_RANGE * phase))
        phasors = _antennas_updated(scenario, self.start.ports, phasors, weights)
        rows = self.start.ports.parts(phasors)[0]
        directions = BeamFamily.of(rows, weights).directions(rows)
        shares = np.exp(POWER_RANGE * power)
        design = complete(scenario, rows, -np.angle(phasors), directions, shares, self.start.tilts, self.error_w)
        beams = design.beams / math.sqrt(scenario.max_power_w)
        if components_of(scenario).objective.scales_power:
            beams = _relevelled(beams, power.mean(1))
        splits = _splits(scenario, *received_w(scenario, rows, beams), design.splits, split)
        design = design._replace(beams=beams * math.sqrt(scenario.max_power_w), splits=splits)
        return self.problem.action(design)


def _softened(scenario: Scenario, rows: Array, own_w: Array, nulling: Array) -> Array:
    """λ₀ [n, K]: `nulling`, softened until the power budget can feed every harvester, where any beams could."""
    needed_w, weights = needed_input_w(scenario), nulling.copy()
    starving = np.flatnonzero(total(needed_w / own_w) <= 1)
    for softening in SOFTENINGS[1:]:
        direct_w = diagonal(BeamFamily.of(rows[starving], weights[starving]).unit_gains_w())
        starving = starving[total(needed_w / (direct_w + TINY)) > 1]
        weights[starving] = nulling[starving] * softening
    return weights


def _settable(end: Polarization, phasors: Array) -> Array:
    """The nearest phasors that the phase shifters can take."""
    return phasors if end.bits is None else phasor(rounded(np.angle(phasors), end.bits))


def _users_updated(scenario: Scenario, ports: Ports, phasors: Array, weights: Array) -> Array:
    if not (end := components_of(scenario).user_polarization).turns:
        return phasors
    rows, _, shifted = ports.parts(phasors)
    gradients, _ = user_gradients(rows, shifted, BeamFamily.of(rows, weights), weights)
    antennas, users = np.split(phasors, [scenario.num_antennas], axis=1)
    return np.concatenate([antennas, _settable(end, updated(users, gradients))], axis=1)


def _antennas_updated(scenario: Scenario, ports: Ports, phasors: Array, weights: Array) -> Array:
    if not (end := components_of(scenario).bs_polarization).turns:
        return phasors
    rows, shifted, _ = ports.parts(phasors)
    gradients = antenna_gradients(rows, shifted, BeamFamily.of(rows, weights), weights)
    antennas, users = np.split(phasors, [scenario.num_antennas], axis=1)
    return np.concatenate([_settable(end, updated(antennas, gradients)), users], axis=1)


def _relevelled(beams: Array, mean_power: Array) -> Array:
    """Where the objective counts transmit power, the mean power action moves its level by up to 40 dB either way."""
    share = squared(beams).sum((1, 2)) + TINY
    wanted = np.clip(share / LEAST_POWER_SHARE ** (mean_power**3), LEAST_POWER_SHARE, 1)
    return beams * np.sqrt(wanted / share)[:, None, None]


def _splits(scenario: Scenario, signal_w: Array, interference_noise_w: Array, best: Array, action: Array) -> Array:
    """ζ₀ just feeds the harvester where both thresholds can be met, and is the best for the reward elsewhere.

    Under an estimation error the best split may leave the harvester a margin, and ζ₀ keeps it. The cube keeps
    exploration near ζ₀ from starving the harvester.
    """
    just_harvests, just_decodes = split_hinges(scenario, signal_w, interference_noise_w)
    centre = np.where((just_decodes <= just_harvests) & (just_harvests > 0), np.minimum(just_harvests, best), best)
    return centre + action**3 * np.where(action > 0, 1 - centre, centre)
