"""`drift-plus-penalty`: the emptier a battery or the longer a queue, the higher its price."""

from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from agents.planning.curves import DriftCurve, curve_prices, default_curves
from agents.planning.planner import LookaheadOptions, LookaheadPlanner
from agents.planning.prices import PriceCurves
from agents.planning.reserves import Reserves, priced_sides
from polar_env import InputError, Scenario
from polar_env.arrays import Channels, PerUser

Price = Annotated[float, Field(ge=0, le=1e9)] | None
Shape = Annotated[float, Field(gt=0, le=100)] | None


class DriftOptions(LookaheadOptions):
    """The two `DriftCurve`s. A number that is not given comes from `default_curves`."""

    energy_floor: Price = None
    """The price of a slot's consumption in a full battery."""
    energy_slope: Price = None
    """What is added in proportion to how empty the battery is."""
    energy_surge: Price = None
    """What is added as the battery runs out."""
    energy_power: Shape = None
    """The higher this is, the later the surge comes."""
    data_floor: Price = None
    """The price of a bit/Hz in an empty queue."""
    data_slope: Price = None
    """What is added in proportion to how full the buffer is."""
    data_surge: Price = None
    """What is added as the buffer fills up."""
    data_power: Shape = None
    """The higher this is, the later the surge comes."""


CURVE_OPTIONS = np.array([[f"{side}_{name}" for name in DriftCurve._fields] for side in ("energy", "data")])
_NEEDS = ("battery_slots, harvest_threshold_dbm and harvest_penalty", "buffer_slots, rate_threshold and rate_penalty")


class DriftPlusPenalty(LookaheadPlanner):
    """Maximises the slot's reward less the growth of a convex function of the batteries' deficits and the queues.

    With `slope` alone that function is the classic sum of squares. The prices do not depend on the channel.

    Examples:
        >>> import agents
        >>> agents.make("drift-plus-penalty", "office", energy_slope=4).curves.shape
        (1, 2, 4)
    """

    options_class = DriftOptions

    def __init__(self, scenario: Scenario, options: DriftOptions) -> None:
        super().__init__(scenario, options)
        self.curves = default_curves(scenario)[None]
        """The numbers [1, 2, 4] of the two curves; or [n, 2, 4], to give each episode its own."""
        sides = priced_sides(scenario)
        for (side, place), name in np.ndenumerate(CURVE_OPTIONS):
            if (value := getattr(options, name)) is None:
                continue
            if not sides[side]:
                raise InputError(f"{name} has no effect unless the scenario has {_NEEDS[side]}")
            self.curves[0, side, place] = value

    def price_curves(self, reserves: Reserves, channels: Channels, error: PerUser) -> PriceCurves:
        return partial(curve_prices, self.curves)
