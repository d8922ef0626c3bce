"""The compact form: two numbers a user in place of the full action, on the closed forms of `rzf`."""

import numpy as np
from gymnasium.spaces import Box

from polar_env.arrays import Array, clip, squared, total
from polar_env.closed_forms.beams import BeamFamily, complete, rzf_family, rzf_weight, unit_beams
from polar_env.closed_forms.phases import Ports, aligned_rows
from polar_env.closed_forms.split import best_split, needed_input_w, user_rewards
from polar_env.model.encoding import action_from_design, channels_from_observation, checked_action
from polar_env.model.scenario import Scenario
from polar_env.model.score import received_w

POWER_RANGE = 1.5
WEIGHT_RANGE = 8.0
FEATURES_PER_USER = 5
FEATURE_LIMIT = 5.0


def compact_observation_space(scenario: Scenario) -> Box:
    users = scenario.num_users
    return Box(-FEATURE_LIMIT, FEATURE_LIMIT, (FEATURES_PER_USER * users + users * (users - 1) // 2,), np.float32)


def compact_action_space(scenario: Scenario) -> Box:
    return Box(-1, 1, (2 * scenario.num_users,), np.float32)


class CompactView:
    """Full observations [n, size] as the compact form sees them. Users are sorted, strongest first.

    | observation block | size       | meaning, with `rzf`'s phases and beams                      |
    |-------------------|------------|-------------------------------------------------------------|
    | strength          | K          | ln(gain over the users' geometric mean)                     |
    | room              | K          | ln(gain left after making room for the others, over gain)   |
    | margin            | K          | ln(received power over what the harvester needs)            |
    | signal, noise     | K each     | ln(SINR) / 4, and ln(background over σ²) / 4, before the split |
    | overlap           | K(K - 1)/2 | 2 × the absolute correlation of each pair of channels       |

    The action is K numbers for the powers, ∝ exp(1.5a), then K for the beam weights, λ = λ_rzf·exp(8a).
    """

    def __init__(self, scenario: Scenario, observations: Array) -> None:
        self.scenario = scenario
        ports = Ports.of(scenario, channels_from_observation(scenario, observations.astype(np.float64)))
        self._differences, rows = aligned_rows(scenario, ports)
        order = np.argsort(-np.vecdot(rows, rows).real, axis=1, kind="stable")
        self._draws, self._ranks = np.arange(len(rows))[:, None], np.argsort(order, axis=1)
        self._rows = rows = rows[self._draws, order]

        family = rzf_family(scenario, rows)
        signal_w, background_w = received_w(scenario, rows, unit_beams(family.directions(rows), 1.0))
        ratios = [
            family.own_w / np.exp(np.log(family.own_w).mean(1, keepdims=True)),
            family.filtered_gains_w / family.own_w,
            (signal_w + background_w) / needed_input_w(scenario),
            (signal_w / (background_w + scenario.decoder_noise_w)) ** 0.25,
            (background_w / scenario.noise_w) ** 0.25,
        ]
        unit = rows / np.sqrt(family.own_w)[..., None]
        first, second = np.triu_indices(scenario.num_users, 1)
        overlaps = 2 * np.sqrt(squared(unit @ unit.conj().mT)[:, first, second])
        features = np.concatenate([np.log(np.concatenate(ratios, 1) + 1e-30), overlaps], 1)
        self.features = clip(features, -FEATURE_LIMIT, FEATURE_LIMIT).astype(np.float32)
        """The compact observations."""
        splits = best_split(scenario, signal_w, background_w)
        self.rzf_reward = total(user_rewards(scenario, signal_w, background_w, splits))
        """What the zero action earns on the observed channels: a baseline for learning."""

    def expand(self, actions: Array) -> Array:
        """The full actions for compact ones [n, 2K]."""
        users, rows = self.scenario.num_users, self._rows
        actions = clip(checked_action(actions, (len(rows), 2 * users)).astype(np.float64), -1.0, 1.0)
        weights = rzf_weight(self.scenario) * np.exp(WEIGHT_RANGE * actions[:, users:])
        directions = BeamFamily.of(rows, weights).directions(rows)
        design = complete(self.scenario, rows, self._differences, directions, np.exp(POWER_RANGE * actions[:, :users]))
        unsorted = self._draws, self._ranks
        return action_from_design(design._replace(beams=design.beams[unsorted], splits=design.splits[unsorted]))
