"""What every form is: a view of full observations, which expands its own actions to full ones."""

import copy
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from gymnasium.spaces import Box, Dict

from polar_env.arrays import Array, clip
from polar_env.closed_forms.beams import rzf_family
from polar_env.closed_forms.levels import ReceivedPowers
from polar_env.closed_forms.phases import Aligned
from polar_env.envs.forms.features import at_equal_powers, best_reward, rzf_design
from polar_env.envs.quick_score import quick_score
from polar_env.envs.spaces import action_space, observation_space
from polar_env.errors import InputError
from polar_env.model.checks import checked_action
from polar_env.model.encoding import action_layout
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.scenario import Scenario, ScenarioLike
from polar_env.model.support import POLARIZATION_KINDS, RECEIVER_KINDS, STANDARD_FIELDS, Support

FEATURE_LIMIT = 5.0
SUPPORT = Support(*STANDARD_FIELDS, polarization=POLARIZATION_KINDS, receiver=RECEIVER_KINDS)
"""The scenarios for which the closed forms give the features, splits and power that the forms promise."""


def bounded(features: Array) -> Array:
    """Features as float32 within their space."""
    return clip(features, -FEATURE_LIMIT, FEATURE_LIMIT).astype(np.float32)


def feature_box(*shape: int) -> Box:
    """The space of `bounded` features."""
    return Box(-FEATURE_LIMIT, FEATURE_LIMIT, shape, np.float32)


class GraphLayout(NamedTuple):
    """The sizes of a form with features for each user and each pair of users, and numbers to choose for each user.

    The flat observation is the users' block [K, user_features] and then the pairs' [K, K, pair_features], and the
    flat action is [K, user_actions], all row-major.

    Example:
        >>> layout = GraphLayout(user_features=3, pair_features=1, user_actions=2)
        >>> {name: block.shape for name, block in layout.structured(np.zeros(28), users=4).items()}
        {'users': (4, 3), 'pairs': (4, 4, 1)}
    """

    user_features: int
    pair_features: int
    user_actions: int

    def size(self, users: int) -> int:
        """The length of the flat observation."""
        return users * (self.user_features + users * self.pair_features)

    def flat_spaces(self, users: int) -> tuple[Box, Box]:
        """The flat observation's and action's spaces."""
        return feature_box(self.size(users)), Box(-1, 1, (users * self.user_actions,), np.float32)

    def structured_spaces(self, users: int) -> tuple[Dict, Box]:
        """The structured observation's and action's spaces."""
        blocks = Dict(users=feature_box(users, self.user_features), pairs=feature_box(users, users, self.pair_features))
        return blocks, Box(-1, 1, (users, self.user_actions), np.float32)

    def flat(self, of_users: list[Array], of_pairs: list[Array]) -> Array:
        """Flat observations [n, size], from each feature of the users [n, K] and of the pairs [n, K, K]."""
        draws, users = of_users[0].shape
        flat = np.empty((draws, self.size(users)))
        for block, features in zip(self.structured(flat, users).values(), (of_users, of_pairs), strict=True):
            for index, feature in enumerate(features):
                block[..., index] = feature
        return bounded(flat)

    def structured(self, flat: Any, users: int) -> dict[str, Any]:
        """The two blocks of flat observations [..., size], NumPy or torch."""
        batch, border = flat.shape[:-1], users * self.user_features
        return {
            "users": flat[..., :border].reshape(*batch, users, self.user_features),
            "pairs": flat[..., border : self.size(users)].reshape(*batch, users, users, self.pair_features),
        }


class View(ABC):
    """Full observations [n, size] as one form sees them. Every array that it holds has n rows.

    The smaller forms work on the scenario's `EquivalentProblem`.
    """

    layout: ClassVar[GraphLayout | None] = None
    """How the features divide among users and pairs, if they do."""
    features: Array
    """The form's observations, float32 [n, size]."""
    rzf_reception: ReceivedPowers | None = None
    """On a one-step scenario, what `rzf`'s beams deliver at the channels' mean, if the form has that at hand."""
    start: Aligned
    error_w: Array | None
    """What is `planned`, in the smaller forms."""

    def __init__(self, scenario: Scenario, observations: Array) -> None:
        self.require(scenario)
        self.scenario, self.problem = scenario, equivalent_problem(scenario)

    @classmethod
    def require(cls, scenario: Scenario) -> None:
        """Refuse a scenario that the form does not handle."""
        if action_layout(scenario).sets_pilots:
            raise InputError("the compact and per-user forms cannot choose pilots; use the full form or sounding=full")
        if lacking := SUPPORT.lacks(equivalent_problem(scenario).scenario):
            raise InputError(f"the compact and per-user forms do not handle {lacking}; use the full form")

    @cached_property
    def rzf_reward(self) -> Array | None:
        """A baseline [n] for learning one-step episodes: what `rzf` would earn if the channels were at their mean."""
        plain, received = self.problem.scenario, self.rzf_reception
        if received is None and not plain.sequential and hasattr(self, "start"):
            received = at_equal_powers(plain, self.start.rows, rzf_family(plain, self.start.rows, self.error_w))
        return received and best_reward(plain, received)

    def rzf_earns(self, channels: Array) -> Array | None:
        """`rzf_reward` on the true channels [n, K, N, 2, 2]. It tells of them, so it is only for after the decision."""
        if self.scenario.sequential or not self.scenario.observes_estimate:
            return self.rzf_reward
        actions = self.problem.action(rzf_design(self.problem.scenario, self.start, self.error_w))
        return quick_score(self.scenario, None, channels, actions).reward

    @classmethod
    @abstractmethod
    def spaces(cls, scenario: ScenarioLike) -> tuple[Box, Box]:
        """The flat observation's and action's spaces."""

    @abstractmethod
    def expand(self, actions: Array) -> Array:
        """The full actions for the form's flat actions [n, size]."""

    def expand_one(self, row: int, action: Array) -> Array:
        """The full action for one row's flat action, which is already checked and float32."""
        return self.take(slice(row, row + 1)).expand(action[None])[0]

    def take(self, rows: Array | slice) -> Self:
        """The view of these rows, which may repeat."""
        taken = copy.copy(self)
        vars(taken).update({name: _rows_of(value, rows) for name, value in vars(self).items()})
        return taken

    def _clipped(self, actions: Array, size: int) -> Array:
        return clip(checked_action(actions, (len(self.features), size)).astype(np.float64), -1.0, 1.0)


def _rows_of(value: Any, rows: Array | slice) -> Any:
    if hasattr(value, "_fields"):
        return type(value)(*(_rows_of(part, rows) for part in value))
    return value[rows] if isinstance(value, np.ndarray) else value


class FullView(View):
    """The env's own observation and action.

    Example:
        >>> [space.shape for space in FullView.spaces("indoor")]
        [(516,), (172,)]
    """

    def __init__(self, scenario: Scenario, observations: Array) -> None:
        super().__init__(scenario, observations)
        self.features = observations.astype(np.float32)

    @classmethod
    def require(cls, scenario: Scenario) -> None:
        """It handles every scenario."""

    @classmethod
    def spaces(cls, scenario: ScenarioLike) -> tuple[Box, Box]:
        scenario = Scenario.load(scenario)
        return observation_space(scenario), action_space(scenario)

    def expand(self, actions: Array) -> Array:
        return actions
