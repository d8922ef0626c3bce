"""What the sequential agents share: they set prices, and the search does the rest. `myopic` is the simplest."""

from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from agents.base import BatchedAgent, Options
from agents.optimiser import Prices, Search
from agents.optimiser.search import quick_effort
from agents.planning.filtering import ChannelFilter
from agents.planning.prices import slot_prices
from polar_env import InputError, Scenario, action_from_design, channels_from_observation
from polar_env.arrays import Actions, Channels, Observations, PerUser
from polar_env.model.checks import checked
from polar_env.model.dynamics import Storage, sequential_observation_size, storage_from_observation
from polar_env.model.estimation import posterior


class PlannerOptions(Options):
    """The options of every agent that sets prices."""

    rounds: Annotated[int, Field(ge=1, le=256)] = 1
    """The search's rounds of four starts in each slot. The time grows in proportion."""


class FilterOptions(PlannerOptions):
    """The options of an agent that can remember the channel."""

    filter: bool = True
    """Under an estimation error, combine each slot's estimate with the earlier ones."""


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
    """An agent that prices each user's rate and harvest, slot by slot. Row i of every batch is the same episode.

    On a one-step scenario nothing is stored, and it maximises the reward.
    """

    options_class: ClassVar[type[Options]] = PlannerOptions
    remembers = False
    """Whether an action depends on earlier slots."""

    def __init__(self, scenario: Scenario, options: PlannerOptions) -> None:
        super().__init__(scenario, options)
        can_filter = scenario.sequential and scenario.estimation_nmse_db is not None
        wants_filter = isinstance(options, FilterOptions) and options.filter
        if isinstance(options, FilterOptions) and not (wants_filter or can_filter):
            raise InputError("filter=false has no effect unless the scenario has both slots and estimation_nmse_db")
        self._filters = wants_filter and can_filter
        quick, rounds = quick_effort(scenario), options.rounds
        effort = quick._replace(least_rounds=rounds, most_rounds=rounds, most_steps=rounds * quick.most_steps)
        self.search = Search(scenario, effort=effort, seed=options.seed, threads=options.threads)
        self.threads = self.search.threads
        self.reset()

    def reset(self) -> None:
        """Forget earlier slots. Call it before each episode, or batch of episodes."""
        self._filter, self._episodes = ChannelFilter(self.scenario), 0

    def act(self, observation: Observations) -> Actions:
        """The float32 action for one episode's observation, or the actions for a batch of episodes."""
        if not self.scenario.sequential:
            return super().act(observation)
        size, is_batch = sequential_observation_size(self.scenario), np.ndim(observation) == 2
        batch = checked("the observation", observation, (len(observation), size) if is_batch else (size,))
        batch = batch.reshape(-1, size).astype(np.float64)
        if (self.remembers or self._filters) and self._episodes not in (0, len(batch)):
            raise InputError(
                f"this agent remembers a batch of {self._episodes} episodes, but was given {len(batch)}; "
                "call its reset() before a new batch"
            )
        if len(batch) == 0:
            return super().act(batch)
        self._episodes, estimates = len(batch), channels_from_observation(self.scenario, batch)
        channels, error = self._filter.update(estimates) if self._filters else posterior(self.scenario, estimates)
        prices = self.prices(storage_from_observation(self.scenario, batch), channels, error)
        actions = _best_actions(self.search, channels, error, prices)
        return actions if is_batch else actions[0]

    def act_on_batch(self, observations: Observations) -> Actions:
        return priced_actions(self.search, observations, None)

    @abstractmethod
    def prices(self, storage: Storage, channels: Channels, error: PerUser) -> Prices:
        """This slot's prices, from the storage, the channels' mean and the variance of an entry about it."""


class Myopic(Planner):
    """Maximises this slot's reward: what is left in a battery or a queue is worth nothing.

    Examples:
        >>> import agents, gymnasium
        >>> observation, _ = gymnasium.make("PolarSWIPTSequential-v0", scenario="office").reset(seed=0)
        >>> agents.make("myopic", "office").act(observation).shape
        (172,)
    """

    def prices(self, storage: Storage, channels: Channels, error: PerUser) -> Prices:
        nothing = np.zeros_like(storage.battery)
        return slot_prices(self.scenario, storage, nothing, nothing)
