"""The scenarios that RL trains over with `spread`: the given one with its power and thresholds redrawn."""

from polar_env import Scenario
from polar_env.envs.varying import Ranges
from polar_env.model.effects import unused_fields

SPREAD_DB = 5.0
LOWEST_DBM, HIGHEST_DBM = -200.0, 100.0


def spread_around(scenario: Scenario) -> Ranges:
    """The power and the harvesting threshold within 5 dB, and the rate threshold within a factor of 2.

    A threshold that differs between users, or that has no effect, stays as it is.

    Example:
        >>> spread_around(Scenario.load("indoor"))
        {'max_power_dbm': (25.0, 35.0), 'harvest_threshold_dbm': (-35.0, -25.0), 'rate_threshold': (0.5, 2.0)}
    """
    ranges = {
        name: (max(dbm - SPREAD_DB, LOWEST_DBM), min(dbm + SPREAD_DB, HIGHEST_DBM))
        for name in ("max_power_dbm", "harvest_threshold_dbm")
        if isinstance(dbm := getattr(scenario, name), float)
    }
    if isinstance(rate := scenario.rate_threshold, float) and rate > 0:
        ranges["rate_threshold"] = (rate / 2, rate * 2)
    return {name: ends for name, ends in ranges.items() if name not in unused_fields(scenario, from_file=False)}


def covers(centre: Scenario, ranges: Ranges, scenario: Scenario) -> bool:
    """Whether `scenario` is one of those that `ranges` make of `centre`."""
    return all(
        name in ranges and isinstance(value, float) and ranges[name][0] <= value <= ranges[name][1]
        for name, value in scenario.differences(centre).items()
    )
