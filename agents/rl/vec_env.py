"""Stable-Baselines3's `VecEnv` over the native batched env."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from polar_env.arrays import Array
from polar_env.envs.vector import PolarSWIPTVectorEnv
from polar_env.envs.wrappers import CompactVector
from polar_env.errors import choose
from polar_env.model.scenario import ScenarioLike


class PolarVecEnv(VecEnv):
    """`num_envs` one-step episodes a step.

    Each `info` has the env's own keys, `terminal_observation`, and `episode` as `Monitor` would write it.

    Args:
        form: "full" or "compact".
        arguments: the env's other arguments, such as `channels`, `render_mode` or any scenario field.
    """

    def __init__(self, num_envs: int, scenario: ScenarioLike = "paper", form: str = "full", **arguments: Any) -> None:
        native = PolarSWIPTVectorEnv(num_envs, scenario, **arguments)
        self.env: Any = CompactVector(native) if choose("form", form, {"full": False, "compact": True}) else native
        self.scenario, self._began = native.scenario, time.time()
        super().__init__(num_envs, self.env.single_observation_space, self.env.single_action_space)
        self.metadata = native.metadata

    def reset(self) -> Array:
        """Begin new episodes, with what `seed` and `set_options` last gave. The first seed drives them all."""
        options = {key: [each.get(key) for each in self._options] for key in self._options[0]}
        observations, _ = self.env.reset(seed=self._seeds[0], options=options)
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Array) -> None:
        self._actions = actions

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observations, rewards, ended, _, info = self.env.step(self._actions)
        seconds = round(time.time() - self._began, 6)
        columns = {
            key: values.tolist() if values.ndim == 1 else list(values)
            for key, values in info["final_info"].items()
            if not key.startswith("_")
        }
        columns["terminal_observation"] = list(info["final_obs"])
        columns["episode"] = [{"r": reward, "l": 1, "t": seconds} for reward in rewards.tolist()]
        columns["TimeLimit.truncated"] = [False] * self.num_envs
        infos = [dict(zip(columns, row)) for row in zip(*columns.values())]  # noqa: B905
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Sequence[Array | None]:
        return self.env.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = getattr(self.env.unwrapped, attr_name)
        return [value[index] if attr_name == "channels" else value for index in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """All the envs are one object, so this sets it for all."""
        setattr(self.env.unwrapped, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **keywords: Any) -> list[Any]:
        """All the envs are one object, so this calls it once."""
        result = getattr(self.env, method_name)(*args, **keywords)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """It keeps `Monitor`'s statistics itself."""
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]
