"""The sequential scenarios that the shipped `price-gnn` is trained on. None has 8 users, which are kept for testing."""

from typing import Any

import numpy as np

from agents.planning.recipe import SEGMENT_SLOTS
from agents.training.spread import draw_scenario
from polar_env import Scenario

PRESETS = ("office", "office-noisy", "crowd")
USERS = (1, 2, 3, 4, 4, 5, 6, 6, 7, 9, 10, 12, 14)
HELD_OUT_USERS = 8
OBJECTIVES = ("sum-rate",) * 6 + ("min-rate", "energy-efficiency", "transmit-power")
HARDWARE = {"harvester": "logistic", "receiver": "time-switching"}


def training_scenarios(rng: np.random.Generator) -> list[Scenario]:
    """One iteration's: `office`, `crowd`, two near the presets, and one from the whole spread of problems.

    Examples:
        >>> [scenario.num_users for scenario in training_scenarios(np.random.default_rng(0))][:2]
        [4, 12]
    """
    scenarios = Scenario.load("office"), Scenario.load("crowd"), _near(rng), _near(rng), _far(rng)
    return [scenario.varied(slots=SEGMENT_SLOTS) for scenario in scenarios]


def _near(rng: np.random.Generator) -> Scenario:
    base = Scenario.load(rng.choice(PRESETS))
    changes = _time_fields(rng, share=0.12)
    if rng.random() < 0.6:
        changes["num_users"] = int(rng.choice(USERS))
    if rng.random() < 0.4:
        changes["max_power_dbm"] = base.max_power_dbm + rng.uniform(-6, 6)
    changes |= {name: kind for name, kind in HARDWARE.items() if rng.random() < 0.12}
    return base.varied(objective=str(rng.choice(OBJECTIVES)), **changes)


def _far(rng: np.random.Generator) -> Scenario:
    while (base := draw_scenario(rng)).num_users == HELD_OUT_USERS:
        pass
    usual = {
        "slots": SEGMENT_SLOTS,
        "fading_correlation": 0.9,
        "blockage_db": 10,
        "battery_slots": 20,
        "buffer_slots": 10,
    }
    return base.varied(**usual | _time_fields(rng, share=0.4))


def _time_fields(rng: np.random.Generator, share: float) -> dict[str, Any]:
    """Each with the probability `share`."""
    choices = {
        "fading_correlation": (0, 0.5, 0.8, 0.95, 0.99, 1),
        "blockage_db": (0, 0, 3, 6, 15, 20, 30),
        "blocked_share": (0.05, 0.1, 0.3, 0.4),
        "blocked_slots": (2, 5, 20, 40),
        "battery_slots": (0, 1, 2, 5, 10, 40, 100),
        "buffer_slots": (0, 1, 2, 5, 20, 50),
        "arrival_probability": (0.1, 0.25, 0.5, 1),
    }
    return {name: float(rng.choice(values)) for name, values in choices.items() if rng.random() < share}
