"""What the sequential agents share: they set prices, and the search does the rest. `myopic` is the simplest."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from agents.base import BatchedAgent, Options
from agents.estimators.estimate import Estimate, observed_axes
from agents.optimiser import Prices, Search
from agents.optimiser.prices import unequal_prices
from agents.optimiser.search import quick_effort
from agents.planning.filtering import ChannelFilter
from agents.planning.prices import PriceCurves, fitted_prices, slot_prices
from agents.planning.reserves import Reserves, is_start, priced_sides
from polar_env import Design, InputError, Scenario, channels_from_observation
from polar_env.arrays import Actions, Channels, Observations, PerUser
from polar_env.model.dynamics import storage_from_observation
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.estimation import posterior
from polar_env.model.scenario import ScenarioLike


class PlannerOptions(Options):
    """The options of every agent that sets prices."""

    rounds: Annotated[int, Field(ge=1, le=256)] = 1
    """The search's rounds of four starts in each slot. The time grows in proportion."""


class LookaheadOptions(PlannerOptions):
    """The options of an agent that looks beyond the slot."""

    filter: bool = True
    """Under pilots or an estimation error, combine each slot's estimate with the earlier ones."""
    stationary: bool = False
    """Act as if the episode never ended, and so never run the batteries down."""


def priced_actions(
    search: Search, observations: Observations, prices: Prices | None, scenario: ScenarioLike | None = None
) -> Actions:
    """The best actions [n, size] under these prices, for the channels that observations [n, size] show.

    The search refuses pilots, an insertion loss and some kinds of antenna. There, build it for
    `equivalent_problem(scenario).scenario`, and pass the `scenario` itself too.

    Examples:
        >>> from polar_env.data.traces import Traces
        >>> priced_actions(Search("office"), Traces("office", seeds=[0]).next_slot().observations, None).shape
        (1, 172)
    """
    problem = equivalent_problem(scenario or search.scenario)
    channels, error = problem.posterior(channels_from_observation(problem.original, observations.astype(np.float64)))
    return problem.action(search.solve(channels, prices or unequal_prices(problem), error))


def best_design(search: Search, estimate: Estimate, prices: Prices | None) -> Design:
    """The design with the highest mean value, given an estimate of the search's own channels."""
    return search.solve(estimate.mean, prices, estimate.variance, own_error=estimate.own_variance)


class Planner(BatchedAgent):
    """Prices each user's rate and harvest, slot by slot. On a one-step scenario it maximises the reward."""

    options_class: ClassVar[type[Options]] = PlannerOptions
    reads_storage = True
    chooses_pilots = False

    def __init__(self, scenario: Scenario, options: PlannerOptions) -> None:
        super().__init__(scenario, options)
        if scenario.sounding == "one-round" and not self.chooses_pilots:
            raise InputError("this agent cannot choose its pilots, which sounding=one-round needs; use kalman")
        self.problem = equivalent_problem(scenario)
        quick, rounds = quick_effort(self.problem.scenario), options.rounds
        effort = quick._replace(least_rounds=rounds, most_rounds=rounds, most_steps=rounds * quick.most_steps)
        self.search = Search(self.problem.scenario, effort=effort, seed=options.seed, threads=options.threads)
        self.threads = self.search.threads
        self.reset()

    def reset(self) -> None:
        """Begin a new episode, or batch of episodes."""

    def act_on_batch(self, observations: Observations) -> Actions:
        if self.scenario.sequential:
            return self.act_in_slot(observations.astype(np.float64))
        return priced_actions(self.search, observations, None, self.scenario)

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
        prices = slot_prices(self.scenario, storage, nothing, nothing)
        return priced_actions(self.search, observations, prices, self.scenario)


class LookaheadPlanner(Planner):
    """A planner that gives each reserve a price curve, and counts the slots to plan for the episode's end.

    The rows of a batch are episodes that began together. Without a `reset()`, the next ones begin with the first
    observation after the last slot that shows the starting storage. That skips the final observation, on which a
    vector env asks for an action that it ignores.
    """

    remembers = False
    """Whether its curves depend on earlier slots."""

    def __init__(self, scenario: Scenario, options: LookaheadOptions) -> None:
        can_filter = scenario.sequential and scenario.observes_estimate
        if not (options.filter or can_filter):
            raise InputError("filter=false has no effect without slots, and either pilots or estimation_nmse_db")
        if options.stationary and not priced_sides(scenario).any():
            raise InputError("stationary=true has no effect unless a battery or a buffer can avert a penalty")
        self._filters, self._stationary = options.filter and can_filter, options.stationary
        # Pilots show half of the power at each fixed end, and the prices go by that of all four port pairs.
        self._to_all_ports = (4 / observed_axes(scenario).shape[1]) ** 0.5
        self._follows_episodes = scenario.sequential and (self.remembers or self._filters or not self._stationary)
        super().__init__(scenario, options)

    def reset(self) -> None:
        directions = self.chooses_pilots or self.scenario.pilot_power_dbm is not None
        self.filter, self._episodes, self.played = ChannelFilter(self.scenario, directions), 0, 0

    def is_start(self, observations: Observations) -> bool:
        """Whether these could be the observations of a first slot."""
        return is_start(self.scenario, storage_from_observation(self.scenario, observations))

    def bytes_per_draw(self) -> int | None:
        return None if self.scenario.sequential else super().bytes_per_draw()

    def act_in_slot(self, observations: Observations) -> Actions:
        scenario, storage = self.scenario, storage_from_observation(self.scenario, observations)
        is_other_batch = self._follows_episodes and self._episodes not in (0, len(observations))
        if (is_other_batch or self.played >= scenario.slots) and self.is_start(observations):
            self.reset()
        elif is_other_batch:
            raise InputError(
                f"this agent is following a batch of {self._episodes} episodes, but was given {len(observations)}; "
                "call its reset() before a new batch"
            )
        self._episodes, self.played = len(observations), self.played + 1
        slots_left = math.inf if self._stationary or self.played > scenario.slots else scenario.slots - self.played

        estimates, reserves = channels_from_observation(scenario, observations), Reserves.of(scenario, storage)
        estimate = self.filtered(estimates) if self._filters else Estimate(*posterior(scenario, estimates))
        channels, error = estimate.mean * self._to_all_ports, estimate.single_variance
        assert error is not None
        curves = self.price_curves(reserves, channels, error)
        return self.actions(estimate, fitted_prices(scenario, reserves, channels, curves, slots_left))

    def filtered(self, estimates: Channels) -> Estimate:
        """What this slot's estimates and the earlier ones say of the channels."""
        return self.filter.update(estimates)

    def actions(self, estimate: Estimate, prices: Prices | None) -> Actions:
        """The best actions under these prices."""
        return self.problem.action(best_design(self.search, estimate.for_plain(self.problem), prices))

    @abstractmethod
    def price_curves(self, reserves: Reserves, channels: Channels, error: PerUser) -> PriceCurves:
        """The curves for an endless episode, from the channels' mean and the variance of an entry about it."""
