"""The forms as wrappers of the single and the native vector envs. Each form's view describes its numbers."""

import dataclasses
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Space
from gymnasium.vector import VectorActionWrapper, VectorEnv, VectorObservationWrapper, VectorWrapper
from gymnasium.vector.utils import batch_space

from polar_env.arrays import Array
from polar_env.data.sampler import Draws
from polar_env.envs.env import SingleEnv
from polar_env.envs.forms.table import view_class
from polar_env.envs.forms.view import View
from polar_env.envs.info import Info
from polar_env.envs.vector import NativeVectorEnv
from polar_env.errors import InputError
from polar_env.model.checks import checked_action

_CHANGING = gym.ObservationWrapper, gym.ActionWrapper, VectorObservationWrapper, VectorActionWrapper


def _full_env(env: Any) -> Any:
    return getattr(getattr(env, "unwrapped", None), "full_env", None)


class _Form:
    """What the single and the vector wrappers share: the spaces, the open view, and the check on what lies beneath.

    A form is its own `unwrapped`, since some libraries read the spaces there. It therefore passes on the full env's
    attributes, for reading and for assigning.
    """

    form: ClassVar[str]
    env: Any

    def _set_up(self, flat: bool) -> tuple[Space[Any], Box]:
        """The spaces of one env."""
        self._native: Any = _full_env(self.env)
        self._view_class = view_class(self.form, self._native.scenario)
        self._layout = None if flat else self._view_class.layout
        self._view: View | None = None
        layer = self.env
        while layer is not self._native:
            if isinstance(layer, (*_CHANGING, _Form)):
                raise self._misplaced(type(layer).__name__, "observations or actions")
            layer = layer.env
        users = self._native.scenario.num_users
        return self._layout.structured_spaces(users) if self._layout else self._view_class.spaces(self._native.scenario)

    @property
    def unwrapped(self) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        if "_native" not in vars(self):  # Copying and unpickling ask before there is one.
            raise AttributeError(name)
        return getattr(self._native, name)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = type(vars(self).get("_native"))
        if name[0] != "_" and hasattr(kind, name) and not callable(getattr(kind, name)):
            setattr(self._native, name, value)
        else:
            super().__setattr__(name, value)

    def _misplaced(self, wrapper: str, what: str) -> InputError:
        return InputError(
            f"{type(self).__name__} needs the env's own {what}, which {wrapper} changes; put that wrapper outside it"
        )

    def _require_unchanged(self, what: str, ours: Any, native: Array) -> None:
        if ours is not native and (not isinstance(ours, np.ndarray) or ours.tobytes() != native.tobytes()):
            raise self._misplaced("a wrapper beneath it", what)

    def _open_view(self) -> View:
        """The view that the next action answers. It follows a scenario that was set since the last observation."""
        if self._view is None:
            raise ResetNeeded("there is no episode yet; call reset() first")
        return self._view if self._view.scenario is self._native.scenario else self._look_afresh()

    def _look_afresh(self) -> View:
        channels = self._native.channels.reshape(-1, *self._native.scenario.channel_shape)
        return self._view_of_draws(np.atleast_2d(self._native.observation), channels)

    def _view_of_draws(self, observations: Array, channels: Array) -> View:
        self._view = self._view_class(self._native.scenario, observations)
        self._rzf_earns = self._view.rzf_earns(channels)
        return self._view

    def _shown(self, features: Array) -> Any:
        features = features.copy()
        return self._layout.structured(features, self._native.scenario.num_users) if self._layout else features


class FormWrapper(_Form, gym.Wrapper[Any, Array, Array, Array], gym.utils.RecordConstructorArgs):
    """A single env in a form. On a one-step scenario, `info` gains `rzf_reward`."""

    def __init__(self, env: gym.Env[Array, Array], flat: bool = True) -> None:
        gym.Wrapper.__init__(self, env)
        if not isinstance(_full_env(env), SingleEnv):
            raise InputError(f"{type(self).__name__} wraps a single env of polar-swipt, got {type(env).__name__}")
        self.observation_space, self.action_space = self._set_up(flat)
        self._action_shape = self.action_space.shape
        self._block: Draws | None = None
        self._row = 0

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """Wrappers keep the spec that they first saw, but that of `unwrapped` follows an assigned scenario."""
        self._cached_spec = None
        spec = super().spec
        return spec and dataclasses.replace(spec, kwargs=self._native.spec.kwargs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        view = self._look(observation)
        return self._answer(view, view.rzf_reward, info)

    def step(self, action: Array) -> tuple[Any, Any, bool, bool, Info]:
        view = self._open_view()
        full = view.expand_one(self._row, checked_action(action, self._action_shape).ravel())
        observation, reward, terminated, truncated, info = self.env.step(full)
        self._require_unchanged("actions", full, self._native.action)
        features, info = self._answer(view if terminated else self._look(observation), self._rzf_earns, info)
        return features, reward, terminated, truncated, info

    def _look(self, observation: Array) -> View:
        """One-step draws are made in blocks, and viewing a block costs little more than viewing one of them."""
        self._require_unchanged("observations", observation, self._native.observation)
        scenario = self._native.scenario
        if scenario.sequential or scenario is not self._native.base_scenario:
            return self._look_afresh()
        block, self._row = self._native.read_ahead
        if block is not self._block or self._view is None or self._view.scenario is not scenario:
            self._block = block
            return self._view_of_draws(block.observations, block.channels)
        return self._view

    def _look_afresh(self) -> View:
        self._block, self._row = None, 0
        return super()._look_afresh()

    def _answer(self, view: View, rzf_reward: Array | None, info: Info) -> tuple[Any, Info]:
        if rzf_reward is not None:
            info["rzf_reward"] = float(rzf_reward[self._row])
        return self._shown(view.features[self._row]), info


class VectorFormWrapper(_Form, VectorWrapper):
    """A native vector env in a form, in any autoreset mode. On a one-step scenario, `info` gains `rzf_reward`."""

    def __init__(self, env: VectorEnv[Array, Array, Array], flat: bool = True) -> None:
        name = type(self).__name__
        if not isinstance(_full_env(env), NativeVectorEnv):
            single = name.removesuffix("Vector")
            raise InputError(f"{name} wraps the native vector env; for other kinds, wrap each env in {single}")
        VectorWrapper.__init__(self, env)
        self.single_observation_space, self.single_action_space = self._set_up(flat)
        self.observation_space = batch_space(self.single_observation_space, env.num_envs)
        self.action_space = batch_space(self.single_action_space, env.num_envs)
        self._action_shape = (env.num_envs, *self.single_action_space.shape)

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[Any, Info]:
        observations, info = self.env.reset(seed=seed, options=options)
        view = self._view_of(observations)
        return self._shown(view.features), info | self._baseline(view.rzf_reward, info)

    def step(self, actions: Array) -> tuple[Any, Array, Array, Array, Info]:
        view = self._open_view()
        full = view.expand(checked_action(actions, self._action_shape).reshape(self.num_envs, -1))
        observations, rewards, terminated, truncated, info = self.env.step(full)
        self._require_unchanged("actions", full, self._native.action)
        earned = self._rzf_earns
        following = view if terminated.all() and "final_obs" not in info else self._view_of(observations)
        if "final_obs" in info:
            ended = view if terminated.any() else self._view_class(self._native.ended_scenario, info["final_obs"])
            baseline = self._baseline(earned, info)
            info |= baseline | {"final_obs": self._shown(ended.features), "final_info": info["final_info"] | baseline}
        elif earned is not None:  # A row that did not end has only just begun.
            info |= self._baseline(np.where(terminated, earned, np.asarray(following.rzf_reward)), info)
        return self._shown(following.features), rewards, terminated, truncated, info

    def _view_of(self, observations: Array) -> View:
        self._require_unchanged("observations", observations, self._native.observation)
        return self._look_afresh()

    def _baseline(self, rzf_reward: Array | None, info: Info) -> Info:
        if rzf_reward is None:
            return {}
        return {"rzf_reward": rzf_reward.copy(), "_rzf_reward": info["_sum_rate"].copy()}


class Compact(FormWrapper):
    """A single env in the compact form: `CompactView`, or on a sequential scenario each user's prices.

    The search of `agents` turns prices into a design, so that env's rewards can change when the search does.

    Example:
        >>> Compact(gym.make("PolarSWIPT-v0", scenario="indoor")).action_space.shape
        (8,)
    """

    form = "compact"

    def __init__(self, env: gym.Env[Array, Array]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)


class CompactVector(VectorFormWrapper):
    """`Compact` for a native vector env.

    Example:
        >>> CompactVector(gym.make_vec("PolarSWIPT-v0", 3, scenario="indoor")).reset(seed=0)[0].shape
        (3, 26)
    """

    form = "compact"

    def __init__(self, env: VectorEnv[Array, Array, Array]) -> None:
        super().__init__(env)


class PerUser(FormWrapper):
    """A single env in the per-user form, which `PerUserView` describes.

    Args:
        flat: False makes the observation a `Dict` of "users" [K, 25] and "pairs" [K, K, 3], and the action [K, 4].

    Example:
        >>> observation, _ = PerUser(gym.make("PolarSWIPT-v0", scenario="indoor"), flat=False).reset(seed=0)
        >>> observation["users"].shape, observation["pairs"].shape
        ((4, 25), (4, 4, 3))
    """

    form = "per-user"

    def __init__(self, env: gym.Env[Array, Array], flat: bool = True) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, flat=flat)
        super().__init__(env, flat)


class PerUserVector(VectorFormWrapper):
    """`PerUser` for a native vector env.

    Example:
        >>> PerUserVector(gym.make_vec("PolarSWIPT-v0", 3, scenario="indoor"), flat=False).action_space.shape
        (3, 4, 4)
    """

    form = "per-user"
