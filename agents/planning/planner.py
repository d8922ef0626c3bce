"""What the sequential agents share: they set prices, and the search does the rest. `myopic` is the simplest."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from agents.base import BatchedAgent, Options
from agents.optimiser import Prices, Search
from agents.optimiser.search import quick_effort
from agents.planning.filtering import ChannelFilter
from agents.planning.prices import PriceCurves, fitted_prices, slot_prices
from agents.planning.reserves import Reserves, is_start, priced_sides
from polar_env import InputError, Scenario, action_from_design, channels_from_observation
from polar_env.arrays import Actions, Channels, Observations, PerUser
from polar_env.model.dynamics import storage_from_observation
from polar_env.model.estimation import posterior


class PlannerOptions(Options):
    """The options of every agent that sets prices."""

    rounds: Annotated[int, Field(ge=1, le=256)] = 1
    """The search's rounds of four starts in each slot. The time grows in proportion."""


class LookaheadOptions(PlannerOptions):
    """The options of an agent that looks beyond the slot."""

    filter: bool = True
    """Under an estimation error, combine each slot's estimate with the earlier ones."""
    stationary: bool = False
    """Act as if the episode never ended, and so never run the batteries down."""


def priced_actions(search: Search, observations: Observations, prices: Prices | None) -> Actions:
    """The best actions [n, size] under these prices, for the channels that observations [n, size] show.

    Examples:
        >>> from polar_env.data.traces import Traces
        >>> priced_actions(Search("office"), Traces("office", seeds=[0]).next_slot().observations, None).shape
        (1, 172)
    """
    estimates = channels_from_observation(search.scenario, observations.astype(np.float64))
    return _best_actions(search, *posterior(search.scenario, estimates), prices)


def _best_actions(search: Search, channels: Channels, error: PerUser, prices: Prices | None) -> Actions:
    design = search.solve(channels, prices, None if search.scenario.estimation_nmse_db is None else error)
    return action_from_design(design, search.scenario)


class Planner(BatchedAgent):
    """Prices each user's rate and harvest, slot by slot. On a one-step scenario it maximises the reward."""

    options_class: ClassVar[type[Options]] = PlannerOptions
    reads_storage = True

    def __init__(self, scenario: Scenario, options: PlannerOptions) -> None:
        super().__init__(scenario, options)
        quick, rounds = quick_effort(scenario), options.rounds
        effort = quick._replace(least_rounds=rounds, most_rounds=rounds, most_steps=rounds * quick.most_steps)
        self.search = Search(scenario, effort=effort, seed=options.seed, threads=options.threads)
        self.threads = self.search.threads
        self.reset()

    def reset(self) -> None:
        """Begin a new episode, or batch of episodes."""

    def act_on_batch(self, observations: Observations) -> Actions:
        if self.scenario.sequential:
            return self.act_in_slot(observations.astype(np.float64))
        return priced_actions(self.search, observations, None)

    @abstractmethod
    def act_in_slot(self, observations: Observations) -> Actions:
        """Actions for float64 observations [n, size] of a sequential scenario."""


class Myopic(Planner):
    """Maximises this slot's reward: what is left in a battery or a queue is worth nothing.

    Examples:
        >>> import agents, gymnasium
        >>> observation, _ = gymnasium.make("PolarSWIPTSequential-v0", scenario="office").reset(seed=0)
        >>> agents.make("myopic", "office").act(observation).shape
        (172,)
    """

    def act_in_slot(self, observations: Observations) -> Actions:
        storage = storage_from_observation(self.scenario, observations)
        nothing = np.zeros_like(storage.battery)
        return priced_actions(self.search, observations, slot_prices(self.scenario, storage, nothing, nothing))


class LookaheadPlanner(Planner):
    """A planner that gives each reserve a price curve, and counts the slots to plan for the episode's end.

    The rows of a batch are episodes that began together. Without a `reset()`, the next ones begin with the first
    observation after the last slot that shows the starting storage. That skips the final observation, on which a
    vector env asks for an action that it ignores.
    """

    remembers = False
    """Whether its curves depend on earlier slots."""

    def __init__(self, scenario: Scenario, options: LookaheadOptions) -> None:
        can_filter = scenario.sequential and scenario.estimation_nmse_db is not None
        if not (options.filter or can_filter):
            raise InputError("filter=false has no effect unless the scenario has both slots and estimation_nmse_db")
        if options.stationary and not priced_sides(scenario).any():
            raise InputError("stationary=true has no effect unless a battery or a buffer can avert a penalty")
        self._filters, self._stationary = options.filter and can_filter, options.stationary
        self._follows_episodes = scenario.sequential and (self.remembers or self._filters or not self._stationary)
        super().__init__(scenario, options)

    def reset(self) -> None:
        self._filter, self._episodes, self._played = ChannelFilter(self.scenario), 0, 0

    def bytes_per_draw(self) -> int | None:
        return None if self.scenario.sequential else super().bytes_per_draw()

    def act_in_slot(self, observations: Observations) -> Actions:
        scenario, storage = self.scenario, storage_from_observation(self.scenario, observations)
        is_other_batch = self._follows_episodes and self._episodes not in (0, len(observations))
        if (is_other_batch or self._played >= scenario.slots) and is_start(scenario, storage):
            self.reset()
        elif is_other_batch:
            raise InputError(
                f"this agent is following a batch of {self._episodes} episodes, but was given {len(observations)}; "
                "call its reset() before a new batch"
            )
        self._episodes, self._played = len(observations), self._played + 1
        slots_left = math.inf if self._stationary or self._played > scenario.slots else scenario.slots - self._played

        estimates, reserves = channels_from_observation(scenario, observations), Reserves.of(scenario, storage)
        channels, error = self._filter.update(estimates) if self._filters else posterior(scenario, estimates)
        prices = fitted_prices(scenario, reserves, channels, self.price_curves(reserves, channels, error), slots_left)
        return _best_actions(self.search, channels, error, prices)

    @abstractmethod
    def price_curves(self, reserves: Reserves, channels: Channels, error: PerUser) -> PriceCurves:
        """The curves for an endless episode, from the channels' mean and the variance of an entry about it."""
