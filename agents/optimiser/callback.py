"""A user's own objective, which stays in Python: the compiled search calls back for its value and its derivatives."""

import ctypes

import numpy as np

from agents.optimiser.lanes.notation import LANES
from agents.optimiser.objective import HARVESTS, POWER, RATES, TOTALS, VALUE
from polar_env import Scenario
from polar_env.arrays import Real
from polar_env.model.components import components_of

STEP = 1e-6
"""Of the forward differences, as a share of each argument."""
LEAST_ARGUMENT = 1e-3


def exchange_for(users: int) -> Real:
    return np.zeros((3, max(users, 2), LANES))


def values_harvest(scenario: Scenario, units_w: Real) -> bool:
    """Whether the objective depends on the harvest, at any of some scattered points."""
    objective, rng = components_of(scenario).objective, np.random.default_rng(0)
    shape = 64, scenario.num_users
    rates, harvests = 10 ** rng.uniform(-2, 1.3, shape), 10 ** rng.uniform(-6, 6, shape)
    power_w = np.full(len(rates), scenario.max_power_w)
    return bool(
        (objective(rates, harvests * units_w, power_w) != objective(rates, harvests[::-1] * units_w, power_w)).any()
    )


class Callback:
    """Reads its arguments from `exchange` and answers there. What the objective raises is kept in `error`."""

    def __init__(self, scenario: Scenario, units_w: Real) -> None:
        self.objective, self.users = components_of(scenario).objective, scenario.num_users
        self.units = np.concatenate([np.ones(self.users), units_w, [scenario.max_power_w]])
        self.nudges = np.eye(len(self.units) + 1, len(self.units), -1)[:, None]
        self.exchange, self.error = exchange_for(self.users), None
        self._function = ctypes.CFUNCTYPE(None)(self._answer)
        self.address = ctypes.cast(self._function, ctypes.c_void_p).value or 0

    error: BaseException | None

    def _answer(self) -> None:
        if self.error is not None:
            return
        try:
            exchange, users = self.exchange, self.users
            point = np.concatenate(
                [exchange[RATES, :users], exchange[HARVESTS, :users], exchange[TOTALS, POWER, None]]
            ).T
            point = np.where(np.isfinite(point), np.maximum(point, 1e-30), 1.0)
            steps = STEP * (point + LEAST_ARGUMENT)
            points = ((point + self.nudges * steps) * self.units).reshape(-1, len(self.units))
            values = self.objective(points[:, :users], points[:, users:-1], points[:, -1]).reshape(-1, LANES)
            slopes = (values[1:] - values[0]) / steps.T
            exchange[RATES, :users], exchange[HARVESTS, :users] = slopes[:users], slopes[users:-1]
            exchange[TOTALS, POWER], exchange[TOTALS, VALUE] = slopes[-1], values[0]
        except BaseException as error:  # It cannot pass through the compiled code, so the caller raises it.
            self.error = error
