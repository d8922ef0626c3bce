"""A policy of any form, from any library, as an agent."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.base import BatchedAgent
from polar_env import Agent, InputError, Scenario
from polar_env.arrays import Array
from polar_env.envs.forms.table import view_class
from polar_env.envs.varying import Ranges, with_fields
from polar_env.model.checks import checked_action
from polar_env.model.scenario import ScenarioLike


class FormAgent(BatchedAgent):
    """Full observation in, full action out, around a policy that sees a form. `from_policy` has the arguments."""

    reads_storage = True

    def __init__(
        self,
        scenario: Scenario,
        policy: Callable[[Any], Any],
        form: str,
        *,
        batched: bool = True,
        flat: bool = True,
        ranges: Ranges | None = None,
    ) -> None:
        super().__init__(scenario)
        self.policy, self.batched, self._ranges = policy, batched, ranges
        self._view_class = view_class(form, scenario)
        self._layout = None if flat else self._view_class.layout
        if not flat and self._layout is None:
            raise InputError(f"the {form} form has only a flat observation here, so flat=False has no effect")
        users = scenario.num_users
        spaces = self._layout.structured_spaces(users) if self._layout else self._view_class.spaces(scenario)
        self._action_shape = spaces[1].shape
        self._remembers = hasattr(policy, "reset")
        if self._remembers:
            self.reset = policy.reset  # type: ignore[attr-defined]

    def bytes_per_draw(self) -> int | None:
        return None if self._remembers else super().bytes_per_draw()

    def act_on_batch(self, observations: Array) -> Array:
        view = self._view_class(self.scenario, observations)
        if self.batched:
            answers = self._ask(view.features)
        else:
            answers = np.array([self._ask(features) for features in view.features])
        return view.expand(answers.reshape(len(observations), -1))

    def _ask(self, features: Array) -> Array:
        seen: Any = self._layout.structured(features, self.scenario.num_users) if self._layout else features
        seen = with_fields(seen, self.scenario, self._ranges, features.shape[:-1]) if self._ranges else seen
        return checked_action(self.policy(seen), (*features.shape[:-1], *self._action_shape))


def from_policy(
    policy: Callable[[Any], Any],
    scenario: ScenarioLike = "paper",
    form: str = "full",
    *,
    batched: bool = False,
    flat: bool = True,
    ranges: Ranges | None = None,
) -> Agent:
    """Make an agent, for `evaluate`, of a policy that was trained in any form.

    Args:
        policy: takes the form's NumPy observation and returns its action. If it has `reset()`, that is called before
            each episode or batch of episodes.
        form: "full", "compact" or "per-user".
        batched: whether `policy` takes many observations at once, along a first axis.
        flat: False gives it the structured observation, as it does for the env.
        ranges: those of the `VaryScenario` that it was trained under, whose numbers it expects in the observation.

    Example:
        >>> agent = from_policy(lambda observation: np.zeros(16), "indoor", "per-user")
        >>> agent.act(np.ones(516, np.float32)).shape
        (172,)
    """
    if not callable(policy):
        raise InputError(f"a policy is a function from observation to action, got {type(policy).__name__}")
    return FormAgent(Scenario.load(scenario), policy, form, batched=batched, flat=flat, ranges=ranges)
