"""The search, as Python calls it."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from agents.optimiser.callback import Callback
from agents.optimiser.constants import constant_rule
from agents.optimiser.guide import CHOICES, FEATURES, MUTED, STARVED
from agents.optimiser.lanes.notation import LANES, Arena
from agents.optimiser.posing import Posing
from agents.optimiser.prices import Prices
from agents.optimiser.problem import Effort
from agents.optimiser.refining import Answer
from agents.optimiser.rounds import RESULTS, Batch, Trace, search_batch
from agents.optimiser.starting import Dice, Rule
from agents.optimiser.work import new_work
from polar_env import Design, Scenario, budgets
from polar_env.arrays import Channels, PerUser, Real, rows_within
from polar_env.compiling import kernel
from polar_env.data.sampler import generator
from polar_env.model.scenario import ScenarioLike, as_scenario

compiled_search = kernel(search_batch, ("agents.optimiser.lanes.machine", "agents.optimiser.lanes.elementary"))
CACHE_LINE = 64
KICKED_USERS = 2.5
"""The users whose phases a start from the best ones turns, on average."""
QUICK_WORK = 2.3e6
SLICE_WORK = 2e7
"""The most work, in the units of `step_work`, between two chances for Ctrl-C."""


def step_work(scenario: Scenario) -> float:
    """About the complex multiplications of one step."""
    users, antennas = scenario.num_users, scenario.num_antennas
    return users * users * (antennas + 2 * users) + 10 * users * antennas + 150 * users + 600


def quick_effort(scenario: Scenario) -> Effort:
    """One round of four starts."""
    most_steps = max(QUICK_WORK / step_work(scenario), 25.0)
    return Effort(1, 1, 1, worthwhile=1.0, tolerance=7e-4, most_steps=most_steps, lap_steps=16, most_laps=12)


def opening_steps(scenario: Scenario) -> int:
    """More users take longer to make room for each other."""
    return min(scenario.num_users + 4, 16)


def starts_a_lane(scenario: Scenario) -> int:
    """The phases have more local optima as users crowd the array, and an opening is much cheaper than refining."""
    return max(
        1,
        min(round(scenario.num_users**2 / (3 * scenario.num_antennas)), 3, int(quick_effort(scenario).most_steps / 40)),
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@lru_cache(maxsize=8)
def roll_dice(users: int, rounds: int, starts: int, seed: int, scales_power: bool) -> Dice:
    """Each kind has its own branch of the seed, so more rounds begin with the same ones."""
    thresholds = generator(seed, "agent", 0).logistic(size=(rounds, CHOICES, users, LANES))
    thresholds[0, :, :, 0] = 0
    if scales_power:  # Sending nearly nothing is a basin of its own, so one start gives up every level.
        thresholds[0, [STARVED, MUTED], :, -1] = -np.inf
    whims = np.empty((rounds, 3, 1, LANES))
    places = np.linspace(-1, 1, LANES)
    whims[:, 0], whims[:, 1], whims[:, 2] = (
        generator(seed, "agent", 1).normal(size=(rounds, 1, LANES)),
        places,
        abs(places),
    )
    offsets, kicks, chances = (
        generator(seed, "agent", 2).random((rounds, starts, 3, users, LANES)).transpose(2, 0, 1, 3, 4)
    )
    offsets[0, 0, :, 0] = 0
    kicks = (0.25 + 0.5 * kicks) * (chances < min(KICKED_USERS / users, 0.4))
    return Dice(thresholds, whims, 2 * math.pi * np.stack([offsets, kicks], 2))


def new_trace(users: int, draws: int = 1, rounds: int = 1) -> Trace:
    shapes = (2, FEATURES, users), (2, users, users), (CHOICES, users), (RESULTS, 1)
    return Trace(*(np.zeros((draws, rounds, *shape, LANES)) for shape in shapes))


class _Desk(NamedTuple):
    """What one thread works with."""

    memory: Real
    leaders: Real
    trace: Trace
    callback: Callback | None


class Search:
    """Finds the best design for each draw, under the scenario's own reward or under other prices.

    Args:
        scenario: a scenario or a preset's name.
        rule: what steers it; by default, the tuned constants.
        effort: how long it goes on; by default, one round of four starts.
        seed: which starts. Every draw has the same ones.
        threads: how many draws are searched at once; by default, one a core. The designs are the same on any number.

    Examples:
        >>> from polar_env import sample_channels, score_design
        >>> channels = sample_channels("indoor", 2, seed=0)
        >>> score_design("indoor", channels, Search("indoor").solve(channels)).feasible
        array([ True,  True])
    """

    def __init__(
        self,
        scenario: ScenarioLike,
        rule: Rule | None = None,
        effort: Effort | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.scenario = scenario = as_scenario(scenario)
        self.posing, users = Posing(scenario), scenario.num_users
        self.rule = rule or constant_rule(users / scenario.num_antennas, opening_steps(scenario))
        effort = effort or quick_effort(scenario)
        self.effort = effort if self.posing.setting.turns else effort._replace(starts=1)
        self.dice = roll_dice(
            users, self.effort.most_rounds, self.effort.starts, seed, self.posing.setting.scales_power
        )
        counter = Arena(lanes=0)
        new_work(counter, users, scenario.num_antennas, self.rule.steering.write.shape[1], len(self.rule.guide.read))
        self._numbers = counter.used
        # A user's own objective runs in Python, one call at a time.
        wanted = 1 if self.posing.is_own_objective else threads or usable_cores()
        self.threads = rows_within(budgets.SEARCH, 8 * LANES * self._numbers, wanted)
        self._slice = max(1, int(SLICE_WORK / (step_work(scenario) * min(effort.most_steps, 100 * effort.most_rounds))))
        self._desks = threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_desks"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _desks=threading.local())

    def solve(
        self,
        channels: Channels,
        prices: Prices | None = None,
        error: PerUser | None = None,
        *,
        trace: Trace | None = None,
        compiled: bool = True,
    ) -> Design:
        """The designs for channels [n, K, N, 2, 2].

        Args:
            prices: what each user's rate and harvest are worth; by default, the scenario's own reward.
            error: the variance [n, K] of each entry of the channel about `channels`. The mean reward is then maximised.
            trace: filled with what the guide saw, for training it.
            compiled: False runs the same source on NumPy, thousands of times more slowly.
        """
        draws, users, antennas = channels.shape[:3]
        batch = self.posing.batch(channels, prices, error)
        nodes = draws, users + antennas
        answers = Answer(
            np.zeros((draws, users, antennas), complex), np.zeros(nodes), np.zeros(nodes), np.ones((draws, users))
        )
        size = min(self._slice, -(-draws // (4 * self.threads))) if self.threads > 1 else self._slice

        def run(first: int) -> None:
            self._run(batch, error is not None, answers, first, min(first + size, draws), trace, compiled)

        if self.threads == 1 or draws <= 1:
            for first in range(0, draws, max(size, 1)):
                run(first)
        else:
            pool = ThreadPoolExecutor(self.threads)
            try:
                list(pool.map(run, range(0, draws, size)))
            finally:
                pool.shutdown(cancel_futures=True)
        return self.posing.design(answers)

    def _desk(self) -> _Desk:
        if not hasattr(self._desks, "desk"):
            block = np.zeros(LANES * self._numbers + CACHE_LINE)
            memory = block[-block.ctypes.data % CACHE_LINE // 8 + LANES :][: LANES * self._numbers].reshape(-1, LANES)
            callback = Callback(self.scenario, self.posing.harvest_units_w) if self.posing.is_own_objective else None
            self._desks.desk = _Desk(memory, np.zeros(LANES), new_trace(self.scenario.num_users), callback)
        return self._desks.desk

    def _run(
        self, batch: Batch, uncertain: bool, answers: Answer, first: int, stop: int, trace: Trace | None, compiled: bool
    ) -> None:
        memory, leaders, own_trace, callback = self._desk()
        setting = self.posing.setting._replace(uncertain=True) if uncertain else self.posing.setting
        if callback:
            setting, batch = setting._replace(callback=callback.address), batch._replace(exchange=callback.exchange)
            callback.error = None
        memory[0] = 0
        search = compiled_search if compiled else np.errstate(all="ignore")(search_batch)
        problem = setting, self.posing.nodes, batch, self.rule, self.effort, self.dice
        search(*problem, memory, leaders, trace or own_trace, answers, first, stop)
        if callback and callback.error:
            raise callback.error
