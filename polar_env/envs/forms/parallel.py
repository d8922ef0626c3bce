"""The per-user form as a PettingZoo parallel env, in which each user is an agent. It needs the `pettingzoo` extra."""

from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Box, Dict

from polar_env.arrays import Array
from polar_env.envs.env import PolarSWIPTEnv
from polar_env.envs.forms.per_user import PerUserView
from polar_env.envs.forms.view import feature_box
from polar_env.envs.forms.wrappers import PerUser
from polar_env.envs.info import Info
from polar_env.envs.sequential import PolarSWIPTSequentialEnv
from polar_env.errors import InputError, choose, extra
from polar_env.model.checks import checked
from polar_env.model.scenario import Scenario, ScenarioLike

if TYPE_CHECKING:
    from pettingzoo import ParallelEnv
else:
    ParallelEnv = extra("pettingzoo", "pettingzoo").ParallelEnv


class PolarParallelEnv(ParallelEnv):
    """Agents `user_0` to `user_{K-1}`, each choosing its own four numbers of the per-user form.

    An agent observes its own features and those of its pairs with every user. `state()` is the form's whole flat
    observation, for a central critic. An agent's `info` has its own entry of each per-user key, and the team's keys.

    Args:
        scenario: one-step or sequential.
        reward: "team" gives every agent the env's reward; "own" gives each its own term of that reward.
        flat: False makes an agent's observation a `Dict` of "user" [25] and "pairs" [K, 3].
        channels: a channel file to draw from.
        overrides: any scenario field.

    Example:
        >>> env = PolarParallelEnv("indoor")
        >>> observations, _ = env.reset(seed=0)
        >>> _, rewards, ended, _, _ = env.step({agent: np.zeros(4) for agent in env.agents})
        >>> observations["user_0"].shape, len(set(rewards.values())), ended["user_3"]
        ((37,), 1, True)
    """

    metadata = PolarSWIPTEnv.metadata | {"name": "polar_swipt_v0", "is_parallelizable": True}

    def __init__(
        self,
        scenario: ScenarioLike = "paper",
        reward: str = "team",
        flat: bool = True,
        channels: Any = None,
        render_mode: str | None = None,
        **overrides: Any,
    ) -> None:
        self._shares_reward, self._flat = choose("reward", reward, {"team": True, "own": False}), flat
        env_class = PolarSWIPTSequentialEnv if Scenario.load(scenario, **overrides).sequential else PolarSWIPTEnv
        self.env = PerUser(env_class(scenario, channels, render_mode, **overrides))
        self.render_mode, self.state_space = render_mode, self.env.observation_space
        users, layout = self.env.scenario.num_users, PerUserView.layout
        self.possible_agents = [f"user_{user}" for user in range(users)]
        self.agents: list[str] = []
        self.action_spaces = {agent: Box(-1, 1, (layout.user_actions,)) for agent in self.possible_agents}
        self.observation_spaces = {
            agent: feature_box(layout.size(users) // users)
            if flat
            else Dict(user=feature_box(layout.user_features), pairs=feature_box(users, layout.pair_features))
            for agent in self.possible_agents
        }
        self._state: Array | None = None

    @property
    def np_random(self) -> np.random.Generator:
        """The env's generator. Assigning one draws the future afresh."""
        return self.env.np_random

    @np_random.setter
    def np_random(self, rng: np.random.Generator) -> None:
        self.env.np_random = rng

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Box:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Info, Info]:
        """Begin an episode. The options are the env's; PettingZoo's own test passes one named "options"."""
        options = {name: value for name, value in (options or {}).items() if name != "options"}
        self._state, info = self.env.reset(seed=seed, options=options)
        self.agents = self.possible_agents.copy()
        return self._observations(), self._infos(info)

    def step(self, actions: dict[str, Array]) -> tuple[Info, Info, Info, Info, Info]:
        """Play every agent's action at once. They all end together."""
        agents = self.agents
        if not agents:
            raise ResetNeeded("there is no open episode; call reset() first")
        if odd := set(actions) ^ set(agents):
            raise InputError(
                f"a step needs one action for each of {agents[0]} to {agents[-1]}; check {min(map(str, odd))}"
            )
        joint = [checked(f"the action of {agent}", actions[agent], self.action_space(agent).shape) for agent in agents]
        self._state, reward, terminated, truncated, info = self.env.step(np.concatenate(joint))
        own_rewards = dict(zip(agents, info["user_rewards"].tolist(), strict=True))
        rewards = dict.fromkeys(agents, reward) if self._shares_reward else own_rewards
        self.agents = [] if terminated or truncated else agents
        ends = dict.fromkeys(agents, terminated), dict.fromkeys(agents, truncated)
        return self._observations(), rewards, *ends, self._infos(info)

    def state(self) -> Array:
        """The per-user form's flat observation."""
        if self._state is None:
            raise ResetNeeded("there is no episode yet; call reset() first")
        return self._state.copy()

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()

    def _observations(self) -> Info:
        blocks = PerUserView.layout.structured(self.state(), len(self.possible_agents))
        return {
            agent: np.append(own, pairs) if self._flat else {"user": own, "pairs": pairs}
            for agent, own, pairs in zip(self.possible_agents, blocks["users"], blocks["pairs"], strict=True)
        }

    def _infos(self, info: Info) -> Info:
        return {
            agent: {key: value[user] if np.ndim(value) else value for key, value in info.items()}
            for user, agent in enumerate(self.possible_agents)
        }
