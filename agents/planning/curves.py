"""The price curves of `drift-plus-penalty`: those tuned for the presets, and how they carry over to other scenarios."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from agents.planning.reserves import ENERGY, consumption, likely_supply, penalties, price_unit, strongest_w
from polar_env import Scenario, budgets
from polar_env.arrays import Real
from polar_env.data.sampler import ChannelSampler, draws_within, generator


class DriftCurve(NamedTuple):
    """The price of a reserve that lacks the share d of its capacity: floor + slope·d + surge·d^power."""

    floor: float
    slope: float
    surge: float
    power: float


TUNED = {
    "office": (DriftCurve(2.73, 8.78, 11.4, 1.06), DriftCurve(0.0616, 0.116, 4.63, 15.2)),
    "office-noisy": (DriftCurve(1.04, 5.92, 5.88, 3.73), DriftCurve(0.0717, 0.187, 4.38, 10.2)),
    "crowd": (DriftCurve(0.443, 1.88, 1.36, 1.91), DriftCurve(0.0136, 0.351, 3.2, 4.29)),
}
"""The curves of energy and of data, from `tune_drift_plus_penalty`."""
SCARCITY_EXPONENT = 1.25
"""The price of energy grows as this power of its scarcity, as it does from `office-noisy` to `office`."""
MOST_SCARCITY = 5.0


def curve_prices(curves: Real, fill: Real) -> Real:
    """The prices at fills [..., n, 2, K] of the `DriftCurve`s whose numbers are [n or 1, 2, 4]."""
    floor, slope, surge, power = np.moveaxis(curves, -1, 0)[..., None]
    return floor + slope * (1 - fill) + surge * (1 - fill) ** power


def default_curves(scenario: Scenario) -> Real:
    """The numbers [2, 4] of the preset that is nearest in users and in energy to spare, scaled to this scenario.

    A price lies between what the objective gives up and the penalty that is averted, so it scales as the root of each.

    Examples:
        >>> default_curves(Scenario.load("crowd"))[0].tolist() == list(TUNED["crowd"][0])
        True
    """
    log_supply = _log_supply(scenario)

    def distance(name: str) -> float:
        preset = Scenario.load(name)
        return math.hypot(math.log(scenario.num_users / preset.num_users), log_supply - _log_supply(preset))

    name = min(TUNED, key=distance)
    preset, curves = Scenario.load(name), np.array(TUNED[name])
    scales = np.sqrt(price_unit(scenario) * penalties(scenario) / penalties(preset))
    scales[ENERGY] *= min(math.exp(_log_supply(preset) - log_supply), MOST_SCARCITY) ** SCARCITY_EXPONENT
    curves[:, : DriftCurve._fields.index("power")] *= scales
    return curves


@lru_cache(maxsize=16)
def _log_supply(scenario: Scenario) -> float:
    """The mean logarithm of P/P_th when nobody is blocked. Users harvest each other's beams, so n get 1/√n each."""
    harvests = scenario.harvest_thresholds_w > 0
    if not harvests.any():
        return 0.0
    draws = ChannelSampler(scenario, generator(0, "training")).draw(draws_within(scenario, budgets.WORKING, 256))
    supply = likely_supply(
        scenario, strongest_w(scenario, draws.channels.astype(np.complex128)) / harvests.sum() ** 0.5
    )
    return float(np.log(supply[:, ENERGY, harvests] / consumption(scenario)[harvests] + 1e-9).mean())
