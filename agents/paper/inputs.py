"""What the paper's networks are told about each user."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from polar_env import InputError, Scenario, observation_from_channels
from polar_env.arrays import Array
from polar_env.model.components import components_of

SILENT_LEVEL = float(observation_from_channels(np.zeros((1, 1, 2, 2), complex))[-1])
"""The level of a user whose channel is zero."""
LEVELS_IN_100_DB = 5
SCALING_LEVELS = 1024
EXTRA_INPUTS = {"demands": 4, "storage": 2}
"""How many numbers each optional input has for a user."""
Parts: TypeAlias = tuple[str, ...]
"""What a network has beyond the paper's: the inputs "demands" and "storage", and the output "power"."""


class InputScaling(NamedTuple):
    """What standardises a user's level."""

    level_mean: float = 0.0
    level_deviation: float = 1.0


def scaling_of(observations: Iterable[Array], users: int) -> InputScaling:
    """From the first levels in batches of one-step observations.

    Users with no channel are left out, and so are those 100 dB below the median, as ray tracers mark them.
    """
    wanted, levels = SCALING_LEVELS // users * users, np.empty(0, np.float32)
    for batch in observations:
        levels = np.concatenate([levels, batch[:, -users:][batch[:, -users:] > SILENT_LEVEL + 0.01]])[:wanted]
        if len(levels) == wanted:
            break
    if not len(levels):
        raise InputError("every channel in the training draws is zero")
    levels = levels[levels > np.median(levels) - LEVELS_IN_100_DB]
    return InputScaling(float(levels.mean()), max(float(levels.std()), 0.1))


def parts_needed(scenario: Scenario) -> Parts:
    """The parts that a network needs to do its best on this scenario."""
    needs = {
        "demands": scenario.users_differ,
        "storage": scenario.sequential,
        "power": components_of(scenario).objective.scales_power,
    }
    return tuple(name for name, needed in needs.items() if needed)


def demands(scenario: Scenario) -> Array:
    """[K, 4], of order one: a user's rate threshold and weight, whether it harvests, and its harvesting threshold."""
    harvests = scenario.harvest_thresholds_w > 0
    threshold_dbm = 10 * np.log10(np.where(harvests, scenario.harvest_thresholds_w, 1.0)) + 30
    columns = [
        np.log1p(scenario.rate_thresholds),
        np.log1p(scenario.rate_weights),
        harvests,
        harvests * np.clip((threshold_dbm + 35) / 10, -5, 5),
    ]
    return np.stack(columns, 1, dtype=np.float32)
