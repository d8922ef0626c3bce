"""The native batched env behind `gym.make_vec`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from polar_env.arrays import Array
from polar_env.data.sampler import draws_within
from polar_env.envs.env import PolarSWIPTEnv
from polar_env.envs.episodes import ChannelsLike, Episodes
from polar_env.errors import InputError
from polar_env.model.encoding import action_space, observation_space
from polar_env.model.scenario import Scenario, ScenarioLike

MAX_BATCH_BYTES = 2**28


class PolarSWIPTVectorEnv(VectorEnv[Array, Array, Array]):
    """`num_envs` episodes a step, with the arguments of `PolarSWIPTEnv`.

    Every step ends all episodes and returns the next observations (`AutoresetMode.SAME_STEP`). The ended
    episodes are in `info["final_obs"]` and `info["final_info"]`. One seed drives the whole batch, which meets
    the draws that a single env meets one after another.
    """

    metadata = PolarSWIPTEnv.metadata | {"autoreset_mode": AutoresetMode.SAME_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        scenario: ScenarioLike = "paper",
        channels: ChannelsLike | None = None,
        render_mode: str | None = None,
        **overrides: Any,
    ) -> None:
        self.scenario = Scenario.load(scenario, **overrides)
        most = draws_within(self.scenario, MAX_BATCH_BYTES, 2**24)
        if not isinstance(num_envs, int | np.integer) or not 1 <= num_envs <= most:
            raise InputError(f"num_envs must be from 1 to {most} for this scenario's size, got {num_envs!r}")
        self.num_envs, self.render_mode = num_envs, render_mode
        self.single_observation_space = observation_space(self.scenario)
        self.single_action_space = action_space(self.scenario)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._episodes = Episodes(self.scenario, num_envs, channels, render_mode)
        self._scenes: list[Any] = []

    @property
    def channels(self) -> Array:
        """The true G of the open episodes, [num_envs, K, N, 2, 2]."""
        return self._episodes.current("channels").copy()

    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """Draw channels, or take `options["channels"]`. A list of seeds is mixed into one."""
        if isinstance(seed, list | tuple):
            seed = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
        super().reset(seed=seed)
        observations = self._episodes.begin(self.np_random, options)
        self._show()
        return observations, {}

    def step(self, actions: Array) -> tuple[Array, Array, Array, Array, dict[str, Any]]:
        outcome = self._episodes.finish(actions)._asdict()
        self._show()
        rewards, ended = outcome.pop("reward"), np.ones(self.num_envs, bool)
        outcome |= {f"_{name}": ended.copy() for name in outcome}
        info = outcome | {
            "final_obs": self._episodes.current("observations"),
            "_final_obs": ended.copy(),
            "final_info": outcome,
            "_final_info": ended.copy(),
        }
        return self._episodes.begin(self.np_random), rewards, ended, ~ended, info

    def _show(self) -> None:
        if self.render_mode is not None:
            self._scenes = self._episodes.scenes()
        if self.render_mode == "human":
            self.render()

    def render(self) -> tuple[Array, ...] | None:
        """The episodes that the last step ended, or those that `reset` opened."""
        frames = self._episodes.render(self._scenes or self._episodes.scenes())
        return tuple(frames) if frames else None

    def close_extras(self, **keywords: Any) -> None:
        self._episodes.close()
