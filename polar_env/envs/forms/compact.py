"""The compact form of one-step episodes: two numbers a user, on the closed forms of `rzf`."""

from functools import cached_property

import numpy as np
from gymnasium.spaces import Box

from polar_env.arrays import Array
from polar_env.closed_forms.beams import BeamFamily, complete, gram_of, rzf_weight
from polar_env.closed_forms.phases import design_phases
from polar_env.envs.forms.features import (
    Standing,
    at_equal_powers,
    planned,
    squared_correlations,
)
from polar_env.envs.forms.kernels import SUPPORT, fill_compact, starts_of, user_terms
from polar_env.envs.forms.view import View, bounded, feature_box
from polar_env.model.components import components_of
from polar_env.model.encoding import Design, action_from_design, action_layout
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario

POWER_RANGE = 1.5
WEIGHT_RANGE = 8.0


class CompactView(View):
    """The compact form, in which users are sorted strongest first. The zero action is `rzf`.

    | observation block | size       | meaning, with `rzf`'s phases and beams                |
    |-------------------|------------|-------------------------------------------------------|
    | `Standing`        | 5 × K      | strength, room, margin, signal and noise              |
    | overlap           | K(K - 1)/2 | 2 × the absolute correlation of each pair of channels |

    The action is K numbers for the powers, ∝ exp(1.5a), then K for the beam weights, λ = λ_rzf·exp(8a).

    Example:
        >>> view = CompactView(Scenario.load("indoor"), np.ones((3, 516), np.float32))
        >>> view.features.shape, view.expand(np.zeros((3, 8))).shape
        ((3, 26), (3, 172))
    """

    def __init__(self, scenario: Scenario, observations: Array) -> None:
        super().__init__(scenario, observations)
        self.start, self.error_w = planned(self.problem, observations)
        self.rows, self._allowed_w = np.ascontiguousarray(self.start.rows), self.error_w
        if scenario.estimation_nmse_db is not None:  # This form takes such an estimate as true.
            self.rows, self._allowed_w = self.rows * (1 + 10 ** (scenario.estimation_nmse_db / 10)), None
        scenario = self.problem.scenario
        gram = gram_of(self.rows)
        family = BeamFamily.of_gram(gram, rzf_weight(scenario, self._allowed_w))
        order, draws = np.argsort(-family.own_w, axis=1, kind="stable"), np.arange(len(observations))[:, None]
        self.ranks = np.argsort(order, axis=1)
        """Each user's place in the sorted order, [n, K]."""
        first, second = np.triu_indices(scenario.num_users, 1)
        overlaps = 2 * np.sqrt(squared_correlations(gram)[draws, order[:, first], order[:, second]])
        received = at_equal_powers(scenario, self.rows, family)
        standing = [feature[draws, order] for feature in Standing.of(scenario, family, received)]
        self.features = bounded(np.concatenate([*standing, overlaps], axis=1))
        self.rzf_reception = received if scenario.estimation_nmse_db is None else None

    @classmethod
    def spaces(cls, scenario: ScenarioLike) -> tuple[Box, Box]:
        users = as_scenario(scenario).num_users
        return feature_box(len(Standing._fields) * users + users * (users - 1) // 2), Box(-1, 1, (2 * users,))

    def expand(self, actions: Array) -> Array:
        scenario, users = self.problem.scenario, self.scenario.num_users
        actions, draws = self._clipped(actions, 2 * users), np.arange(len(self.rows))[:, None]
        shares = np.exp(POWER_RANGE * actions[draws, self.ranks])
        weights = rzf_weight(scenario, self._allowed_w) * np.exp(WEIGHT_RANGE * actions[draws, users + self.ranks])
        directions = BeamFamily.of(self.rows, weights).directions(self.rows)
        design = complete(
            scenario, self.rows, self.start.differences, directions, shares, self.start.tilts, self._allowed_w
        )
        return self.problem.action(design)

    def expand_one(self, row: int, action: Array) -> Array:
        if (inputs := self._kernel_inputs) is None:
            return super().expand_one(row, action)
        full, starts = self._phases_alone[row].copy(), starts_of(action_layout(self.scenario))
        fill_compact(full, starts, self.rows[row], self.ranks[row], action.copy(), *inputs)
        return full

    @cached_property
    def _phases_alone(self) -> Array:
        """Full actions with the phases in place, and no beams or splits yet."""
        phases = design_phases(self.problem.scenario, self.start.differences, self.start.tilts)
        silent = Design(np.zeros(self.rows.shape, np.complex64), phases, np.zeros(self.ranks.shape))
        return action_from_design(self.problem.design(silent))

    @cached_property
    def _kernel_inputs(self) -> tuple[tuple[float, ...], Array] | None:
        scenario = self.problem.scenario
        if self._allowed_w is not None or SUPPORT.lacks(scenario):
            return None
        return (POWER_RANGE, WEIGHT_RANGE, rzf_weight(scenario)), user_terms(components_of(scenario))
