"""The presets, each as the fields in which it differs from the paper's Table I."""

import math
from typing import Any

_INDOOR = {
    "channel": "depolarized",
    "x_range_m": (-4, 4),
    "y_range_m": (1, 6),
    "z_range_m": (-3, -1),
    "path_loss_exponent": 2.2,
    "harvest_threshold_dbm": -30,
    "rate_threshold": 1,
    "harvest_penalty": 50,
    "user_gain_db": 10 * math.log10(2),
}
_OFFICE = _INDOOR | {
    "user_gain_db": 0,
    "slots": 128,
    "fading_correlation": 0.9,
    "blockage_db": 10,
    "battery_slots": 20,
    "buffer_slots": 10,
}
_CROWD = {"num_users": 12, "harvest_threshold_dbm": -35, "rate_threshold": 2, "arrival_probability": 0.25}
_PILOTS = _INDOOR | {"max_power_dbm": 33, "user_gain_db": 0, "scattered_paths": 3, "pilot_power_dbm": -25}
_TRACKING = {
    "slots": 64,
    "fading_correlation": 0.99,
    "sounding": "one-round",
    "coherence_symbols": 50,
    "bs_noise_dbm": -100,
}

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {},
    "paper-rate": {"harvest_penalty": 0},
    "indoor": _INDOOR,
    "dense": _INDOOR | {"num_users": 12, "harvest_threshold_dbm": -35},
    "office": _OFFICE,
    "office-noisy": _OFFICE | {"max_power_dbm": 33, "fading_correlation": 0.99, "estimation_nmse_db": -10},
    "crowd": _OFFICE | {"max_power_dbm": 33} | _CROWD,
    "pilots": _PILOTS,
    "tracking": _PILOTS | _TRACKING,
}
