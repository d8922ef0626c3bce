"""What counts as an agent, and asking one for its decisions without trusting it."""

import time
from typing import Protocol

import numpy as np

from polar_env.arrays import Array
from polar_env.errors import describe
from polar_env.model.encoding import checked_action


class Agent(Protocol):
    """Anything with `act`.

    It is given one observation at a time, unless it has `batched = True`. If it has a whole number
    `solver_failures`, the rise in that number is reported.
    """

    def act(self, observation: Array) -> Array: ...


class AgentFailure(Exception):
    """An agent raised, or returned a bad action. The message names the episode."""


def decide(agent: Agent, observations: Array, size: int, first_episode: int) -> tuple[Array, list[tuple[int, float]]]:
    """The actions for a chunk of episodes, and the number of decisions and the seconds of each call to `act`."""
    count, observations = len(observations), observations.copy()  # The agent may write on its input.
    actions, calls = np.empty((count, size), np.float32), []
    where = f"episodes {first_episode} to {first_episode + count - 1}"
    try:
        if getattr(agent, "batched", False):
            began = time.perf_counter()
            answer = agent.act(observations)
            calls.append((count, time.perf_counter() - began))
            if np.shape(answer) == actions.shape and not (finite := np.isfinite(np.asarray(answer)).all(1)).all():
                where = f"episode {first_episode + finite.argmin()}"
            return checked_action(answer, actions.shape), calls
        for index, observation in enumerate(observations):
            where, began = f"episode {first_episode + index}", time.perf_counter()
            answer = agent.act(observation)
            calls.append((1, time.perf_counter() - began))
            actions[index] = checked_action(answer, (size,))
    except (Exception, SystemExit) as error:
        raise AgentFailure(f"in {where}: {describe(error)}") from error
    return actions, calls
