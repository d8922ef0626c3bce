"""What rate and harvest are worth to each user: all that the search knows of thresholds, batteries and queues."""

from typing import NamedTuple

import numpy as np

from agents.optimiser.problem import LEVELS
from polar_env import Scenario
from polar_env.arrays import Real
from polar_env.model.equivalent import EquivalentProblem


class Prices(NamedTuple):
    """A user's value is worth·R - Σ_i rate price_i·relu(rate level_i - R) - Σ_i harvest price_i·relu(level_i - P/P_th).

    `rate_worth` takes the place of the weight w_k in the scenario's objective. Prices and levels are 0 or more. The
    first axis is the draws, or 1 for prices that all draws share.

    Examples:
        >>> Prices.of(Scenario.load("indoor")).harvest_prices[0, 0]
        array([ 0., 50.])
    """

    rate_worth: Real
    """[n, K]."""
    rate_levels: Real
    """[n, K, 2], in bit/s/Hz."""
    rate_prices: Real
    harvest_levels: Real
    """[n, K, 2], in units of the user's harvesting threshold."""
    harvest_prices: Real

    @classmethod
    def of(cls, scenario: Scenario) -> "Prices":
        """The prices that make up the scenario's own one-step reward."""
        rate_levels, rate_prices, harvest_levels, harvest_prices = np.zeros((4, 1, scenario.num_users, LEVELS))
        rate_levels[..., 0], rate_prices[..., 0] = scenario.rate_thresholds, scenario.rate_penalty
        harvest_levels[..., 1], harvest_prices[..., 1] = scenario.harvest_thresholds_w > 0, scenario.harvest_penalty
        return cls(scenario.rate_weights[None], rate_levels, rate_prices, harvest_levels, harvest_prices)

    def hinges(self) -> tuple[Real, Real]:
        """Levels and prices [n, 4, K] in the search's order, with 0 for both where a hinge has no effect.

        Of the rate's hinges the lower comes first, and of the harvest's the higher comes last.
        """
        levels = np.stack([self.rate_levels, self.harvest_levels], 1, dtype=np.float64).swapaxes(2, 3)
        prices = np.stack([self.rate_prices, self.harvest_prices], 1, dtype=np.float64).swapaxes(2, 3)
        counts = (levels > 0) & (prices > 0)
        order = np.where(counts, levels, np.array([np.inf, 0.0])[:, None, None])
        swapped = (order[:, :, 0] > order[:, :, 1])[:, :, None]
        both = np.array([levels, prices]) * counts
        levels, prices = np.where(swapped, both[:, :, :, ::-1], both).reshape(2, len(levels), 2 * LEVELS, -1)
        return np.ascontiguousarray(levels), np.ascontiguousarray(prices)


def unequal_prices(problem: EquivalentProblem) -> Prices | None:
    """The plain problem's prices, with each user's own harvesting penalty; None if its scenario has those already."""
    if (problem.harvest_penalties == problem.scenario.harvest_penalty).all():
        return None
    prices = Prices.of(problem.scenario)
    prices.harvest_prices[..., -1] = problem.harvest_penalties
    return prices
