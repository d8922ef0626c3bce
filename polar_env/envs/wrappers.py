"""The compact form as wrappers. `CompactView` describes its observation and action."""

from typing import Any

import gymnasium as gym
from gymnasium.error import ResetNeeded
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.vector.utils import batch_space

from polar_env.arrays import Array
from polar_env.envs.compact import CompactView, compact_action_space, compact_observation_space
from polar_env.envs.vector import PolarSWIPTVectorEnv
from polar_env.errors import InputError
from polar_env.model.encoding import checked_action


def _opened(view: CompactView | None) -> CompactView:
    if view is None:
        raise ResetNeeded("there is no episode yet; call reset() first")
    return view


class Compact(gym.Wrapper[Array, Array, Array, Array], gym.utils.RecordConstructorArgs):
    """The single env in the compact form. The step's `info` gains `rzf_reward`."""

    def __init__(self, env: gym.Env[Array, Array]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self.scenario = env.get_wrapper_attr("scenario")
        self.observation_space = compact_observation_space(self.scenario)
        self.action_space = compact_action_space(self.scenario)
        self._view: CompactView | None = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._view = CompactView(self.scenario, observation[None])
        return self._view.features[0].copy(), info

    def step(self, action: Array) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        view = _opened(self._view)
        full = view.expand(checked_action(action, (2 * self.scenario.num_users,))[None])[0]
        _, reward, terminated, truncated, info = self.env.step(full)
        return (
            view.features[0].copy(),
            reward,
            terminated,
            truncated,
            info | {"rzf_reward": float(view.rzf_reward[0])},
        )


class CompactVector(VectorWrapper):
    """The native vector env in the compact form. The step's `info` gains `rzf_reward`."""

    def __init__(self, env: VectorEnv[Array, Array, Array]) -> None:
        super().__init__(env)
        if not isinstance(env.unwrapped, PolarSWIPTVectorEnv):
            raise InputError("CompactVector wraps the native vector env; for other kinds, wrap each env in Compact")
        self.scenario = env.unwrapped.scenario
        self.single_observation_space = compact_observation_space(self.scenario)
        self.single_action_space = compact_action_space(self.scenario)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.action_space = batch_space(self.single_action_space, env.num_envs)
        self._view: CompactView | None = None

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        observations, info = self.env.reset(seed=seed, options=options)
        return self._open(observations), info

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        view = _opened(self._view)
        observations, rewards, terminated, truncated, info = self.env.step(view.expand(actions))
        baseline = {"rzf_reward": view.rzf_reward, "_rzf_reward": terminated.copy()}
        info |= baseline | {"final_obs": view.features, "final_info": info["final_info"] | baseline}
        return self._open(observations), rewards, terminated, truncated, info

    def _open(self, observations: Array) -> Array:
        self._view = CompactView(self.scenario, observations)
        return self._view.features.copy()
