"""The single envs' shared code, and the Gymnasium env `PolarSWIPT-v0`."""

from typing import Any

import gymnasium as gym
from gymnasium.error import ResetNeeded

from polar_env.allocator import ARRAYS_A_STEP, keep_freed_blocks
from polar_env.arrays import Array, Channels, Observations
from polar_env.data.sampler import Draws
from polar_env.envs.arguments import ChannelsLike, EnvScenario
from polar_env.envs.base import RENDER_MODES, EnvBase
from polar_env.envs.episodes import Episodes, OneStepEpisodes, Share
from polar_env.envs.info import Info
from polar_env.envs.spaces import action_space, observation_space
from polar_env.model.checks import checked_action


class SingleEnv(EnvBase, gym.Env[Array, Array]):
    """An env that plays one episode at a time, of the kind `episodes_class`."""

    def __init__(
        self,
        scenario: EnvScenario = "paper",
        channels: ChannelsLike | None = None,
        render_mode: str | None = None,
        **overrides: Any,
    ) -> None:
        self._set_up(scenario, channels, render_mode, overrides)
        self.observation_space = observation_space(self.scenario)
        self.action_space = action_space(self.scenario)
        self._action_shape = self.action_space.shape
        keep_freed_blocks(ARRAYS_A_STEP * self.observation_space.low.nbytes)
        self._episode: Episodes | None = None

    @property
    def channels(self) -> Channels:
        """The true G behind the last observation, [K, N, 2, 2]."""
        return self._begun().channels.copy()

    @property
    def observation(self) -> Observations | None:
        """The last observation, as it was before any wrapper; None before the first reset."""
        return None if self._episode is None else self._episode.observations

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Observations, Info]:
        """Begin an episode. `options` may give its channels, and any scenario field that keeps the spaces."""
        stream = self._main_stream() if seed is None else self._seed(seed)
        scenario, given = self._next_episode(stream, options, ())
        self._episode = episode = self.episodes_class(scenario, [Share(stream, 1)], given, single=True)
        self._scenario = scenario
        if self._render_mode == "human":
            self.render()
        return episode.observations.copy(), episode.first_info()

    def step(self, action: Array) -> tuple[Observations, float, bool, bool, Info]:
        """Score the action. A refused action leaves the episode as it was."""
        episode = self._begun()
        if episode.over:
            length = "its last slot" if episode.TRUNCATES else "one step"
            raise ResetNeeded(f"the episode is over after {length}; call reset() before the next step()")
        self.action = action = checked_action(action, self._action_shape)
        reward, info = episode.step(self._scenario, action, self._render_mode is not None)
        if self._render_mode == "human":
            self.render()
        truncated = episode.over and episode.TRUNCATES
        return episode.observations.copy(), float(reward), episode.over and not truncated, truncated, info

    def render(self) -> Any:
        """The last step as uint8 [height, width, 3], or in a window."""
        frames = self._render_mode and self._frames(self._scenario, [self._begun().scene(())])
        return frames[0] if frames else None

    def close(self) -> None:
        self._close_window()

    def _open_episodes(self) -> list[Episodes]:
        return [self._episode] if self._episode else []

    def _begun(self) -> Episodes:
        if self._episode is None:
            raise ResetNeeded("there is no episode yet; call reset() first")
        return self._episode


class PolarSWIPTEnv(SingleEnv):
    """One step an episode: observe K users' polarized channels, choose a full design, get its reward.

    =================  ====  ===========================================================
    observation block  size  meaning
    =================  ====  ===========================================================
    directions         8KN   G[k, n, i, j] over user k's RMS amplitude; Re, Im alternate
    levels             K     (mean power gain in dB + 80) / 20
    =================  ====  ===========================================================

    ============  ===========  ========================================
    action block  shape        meaning, from a in [-1, 1]
    ============  ===========  ========================================
    Re b, Im b    [K, N] each  scaled together to the full power budget
    θ, φ          [N + K, 2]   π(a + 1)
    ζ             [K]          (a + 1) / 2
    ============  ===========  ========================================

    The reward is objective - ρ Σ relu(R_th - R_k) - η Σ relu(1 - P_k / P_th), and `info` has its terms. The problem
    is that of Aghaei-Karkaj et al., "Polarforming-Enabled Power-Splitting SWIPT: A GNN-Based Optimization Approach".

    Args:
        scenario: a preset's name, a `Scenario` or a TOML file.
        channels: a channel file to draw from, in place of the scenario's model.
        render_mode: "rgb_array" or "human".
        overrides: any scenario field.

    Examples:
        >>> env = gym.make("PolarSWIPT-v0", scenario="indoor")
        >>> observation, _ = env.reset(seed=0)
        >>> _, reward, terminated, _, info = env.step(env.action_space.sample())
        >>> observation.shape, terminated, info["rates"].shape
        ((516,), True, (4,))
    """

    episodes_class = OneStepEpisodes
    metadata = {"render_modes": list(RENDER_MODES), "render_fps": 2}  # noqa: RUF012

    @property
    def read_ahead(self) -> tuple[Draws, int]:
        """The block of draws that the episode came from, and its row, for a form to prepare at once.

        The block is the same object for as long as it lasts. It holds draws to come, so it is not for agents.
        """
        episode: Any = self._begun()
        return episode.read_ahead
