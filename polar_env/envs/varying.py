"""Wrappers that draw scenario fields afresh for each episode, and show them to the agent."""

from collections.abc import Mapping
from typing import Any, get_args

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Space
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from polar_env.arrays import Array
from polar_env.envs.arguments import plain
from polar_env.envs.base import EnvBase
from polar_env.envs.info import Info
from polar_env.errors import InputError
from polar_env.model.scenario import Scenario, scenario_fields

Ranges = Mapping[str, tuple[float, float]]
_KEY = "scenario"


def drawn_scenario(base: Scenario, ranges: Ranges, rng: np.random.Generator) -> Scenario:
    """`base` with each of these fields uniform on its range, in whole numbers for a field that counts.

    Examples:
        >>> drawn_scenario(Scenario(), {"phase_bits": (2, 4)}, np.random.default_rng(0)).phase_bits
        4
    """
    fields = {
        name: int(rng.integers(int(low), int(high) + 1)) if _counts(name) else rng.uniform(low, high)
        for name, (low, high) in ranges.items()
    }
    return base.varied(**fields)


def with_fields(observations: Any, scenario: Scenario, ranges: Ranges, batch: tuple[int, ...] = ()) -> Any:
    """Observations [..., size] followed by each field, scaled from its range to [-1, 1].

    A dictionary of observations, whose leading axes are `batch`, gains the key "scenario".

    Examples:
        >>> with_fields(np.zeros(2, np.float32), Scenario(), {"max_power_dbm": (0, 40)})
        array([0. , 0. , 0.5], dtype=float32)
    """
    scaled = np.array([np.interp(_mean(getattr(scenario, name)), ranges[name], (-1, 1)) for name in ranges], np.float32)
    if isinstance(observations, dict):
        return observations | {_KEY: np.tile(scaled, (*batch, 1))}
    return np.concatenate([observations, np.tile(scaled, (*observations.shape[:-1], 1))], -1)


class _Variation:
    """The env's source of scenarios: its own, with some fields uniform on their ranges."""

    def __init__(self, env: Any, ranges: Ranges, observe: bool) -> None:
        env = getattr(env, "full_env", None)
        if not isinstance(env, EnvBase):
            raise InputError("scenarios vary on our own envs; under SyncVectorEnv, wrap each env in VaryScenario")
        if env.scenario_source is not None:
            raise InputError("this env's scenario varies already; give all the ranges to one wrapper")
        if not ranges:
            raise InputError("ranges is empty; give a field and its two ends, such as {'max_power_dbm': (25, 35)}")
        self._env, self._observe = env, observe
        self._ranges = {name: self._ends(name, ends) for name, ends in ranges.items()}
        env.scenario_source = self

    def __call__(self, rng: np.random.Generator) -> Scenario:
        return drawn_scenario(self._env.base_scenario, self._ranges, rng)

    def _ends(self, name: str, ends: Any) -> tuple[float, float]:
        """A range, if the env can play both of its ends."""
        pair = np.asarray(ends)
        if pair.shape != (2,) or pair.dtype.kind not in "fiu" or not pair[0] < pair[1]:
            raise InputError(f"the range of {name} must be two numbers, the lower first; got {ends!r}")
        low, high = pair.tolist()
        for end in (low, high):
            self._env.scenario_with({name: end})
        return low, high

    def space(self, inner: Space[Any]) -> Space[Any]:
        ones = np.ones(len(self._ranges), np.float32)
        if not self._observe:
            return inner
        if isinstance(inner, Dict):
            return Dict({**inner.spaces, _KEY: Box(-ones, ones)})
        if not isinstance(inner, Box) or len(inner.shape) != 1:
            raise InputError(f"the drawn fields are added to a flat Box or a Dict, not to {inner}; set observe=False")
        return Box(np.r_[inner.low, -ones], np.r_[inner.high, ones], dtype=inner.dtype)

    def added_to(self, observations: Any, scenario: Scenario, batch: tuple[int, ...]) -> Any:
        return with_fields(observations, scenario, self._ranges, batch) if self._observe else observations


def _counts(name: str) -> bool:
    """Whether the field holds only whole numbers."""
    return name in scenario_fields() and _number_types(scenario_fields()[name].annotation) == {int}


def _number_types(annotation: Any) -> set[type]:
    return {annotation} if annotation in (int, float) else set().union(*map(_number_types, get_args(annotation)))


def _mean(value: Any) -> float:
    """One number for a field that a reset option may have set for each user, or to none."""
    numbers = [each for each in np.ravel(value) if each is not None]
    return float(np.mean(numbers)) if numbers else -np.inf


class VaryScenario(gym.ObservationWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Draw scenario fields for each episode, uniformly from their ranges, with the env's generator.

    Args:
        env: either single env, in any form. Put this wrapper outside the form.
        ranges: each field's lowest and highest value. The fields must keep the env's spaces.
        observe: whether to append the drawn values to the observation, each scaled to [-1, 1], in the order of
            `ranges`. A `Dict` observation gains the key "scenario".

    Examples:
        >>> env = VaryScenario(gym.make("PolarSWIPT-Indoor-v0"), {"max_power_dbm": (25, 35)})
        >>> env.reset(seed=0)[0].shape, 25 <= env.unwrapped.scenario.max_power_dbm <= 35
        ((517,), True)
    """

    def __init__(self, env: gym.Env[Any, Any], ranges: Ranges, observe: bool = True) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, ranges=plain(ranges), observe=observe)
        gym.ObservationWrapper.__init__(self, env)
        self._native: Any = env.unwrapped
        self._variation = _Variation(self._native, ranges, observe)
        self.observation_space = self._variation.space(env.observation_space)

    def observation(self, observation: Any) -> Any:
        return self._variation.added_to(observation, self._native.scenario, ())


class VaryScenarioVector(VectorWrapper):
    """`VaryScenario` for a native vector env. Each batch of episodes shares one draw of the fields.

    Examples:
        >>> envs = VaryScenarioVector(gym.make_vec("PolarSWIPT-Indoor-v0", 8), {"max_power_dbm": (25, 35)})
        >>> envs.reset(seed=0)[0].shape
        (8, 517)
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], ranges: Ranges, observe: bool = True) -> None:
        super().__init__(env)
        self._native: Any = env.unwrapped
        self._variation = _Variation(self._native, ranges, observe)
        self.single_observation_space = self._variation.space(env.single_observation_space)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """TorchRL reads it from the outermost wrapper."""
        return self._native.autoreset_mode

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        observations, info = self.env.reset(seed=seed, options=options)
        return self._variation.added_to(observations, self._native.scenario, (self.num_envs,)), info

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, Info]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        batch = (self.num_envs,)
        if "final_obs" in info:
            info["final_obs"] = self._variation.added_to(info["final_obs"], self._native.ended_scenario, batch)
        return (
            self._variation.added_to(observations, self._native.scenario, batch),
            rewards,
            terminated,
            truncated,
            info,
        )
