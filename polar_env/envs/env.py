"""The Gymnasium env `PolarSWIPT-v0`."""

from typing import Any

import gymnasium as gym

from polar_env.arrays import Array
from polar_env.envs.episodes import RENDER_FPS, RENDER_MODES, ChannelsLike, Episodes
from polar_env.model.encoding import action_space, observation_space
from polar_env.model.scenario import Scenario, ScenarioLike


class PolarSWIPTEnv(gym.Env[Array, Array]):
    """One step an episode: observe K users' polarized channels, choose a full design, get its reward.

    | observation block | size | meaning                                                     |
    |-------------------|------|-------------------------------------------------------------|
    | directions        | 8KN  | G[k, n, i, j] over user k's RMS amplitude; Re, Im alternate |
    | levels            | K    | (mean power gain in dB + 80) / 20                           |

    | action block | shape       | meaning, from a in [-1, 1]               |
    |--------------|-------------|------------------------------------------|
    | Re b, Im b   | [K, N] each | scaled together to the full power budget |
    | θ, φ         | [N + K, 2]  | π(a + 1)                                 |
    | ζ            | [K]         | (a + 1) / 2                              |

    The reward is Σ R_k - ρ Σ relu(R_th - R_k) - η Σ relu(1 - P_k / P_th). The step's `info` has `sum_rate`,
    `rates`, `harvested_w`, `rate_shortfall`, `harvest_shortfall` and `feasible`.

    Args:
        scenario: a preset's name, a `Scenario` or a TOML file.
        channels: a channel file to draw from, in place of the scenario's model.
        render_mode: "rgb_array" or "human".
        overrides: any scenario field.
    """

    metadata = {"render_modes": list(RENDER_MODES), "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(
        self,
        scenario: ScenarioLike = "paper",
        channels: ChannelsLike | None = None,
        render_mode: str | None = None,
        **overrides: Any,
    ) -> None:
        self.scenario = Scenario.load(scenario, **overrides)
        self.render_mode = render_mode
        self.observation_space = observation_space(self.scenario)
        self.action_space = action_space(self.scenario)
        self._episodes = Episodes(self.scenario, None, channels, render_mode)

    @property
    def channels(self) -> Array:
        """The true G of the current episode, [K, N, 2, 2]."""
        return self._episodes.current("channels").copy()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        """Draw channels, or take `options["channels"]`."""
        super().reset(seed=seed)
        observation = self._episodes.begin(self.np_random, options)
        if self.render_mode == "human":
            self.render()
        return observation, {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        outcome = self._episodes.finish(action)
        if self.render_mode == "human":
            self.render()
        info = {
            "sum_rate": float(outcome.sum_rate),
            "rates": outcome.rates,
            "harvested_w": outcome.harvested_w,
            "rate_shortfall": float(outcome.rate_shortfall),
            "harvest_shortfall": float(outcome.harvest_shortfall),
            "feasible": bool(outcome.feasible),
        }
        return self._episodes.current("observations").copy(), float(outcome.reward), True, False, info

    def render(self) -> Array | None:
        frames = self._episodes.render(self._episodes.scenes())
        return frames[0] if frames else None

    def close(self) -> None:
        self._episodes.close()
