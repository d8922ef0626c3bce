"""What the built-in agents share: their options, and `act` on one observation or a batch."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from polar_env import Design, Scenario, action_from_design, channels_from_observation
from polar_env.arrays import Array, rows_within
from polar_env.model.encoding import action_size, checked, observation_size
from polar_env.settings import Seed, Settings

WORKING_BYTES = 2**23


class Options(Settings):
    """Every agent takes these, and uses those that apply to it."""

    seed: Seed = 0
    """Seeds whatever the agent draws at random."""
    device: str = "cpu"
    """The torch device of a neural agent."""


class BatchedAgent(ABC):
    """Checks observations, and cuts a batch into pieces of bounded memory."""

    batched = True
    options_class: ClassVar[type[Options]] = Options

    def __init__(self, scenario: Scenario, options: Options) -> None:
        self.scenario = scenario

    def act(self, observation: Array) -> Array:
        """The float32 action for one observation, or the actions for a batch."""
        size = observation_size(self.scenario)
        shape = (len(observation), size) if np.ndim(observation) == 2 else (size,)
        batch = checked("the observation", observation, shape).reshape(-1, size)
        actions = np.empty((len(batch), action_size(self.scenario)), np.float32)
        piece = rows_within(WORKING_BYTES, self.bytes_per_draw(), 1024)
        for start in range(0, len(batch), piece):
            actions[start : start + piece] = self.act_on_batch(batch[start : start + piece])
        return actions if len(shape) == 2 else actions[0]

    def bytes_per_draw(self) -> int:
        """The size of the largest array that one draw needs."""
        return 64 * self.scenario.num_users * max(self.scenario.num_antennas, self.scenario.num_users)

    @abstractmethod
    def act_on_batch(self, observations: Array) -> Array:
        """Actions [n, size] for checked observations [n, size]."""


class Solver(BatchedAgent):
    """An agent that works on the channels themselves, in double precision."""

    def act_on_batch(self, observations: Array) -> Array:
        channels = channels_from_observation(self.scenario, observations.astype(np.float64))
        return action_from_design(self.solve(channels), self.scenario)

    @abstractmethod
    def solve(self, channels: Array) -> Design:
        """Designs for complex128 channels [n, K, N, 2, 2]."""
