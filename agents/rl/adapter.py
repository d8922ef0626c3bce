"""A Stable-Baselines3 model as an agent."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from agents.base import BatchedAgent, Options
from polar_env import Agent, InputError, Scenario
from polar_env.arrays import Array
from polar_env.envs.compact import CompactView, compact_action_space, compact_observation_space
from polar_env.model.encoding import action_space, observation_space
from polar_env.model.scenario import ScenarioLike


def spaces_of(scenario: Scenario, form: str) -> tuple[Box, Box]:
    """The observation and action spaces of the "full" or the "compact" form."""
    if form == "compact":
        return compact_observation_space(scenario), compact_action_space(scenario)
    return observation_space(scenario), action_space(scenario)


class Sb3Agent(BatchedAgent):
    """Full observation in, full action out, whichever form the model was trained in."""

    def __init__(self, scenario: Scenario, model: Any, normalizer: Any = None) -> None:
        super().__init__(scenario, Options())
        self.model, self.normalizer = model, normalizer
        found = model.observation_space.shape, model.action_space.shape
        forms = {tuple(space.shape for space in spaces_of(scenario, form)): form for form in ("full", "compact")}
        if found not in forms:
            expected = " or ".join(f"{shapes} in the {form} form" for shapes, form in forms.items())
            raise InputError(f"the model's observation and action have shapes {found}; this scenario has {expected}")
        self.compact = forms[found] == "compact"

    def act_on_batch(self, observations: Array) -> Array:
        if not self.compact:
            return self._predict(observations.astype(np.float32))
        view = CompactView(self.scenario, observations)
        return view.expand(self._predict(view.features))

    def _predict(self, inputs: Array) -> Array:
        inputs = inputs if self.normalizer is None else self.normalizer.normalize_obs(inputs)
        return self.model.predict(inputs, deterministic=True)[0]


def from_sb3(model: Any, scenario: ScenarioLike = "paper", normalizer: Any = None) -> Agent:
    """Wrap a model or a policy of either form; its spaces tell which.

    `normalizer` is the `VecNormalize` that it was trained under. By default it is the model's own, if it has one.
    """
    if normalizer is None and hasattr(model, "get_vec_normalize_env"):
        normalizer = model.get_vec_normalize_env()
    return Sb3Agent(Scenario.load(scenario), model, normalizer)
