"""The part of Stable-Baselines3's `VecEnv` interface that every natively batched env answers alike."""

from collections.abc import Iterable, Sequence
from typing import Any

from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from polar_env.arrays import Array
from polar_env.errors import InputError


class WholeBatchVecEnv(VecEnv):
    """A `VecEnv` whose envs are one object, driven by one seed."""

    actions: Array
    """What `step_async` was last given."""
    _next_seed: int | None = None

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """Seed the whole batch at the next reset."""
        seeds = list(super().seed(seed))
        self._next_seed = seeds[0]
        return seeds

    def take_seed(self) -> int | None:
        """The seed for this reset, which serves once."""
        seed, self._next_seed = self._next_seed, None
        return seed

    def step_async(self, actions: Array) -> None:
        self.actions = actions

    def rows(self, indices: VecEnvIndices) -> list[int]:
        """The envs that `indices` means."""
        every = range(self.num_envs)
        if indices is None:
            return list(every)
        return [every[row] for row in (indices if isinstance(indices, Iterable) else [indices])]

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name)] * len(self.rows(indices))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise InputError(f"{attr_name} cannot be set on {type(self).__name__}")

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **keywords: Any) -> list[Any]:
        raise InputError(f"the envs of {type(self).__name__} are one object, so {method_name} cannot be called on one")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False] * len(self.rows(indices))

    def close(self) -> None:
        """There is nothing to release."""
