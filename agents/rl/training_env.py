"""The episodes that `train` learns from: a `VecEnv` with scaled rewards, in which several envs can share a draw."""

from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from agents.rl.whole_batch import WholeBatchVecEnv
from polar_env import Scenario, score
from polar_env.arrays import Array
from polar_env.data.sampler import ChannelSampler
from polar_env.data.traces import Slot, Traces, episode_seeds
from polar_env.envs.forms.table import view_class
from polar_env.envs.forms.view import View
from polar_env.envs.varying import Ranges, drawn_scenario, with_fields
from polar_env.model.dynamics import initial_storage, observe, play_slot


class Moment(NamedTuple):
    """What the envs show between two steps."""

    observations: Array
    rewards: Array | None = None
    """Of the step before; None at the start of the episodes."""


Play = Generator[Moment, Array, None]
"""A batch of episodes. It is sent each step's actions, and yields what follows."""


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
        observations, rewards = self._play.send(self.actions)
        self._slots_left -= 1
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        if ended := not self._slots_left:
            if self.scenario.sequential:  # The episode is cut short, so the learner adds the value of what follows.
                infos = [{"terminal_observation": last, "TimeLimit.truncated": True} for last in observations]
            observations = self._begin()
        return observations, np.asarray(rewards, np.float32), np.full(self.num_envs, ended), infos

    def _begin(self) -> Array:
        scenario = drawn_scenario(self.scenario, self.ranges, self._rng) if self.ranges else self.scenario
        self._play = self._slots(scenario) if scenario.sequential else self._one_step(scenario)
        self._slots_left = scenario.slots
        return next(self._play).observations

    def _one_step(self, scenario: Scenario) -> Play:
        # The fields that vary do not enter the channels, so one sampler serves them all.
        draws = self._sampler.draw(self.draws)
        view = self._view_class(scenario, draws.observations).take(self._draw_of_env)
        observations = self._observed(view)
        actions = yield Moment(observations)
        rewards = score(scenario, draws.channels[self._draw_of_env], view.expand(actions)).reward
        yield Moment(observations, self._scaled(rewards, view))

    def _slots(self, scenario: Scenario) -> Play:
        traces = Traces(scenario, episode_seeds(self._rng, self.draws), self.pool)
        storage, rewards = initial_storage(scenario, (self.num_envs,)), None
        while True:
            slot = Slot._make(field[self._draw_of_env] for field in traces.next_slot())
            storage = storage.after_arrivals(slot.arrivals)
            view = self._view_class(scenario, observe(scenario, slot.observations, storage))
            actions = yield Moment(self._observed(view), rewards)
            outcome = play_slot(scenario, storage, slot.channels, view.expand(actions))
            storage, rewards = outcome.storage, self._scaled(outcome.reward, view)

    def _observed(self, view: View) -> Array:
        return with_fields(view.features, view.scenario, self.ranges) if self.ranges else view.features

    def _scaled(self, rewards: Array, view: View) -> Array:
        self.means.append(float(rewards.mean()))
        baselines = 0 if view.rzf_reward is None else view.rzf_reward.astype(np.float32)
        return (rewards.astype(np.float32) - baselines) * self.scale
