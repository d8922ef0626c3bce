"""The compact form of sequential episodes: two prices a user, and the search does the rest."""

from functools import lru_cache

import numpy as np
from gymnasium.spaces import Box

from agents.optimiser import Search
from agents.planning.planner import priced_actions
from agents.planning.prices import slot_prices
from polar_env import Scenario
from polar_env.arrays import Array, off_diagonal
from polar_env.closed_forms.beams import BeamFamily, gram_of, rzf_weight
from polar_env.closed_forms.split import needed_input_w
from polar_env.envs.forms.features import (
    Standing,
    at_equal_powers,
    demands,
    log,
    planned,
    reserves,
    squared_correlations,
)
from polar_env.envs.forms.view import GraphLayout, View
from polar_env.model.dynamics import storage_from_observation
from polar_env.model.scenario import ScenarioLike, as_scenario

PRICE_RANGE = 3.0


def price_share(actions: Array) -> Array:
    """(exp(3(a + 1)) - 1) / (exp(6) - 1): a price over its penalty, on a nearly logarithmic scale that reaches 0.

    Example:
        >>> price_share(np.array([-1.0, 0.0, 1.0])).round(3)
        array([0.   , 0.047, 1.   ])
    """
    return np.expm1(PRICE_RANGE * (actions + 1)) / np.expm1(2 * PRICE_RANGE)


@lru_cache(maxsize=4)
def _search(scenario: Scenario) -> Search:
    return Search(scenario, threads=1)


class PriceView(View):
    """The compact form on a sequential scenario. The action of all -1 is `myopic`.

    | a user's action | meaning, from a in [-1, 1]                                              |
    |-----------------|-------------------------------------------------------------------------|
    | energy price    | η·`price_share`(a): the value of one slot's consumption in its battery  |
    | data price      | ρ·`price_share`(a): the value of one bit/Hz taken from its queue        |

    The full action maximises the slot's reward plus those values. docs/rl.md lists the features.

    Example:
        >>> [space.shape for space in PriceView.spaces("office")]
        [(76,), (8,)]
    """

    layout: GraphLayout = GraphLayout(user_features=15, pair_features=1, user_actions=2)  # type: ignore[misc]

    def __init__(self, scenario: Scenario, observations: Array) -> None:
        super().__init__(scenario, observations)
        self.observations = observations.astype(np.float64)
        (*_, rows), error_w = planned(self.problem, observations)
        scenario, gram = self.problem.scenario, gram_of(rows)
        family = BeamFamily.of_gram(gram, rzf_weight(scenario, error_w))
        of_users = [
            *Standing.of(scenario, family, at_equal_powers(scenario, rows, family)),
            log(family.own_w / (needed_input_w(scenario) + 1e-60) / scenario.num_users),
            log(family.own_w / scenario.decoder_noise_w) / 4 - 2,
            *demands(scenario),
            *reserves(scenario, observations),
        ]
        self.features = self.layout.flat(of_users, [off_diagonal(squared_correlations(gram))])

    @classmethod
    def spaces(cls, scenario: ScenarioLike) -> tuple[Box, Box]:
        return cls.layout.flat_spaces(as_scenario(scenario).num_users)

    def expand(self, actions: Array) -> Array:
        scenario = self.scenario
        shares = price_share(self._clipped(actions, 2 * scenario.num_users))
        energy_prices, data_prices = scenario.harvest_penalty * shares[:, 0::2], scenario.rate_penalty * shares[:, 1::2]
        prices = slot_prices(
            scenario, storage_from_observation(scenario, self.observations), energy_prices, data_prices
        )
        return priced_actions(_search(self.problem.scenario), self.observations, prices, scenario)
