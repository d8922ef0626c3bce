"""Stable-Baselines3's `VecEnv` over the native batched envs."""

import time
from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from agents.rl.reset_options import BatchOptions, Options
from agents.rl.whole_batch import WholeBatchVecEnv
from polar_env.arrays import Array
from polar_env.envs.forms import FORMS
from polar_env.envs.info import Info
from polar_env.envs.sequential import PolarSWIPTSequentialVectorEnv
from polar_env.envs.vector import PolarSWIPTVectorEnv
from polar_env.errors import InputError, choose, unknown
from polar_env.model.scenario import Scenario, ScenarioLike, scenario_fields

_OF_EACH_ENV = ("channels", "observation", "action")
"""The native env's attributes that have a row for each env."""


class PolarVecEnv(WholeBatchVecEnv):
    """`num_envs` episodes at once, one-step or sequential as the scenario is.

    Each `info` has the env's own keys. An episode's last one adds `terminal_observation`, `TimeLimit.truncated`, and
    `episode` as `Monitor` would write it.

    Args:
        form: "full", "compact" or "per-user".
        channels: a channel file to draw from, in place of the scenario's model.
        overrides: any scenario field.

    Example:
        >>> envs = PolarVecEnv(8, "indoor", form="per-user")
        >>> envs.get_attr("action_space", 0)
        [Box(-1.0, 1.0, (16,), float32)]
    """

    def __init__(
        self,
        num_envs: int,
        scenario: ScenarioLike = "paper",
        form: str = "full",
        channels: Any = None,
        render_mode: str | None = None,
        **overrides: Any,
    ) -> None:
        wrappers = choose("form", form, {"full": None, **FORMS})
        is_sequential = Scenario.load(scenario, **overrides).sequential
        native_class = PolarSWIPTSequentialVectorEnv if is_sequential else PolarSWIPTVectorEnv
        self._native = native_class(num_envs, scenario, channels, render_mode, AutoresetMode.SAME_STEP, **overrides)
        self.env: Any = wrappers[1](self._native) if wrappers else self._native
        self._began, self._returns, self._lengths = time.time(), np.zeros(num_envs), np.zeros(num_envs, int)
        super().__init__(num_envs, self.env.single_observation_space, self.env.single_action_space)
        self.metadata = self._native.metadata
        self._settable = {"scenario", "scenario_source", "np_random"}
        self.set_options()

    @property
    def scenario(self) -> Scenario:
        """The scenario of the open episodes. Setting it is `set_attr("scenario", ...)`."""
        return self._native.scenario

    @scenario.setter
    def scenario(self, scenario: ScenarioLike) -> None:
        self.set_attr("scenario", scenario)

    def set_options(self, options: list[Options] | Options | None = None) -> None:
        """The options of the next reset: one dict for every env, or a list with one for each."""
        self._next_options = BatchOptions.of(options, self.num_envs)

    def reset(self) -> Array:
        """Begin new episodes, with what `seed` and `set_options` last gave. The first seed drives them all."""
        options = self._next_options
        self.set_options()
        return self._reset(self.take_seed(), options.resets())[0]

    def _reset(self, seed: Any, resets: list[Options]) -> tuple[Array, Info]:
        for options in resets:
            (observations, info), seed = self.env.reset(seed=seed, options=options), None
            rows = options.get("reset_mask", slice(None))
            self._returns[rows], self._lengths[rows] = 0, 0
        return observations, info

    def step_wait(self) -> tuple[Array, Array, Array, list[Info]]:
        observations, rewards, terminated, truncated, info = self.env.step(self.actions)
        infos, ended = _for_each_env(info | {"TimeLimit.truncated": truncated}), terminated | truncated
        self._returns += rewards
        self._lengths += 1
        seconds, returns, lengths = round(time.time() - self._began, 6), self._returns.tolist(), self._lengths.tolist()
        for row in np.flatnonzero(ended).tolist():
            infos[row]["terminal_observation"] = info["final_obs"][row]
            infos[row]["episode"] = {"r": returns[row], "l": lengths[row], "t": seconds}
        self._returns[ended], self._lengths[ended] = 0, 0
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Sequence[Array | None]:
        return self.env.render() or [None] * self.num_envs

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """The attribute as one env of the form in use has it."""
        is_space = attr_name in ("observation_space", "action_space")
        value = getattr(self.env, f"single_{attr_name}") if is_space else getattr(self._native, attr_name)
        has_rows = attr_name in _OF_EACH_ENV and value is not None
        return [value[row] if has_rows else value for row in self.rows(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        """Set the scenario of all the envs, or an attribute of your own. The envs are one object."""
        if len(set(self.rows(indices))) < self.num_envs:
            raise InputError(f"the envs are one object, so {attr_name} is set for all of them or none; omit indices")
        if attr_name in scenario_fields():
            attr_name, value = "scenario", self._native.scenario_with({attr_name: value})
        elif attr_name not in self._settable and hasattr(self._native, attr_name):
            raise InputError(f"{attr_name} is fixed when the envs are made; you can set the scenario or its fields")
        elif attr_name not in self._settable and get_close_matches(attr_name, scenario_fields(), cutoff=0.85):
            raise InputError(unknown("scenario field", attr_name, scenario_fields()))
        setattr(self._native, attr_name, value)
        self._settable.add(attr_name)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **keywords: Any) -> list[Any]:
        """Call a method of Gymnasium's single env, and give each env's own answer."""
        rows, given = self.rows(indices), dict(zip(("name", "value"), args, strict=False)) | keywords
        if method_name == "get_wrapper_attr":
            return self.get_attr(given["name"], rows)
        if method_name == "has_wrapper_attr":
            return [self.has_attr(given["name"])] * len(rows)
        if method_name == "set_wrapper_attr":
            self.set_attr(given["name"], given["value"], rows)
            return [True] * len(rows)
        if method_name == "render":
            frames = self.get_images()
            return [frames[row] for row in rows]
        if method_name == "reset":
            resets = BatchOptions.of(keywords.get("options"), self.num_envs).resets()
            mask = {"reset_mask": np.isin(range(self.num_envs), rows)}
            observations, info = self._reset([keywords.get("seed")] * self.num_envs, [resets[0] | mask])
            return [(observations[row], _for_each_env(info)[row]) for row in rows]
        if method_name == "close" and len(set(rows)) == self.num_envs:
            self.close()
            return [None] * len(rows)
        return super().env_method(method_name)

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        """It keeps `Monitor`'s statistics itself."""
        return [wrapper_class is Monitor] * len(self.rows(indices))


def _for_each_env(info: Info) -> list[Info]:
    columns = {
        key: values.tolist() if values.ndim == 1 else list(values)
        for key, values in info.items()
        if not key.startswith(("_", "final_"))
    }
    return [dict(zip(columns, row)) for row in zip(*columns.values())]  # noqa: B905
