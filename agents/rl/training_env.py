"""The episodes that `train` learns from: a `VecEnv` with scaled rewards, in which several envs can share a draw."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from agents.rl.whole_batch import WholeBatchVecEnv
from polar_env import Scenario, score
from polar_env.arrays import Array
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import ChannelSampler
from polar_env.data.traces import Traces, episode_seeds
from polar_env.envs.forms.table import view_class
from polar_env.envs.forms.view import View
from polar_env.envs.varying import Ranges, drawn_scenario, with_fields


def learning_spaces(scenario: Scenario, form: str, ranges: Ranges) -> tuple[Box, Box]:
    """The form's spaces, with one more number in the observation for each field that varies."""
    observed, actions = view_class(form, scenario).spaces(scenario)
    ones = np.ones(len(ranges), np.float32)
    return Box(np.r_[observed.low, -ones], np.r_[observed.high, ones]), actions


class TrainingEnv(WholeBatchVecEnv):
    """`draws` × `tries` envs, whose episodes begin and end together. Each `tries` neighbours meet the same draw.

    Rewards are scaled to order one, and `rzf`'s is taken off where the form gives it. Neither moves the optimum.
    `means` has the true mean reward of each step since the last reset.
    """

    def __init__(
        self, scenario: Scenario, form: str, draws: int, tries: int, pool: Any, ranges: Ranges, discount: float
    ) -> None:
        self.scenario, self.pool, self.ranges, self.draws = scenario, pool, ranges, draws
        self.scale = 8 * (1 - discount) / (scenario.num_users + scenario.rate_penalty + scenario.harvest_penalty)
        self.means: list[float] = []
        self.render_mode = None
        self._view_class, self._draw_of_env = view_class(form, scenario), np.arange(draws).repeat(tries)
        super().__init__(draws * tries, *learning_spaces(scenario, form, ranges))

    def reset(self) -> Array:
        self._rng = np.random.default_rng(self.take_seed())
        self._sampler, self.means = ChannelSampler(self.scenario, self._rng, self.pool), []
        return self._begin()

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        view, actions = self._view, self._view.expand(self.actions)
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        if not view.scenario.sequential:
            rewards = self._scaled(score(view.scenario, self._channels, actions).reward, view)
            return self._begin(), rewards, np.full(self.num_envs, True), infos
        rewards = self._scaled(self._rollout.step(actions).reward, view)
        ended = self._rollout.traces.taken == view.scenario.slots
        observations = self._show(self._view_class(view.scenario, self._rollout.observe()))
        if ended:  # The episode is cut short, so the learner adds the value of what follows.
            infos = [{"terminal_observation": last, "TimeLimit.truncated": True} for last in observations]
            observations = self._begin()
        return observations, rewards, np.full(self.num_envs, ended), infos

    def _begin(self) -> Array:
        scenario = drawn_scenario(self.scenario, self.ranges, self._rng) if self.ranges else self.scenario
        if scenario.sequential:
            traces = Traces(scenario, episode_seeds(self._rng, self.draws), self.pool)
            self._rollout = Rollout(traces, rows=self._draw_of_env)
            return self._show(self._view_class(scenario, self._rollout.observe()))
        # The fields that vary do not enter the channels, so one sampler serves them all.
        draws = self._sampler.draw(self.draws)
        self._channels = draws.channels[self._draw_of_env]
        return self._show(self._view_class(scenario, draws.observations).take(self._draw_of_env))

    def _show(self, view: View) -> Array:
        """The observations of the view in which the next actions are taken."""
        self._view = view
        return with_fields(view.features, view.scenario, self.ranges) if self.ranges else view.features

    def _scaled(self, rewards: Array, view: View) -> Array:
        self.means.append(float(rewards.mean()))
        baselines = 0 if view.rzf_reward is None else view.rzf_reward.astype(np.float32)
        return (rewards.astype(np.float32) - baselines) * self.scale
