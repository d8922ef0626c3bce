"""The scenarios that the shipped `unrolled-gnn` is trained over. docs/unrolled-gnn.md states the spread."""

from typing import Any

import numpy as np

from polar_env import Scenario

PRESET_SHARES = {"dense": 0.25, "indoor": 0.15, "paper": 0.05}
USERS = (1, 2, 4, 4, 7, 7, 10, 12, 14)
ARRAYS = ((1, 2), (2, 2), (3, 3), (3, 3), (4, 4), (4, 4), (4, 6), (6, 6))


def draw_scenario(rng: np.random.Generator) -> Scenario:
    """A preset, or a preset with its sizes, powers, thresholds and options redrawn."""

    def one_of(*choices: Any) -> Any:
        return choices[rng.integers(len(choices))]

    name = rng.choice([*PRESET_SHARES, "varied"], p=[*PRESET_SHARES.values(), 1 - sum(PRESET_SHARES.values())])
    if name != "varied":
        return Scenario.load(name)
    base = Scenario.load(one_of("indoor", "indoor", "dense", "dense", "paper"))
    users = one_of(*USERS)
    columns, rows = one_of(*(array for array in ARRAYS if 2 * array[0] * array[1] >= users))
    fields = {"num_users": users, "antennas_x": columns, "antennas_z": rows}
    sometimes = {
        "max_power_dbm": (0.4, rng.uniform(10, 50)),
        "harvest_threshold_dbm": (0.5, base.harvest_threshold_dbm + rng.uniform(-15, 3)),
        "rate_threshold": (0.3, one_of(0, 0.4, 1, 1.5, 2, 4)),
        "rate_penalty": (0.2, one_of(0, 1, 3, 30)),
        "harvest_penalty": (0.25, one_of(0, 1, 10, 50, 100)),
        "decoder_noise_dbm": (0.1, rng.uniform(-70, -45)),
        "inverse_xpd": (0.2, rng.uniform(0, 1)),
        "rician_db": (0.25, rng.uniform(-10, 15)),
        "channel": (0.2, one_of("kronecker", "depolarized")),
        "csi_uncertainty": (0.25, 10 ** rng.uniform(-3, -0.4)),
        "polarization": (0.2, one_of("linear", "circular", "slant")),
        "harvester": (0.06, "logistic"),
        "estimation_nmse_db": (0.04, rng.uniform(-30, -10)),
    }
    return base.replace(**fields, **{name: value for name, (share, value) in sometimes.items() if rng.random() < share})
