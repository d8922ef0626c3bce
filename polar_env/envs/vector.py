"""The native batched envs behind `gym.make_vec`: their shared code, and the twin of `PolarSWIPT-v0`."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from polar_env import budgets
from polar_env.allocator import ARRAYS_A_STEP, keep_freed_blocks
from polar_env.arrays import Actions, Array, Channels, Mask, Observations, PerDraw, any_of
from polar_env.data.sampler import draws_within
from polar_env.envs.arguments import ChannelsLike, EnvScenario, checked_autoreset_mode, checked_mask
from polar_env.envs.base import EnvBase
from polar_env.envs.env import PolarSWIPTEnv
from polar_env.envs.episodes import Episodes, OneStepEpisodes, Share
from polar_env.envs.info import Info
from polar_env.envs.spaces import action_space, observation_space
from polar_env.envs.streams import Stream
from polar_env.envs.sub_batches import SubBatch, SubBatches
from polar_env.errors import InputError
from polar_env.model.checks import checked_action

Seeds = int | Sequence[int | None] | None


class NativeVectorEnv(EnvBase, VectorEnv[Observations, Actions, Array]):
    """An env that plays `num_envs` episodes at once, of the kind `episodes_class`. They share one scenario."""

    def __init__(
        self,
        num_envs: int = 1,
        scenario: EnvScenario = "paper",
        channels: ChannelsLike | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str | None = None,
        max_episode_steps: int | None = None,
        **overrides: Any,
    ) -> None:
        self._set_up(scenario, channels, render_mode, overrides)
        if max_episode_steps not in (None, self.scenario.slots):  # `gym.make_vec` passes on that of a spec.
            raise InputError(f"max_episode_steps must be the scenario's {self.scenario.slots} slots; set slots instead")
        most = draws_within(self.scenario, budgets.VECTOR_ENV, 2**24)
        if not isinstance(num_envs, int | np.integer) or not 1 <= num_envs <= most:
            raise InputError(f"num_envs must be from 1 to {most} for this scenario's size, got {num_envs!r}")
        mode = checked_autoreset_mode(autoreset_mode or self.metadata["autoreset_mode"])
        self.metadata = self.metadata | {"autoreset_mode": mode}
        self.single_observation_space: Box = observation_space(self.scenario)
        self.single_action_space = action_space(self.scenario)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.ended_scenario = self.scenario
        """The scenario of the episodes that the last step scored."""
        keep_freed_blocks(ARRAYS_A_STEP * num_envs * self.single_observation_space.low.nbytes)
        self._all_rows = np.arange(num_envs)
        self._action_shape = (len(self._all_rows), *self.single_action_space.shape)
        self._row_streams: list[Stream] = []
        self._open: SubBatches | None = None

    @property
    def num_envs(self) -> int:  # type: ignore[override]
        return len(self._all_rows)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        return self.metadata["autoreset_mode"]

    @property
    def channels(self) -> Channels:
        """The true G behind the last observations, [num_envs, K, N, 2, 2]."""
        return self._begun().channels.copy()

    @property
    def observation(self) -> Observations | None:
        """The last observations, as they were before any wrapper; None before the first reset."""
        return None if self._open is None else self._open.observations

    @property
    def np_random(self) -> Any:
        """The batch's generator or, after a list of seeds, a tuple with each env's."""
        return tuple(stream.shared_rng() for stream in self._row_streams) or super().np_random

    @np_random.setter
    def np_random(self, rng: np.random.Generator) -> None:
        EnvBase.np_random.fset(self, rng)  # type: ignore[attr-defined]
        self._row_streams = []

    def reset(self, *, seed: Seeds = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        """Begin all episodes, or those of `options["reset_mask"]`. The other options are the single env's.

        One seed drives the whole batch. A list gives each env its own seed, as a single env would take it.
        """
        options = dict(options or {})
        mask = checked_mask(options.pop("reset_mask", np.ones(self.num_envs, bool)), self.num_envs)
        if not mask.all():
            self._begun()
            if (
                self.scenario_source
                or self._scenario != self._base_scenario
                or options.keys() - self.episodes_class.GIVEN
            ):
                raise InputError(
                    "the envs of a vector env share one scenario, so they cannot reset apart while it varies"
                )
        self._seed_rows(seed, mask)
        fresh = self._begin(mask, options)
        batches = self._show(self._begun())
        info = fresh.first_info()
        for key, values in info.items():
            info[key] = np.zeros((self.num_envs, *values.shape[1:]), values.dtype)
            info[key][mask] = values
        return batches.observations.copy(), _masked(info, mask)

    def step(self, actions: Actions) -> tuple[Observations, PerDraw, Mask, Mask, Info]:
        """Score the actions. Refused actions leave the episodes as they were."""
        batches, mode, fresh = self._begun(), self.autoreset_mode, None
        self.action = actions = checked_action(actions, self._action_shape)
        if batches.any_over:
            if mode is AutoresetMode.DISABLED:
                raise ResetNeeded('some episodes are over; call reset(options={"reset_mask": terminated | truncated})')
            fresh, batches = self._begin(batches.over), self._begun()
        rewards, outcomes = batches.step(self._scenario, actions, self._render_mode is not None, idle=fresh)
        self._show(batches)
        ended, never = batches.over, np.zeros(len(actions), bool)
        info = _masked(outcomes, ~never)
        if mode is AutoresetMode.SAME_STEP and batches.any_over:
            final_info = _masked(outcomes, ended) if any_of(~ended) else info.copy()
            info |= _masked({"final_obs": batches.observations, "final_info": final_info}, ended)
            self._begin(ended)
        terminated, truncated = (never, ended) if self.episodes_class.TRUNCATES else (ended, never)
        return self._begun().observations.copy(), rewards, terminated, truncated, info

    def render(self) -> tuple[Array, ...] | None:
        """The episodes as the last step scored them, or as `reset` began them."""
        if self._render_mode is None:
            return None
        self._begun()
        scenes = self._shown.scenes(1 if self._render_mode == "human" else self.num_envs)
        frames = self._frames(self.ended_scenario, scenes)
        return tuple(frames) if frames else None

    def close_extras(self, **keywords: Any) -> None:
        self._close_window()

    def _open_episodes(self) -> list[Episodes]:
        return self._open.episodes if self._open else []

    def _begun(self) -> SubBatches:
        if self._open is None:
            raise ResetNeeded("there is no episode yet; call reset() first, for all the envs")
        return self._open

    def _seed_rows(self, seed: Seeds, mask: Mask) -> None:
        if seed is None:
            return
        if isinstance(seed, Sequence | np.ndarray):
            seeds = list(seed)
        elif mask.all():
            self._seed(seed)
            self._row_streams = []
            return
        else:
            seeds = [seed + row for row in range(self.num_envs)]
        if len(seeds) != self.num_envs:
            raise InputError(f"a list of seeds needs one for each of the {self.num_envs} envs, got {len(seeds)}")
        fresh = {row: self._new_stream(each)[0] for row, each in enumerate(seeds) if mask[row] and each is not None}
        if fresh:
            streams = self._row_streams or [self._main_stream()] * self.num_envs
            self._row_streams = [fresh.get(row, stream) for row, stream in enumerate(streams)]

    def _begin(self, mask: Mask, options: dict[str, Any] | None = None) -> Episodes:
        rows = self._all_rows[mask]
        shares = [Share(self._row_streams[row], 1) for row in rows] if self._row_streams else None
        shares = shares or [Share(self._main_stream(), len(rows))]
        scenario, given = self._next_episode(shares[0].stream, options, (self.num_envs,))
        episodes = self.episodes_class(scenario, shares, {name: given[name][rows] for name in given}, single=False)
        self._scenario = scenario
        self._open = (self._open or SubBatches(self.num_envs, [])).joined_by(SubBatch(rows, episodes))
        return episodes

    def _show(self, batches: SubBatches) -> SubBatches:
        self._shown, self.ended_scenario = batches, self._scenario
        if self._render_mode == "human":
            self.render()
        return batches


def _masked(info: Info, mask: Mask) -> Info:
    """`info` with Gymnasium's `_key` beside each key, which tells the envs that it holds a value for."""
    return info | dict(zip(_mask_keys(*info), mask[None].repeat(len(info), 0), strict=True))


@cache
def _mask_keys(*keys: str) -> list[str]:
    return [f"_{key}" for key in keys]


class PolarSWIPTVectorEnv(NativeVectorEnv):
    """`num_envs` one-step episodes a step, with the arguments of `PolarSWIPTEnv`.

    By default every step ends all episodes and returns the next observations (`AutoresetMode.SAME_STEP`). The ended
    episodes are then in `info["final_obs"]` and `info["final_info"]`. With one seed, the batch meets the draws that a
    single env meets one after another.

    Args:
        autoreset_mode: "SameStep", "NextStep" or "Disabled", or the `AutoresetMode` itself.

    Examples:
        >>> envs = PolarSWIPTVectorEnv(8, "indoor")
        >>> observations, _ = envs.reset(seed=0)
        >>> _, rewards, terminated, _, _ = envs.step(envs.action_space.sample())
        >>> observations.shape, rewards.shape, bool(terminated.all())
        ((8, 516), (8,), True)
    """

    episodes_class = OneStepEpisodes
    metadata = PolarSWIPTEnv.metadata | {"autoreset_mode": AutoresetMode.SAME_STEP}
