"""What the built-in agents share: their options, and `act` on one observation or a batch."""

from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from polar_env import Design, Scenario, action_from_design, budgets, channels_from_observation
from polar_env.arrays import Actions, Channels, Observations, rows_within
from polar_env.model.checks import checked
from polar_env.model.dynamics import sequential_observation_size
from polar_env.model.encoding import action_size, observation_size
from polar_env.settings import Seed, Settings


class Options(Settings):
    """Every agent takes these, and uses those that apply to it.

    Examples:
        >>> class MyOptions(Options):
        ...     depth: int = 2
        >>> MyOptions(depth="3").depth  # Options from the command line are text.
        3
    """

    seed: Seed = 0
    """Seeds whatever the agent draws at random."""
    device: str = "cpu"
    """The torch device of a neural agent."""
    threads: Annotated[int, Field(ge=1, le=1024)] | None = None
    """The draws of a batch that a searching agent works on at once; by default one for each core."""


class BatchedAgent(ABC):
    """Checks observations, and cuts a batch into pieces of bounded memory.

    Examples:
        >>> class Silent(BatchedAgent):
        ...     def act_on_batch(self, observations):
        ...         return np.zeros((len(observations), action_size(self.scenario)))
        >>> Silent(Scenario.load("paper"), Options()).act(np.zeros(516)).shape
        (172,)
    """

    batched = True
    options_class: ClassVar[type[Options]] = Options
    reads_storage = False
    """Whether it needs the batteries and queues that end a sequential observation.

    If not, `act` takes observations with or without them, and `act_on_batch` gets the channels alone.
    """

    def __init__(self, scenario: Scenario, options: Options | None = None) -> None:
        self.scenario = scenario
        self._channels_size, self._action_size = observation_size(scenario), action_size(scenario)
        self._full_size = sequential_observation_size(scenario) if scenario.sequential else self._channels_size

    def act(self, observation: Observations) -> Actions:
        """The float32 action for one observation, or the actions for a batch."""
        size = self._full_size if self.reads_storage else self._channels_size
        given = size if np.shape(observation)[-1:] == (size,) else self._full_size
        shape = (len(observation), given) if np.ndim(observation) == 2 else (given,)
        batch = checked("the observation", observation, shape).reshape(-1, given)[:, :size]
        actions, draw_bytes = np.empty((len(batch), self._action_size), np.float32), self.bytes_per_draw()
        piece = max(1, len(batch)) if draw_bytes is None else rows_within(budgets.WORKING, draw_bytes, 1024)
        for start in range(0, len(batch), piece):
            actions[start : start + piece] = self.act_on_batch(batch[start : start + piece])
        return actions if len(shape) == 2 else actions[0]

    def bytes_per_draw(self) -> int | None:
        """The size of the largest array that one draw needs.

        None keeps a batch whole, for an agent with memory, which must meet its episodes in the same rows in each slot.
        """
        return 64 * self.scenario.num_users * max(self.scenario.num_antennas, self.scenario.num_users)

    @abstractmethod
    def act_on_batch(self, observations: Observations) -> Actions:
        """Actions [n, size] for checked observations [n, size], with n at least 1."""


class Solver(BatchedAgent):
    """An agent that works on the channels themselves, in double precision.

    Examples:
        >>> class Matched(Solver):
        ...     def solve(self, channels):
        ...         n, users, antennas = channels.shape[:3]
        ...         return Design(channels.sum((3, 4)), np.zeros((n, antennas + users, 2)), np.full((n, users), 0.5))
        >>> Matched(Scenario.load("paper"), Options()).act(np.ones((3, 516))).shape
        (3, 172)
    """

    def act_on_batch(self, observations: Observations) -> Actions:
        channels = channels_from_observation(self.scenario, observations.astype(np.float64))
        return action_from_design(self.solve(channels), self.scenario)

    @abstractmethod
    def solve(self, channels: Channels) -> Design:
        """Designs for complex128 channels [n, K, N, 2, 2], which are estimates under an estimation error."""
