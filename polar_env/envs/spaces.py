"""The envs' observation and action spaces."""

import math

import numpy as np
from gymnasium.spaces import Box

from polar_env.model.encoding import action_size, observation_size
from polar_env.model.scenario import ScenarioLike, as_scenario

_MOST_LEVEL = 15


def observation_space(scenario: ScenarioLike) -> Box:
    """The channels' directions and levels and, on a sequential scenario, the batteries and queues.

    Examples:
        >>> observation_space("indoor").shape, observation_space("office").shape
        ((516,), (524,))
    """
    scenario = as_scenario(scenario)
    high = np.full(observation_size(scenario), 1.001 * math.sqrt(4 * scenario.num_antennas), np.float32)
    high[-scenario.num_users :] = _MOST_LEVEL
    full = np.ones(2 * scenario.num_users if scenario.sequential else 0, np.float32)
    return Box(np.r_[-high, 0 * full], np.r_[high, full], dtype=np.float32)


def action_space(scenario: ScenarioLike) -> Box:
    """[-1, 1] for each number of the action.

    Examples:
        >>> action_space("indoor")
        Box(-1.0, 1.0, (172,), float32)
    """
    return Box(-1, 1, (action_size(scenario),), np.float32)
