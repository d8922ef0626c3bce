"""The search, as Python calls it."""

import math
import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import numpy as np

from agents.optimiser.augmented_lagrangian import Answer
from agents.optimiser.callback import Callback
from agents.optimiser.constants import constant_rule
from agents.optimiser.guide import CHOICES, FEATURES
from agents.optimiser.lanes.notation import LANES, Arena
from agents.optimiser.prices import Prices
from agents.optimiser.problem import Effort
from agents.optimiser.random_numbers import random_numbers_for
from agents.optimiser.rounds import RESULTS, Batch, Trace, search_batch
from agents.optimiser.scaling import SUPPORT, Scaling
from agents.optimiser.starts import Rule
from agents.optimiser.workspace import new_workspace
from polar_env import Design, InputError, Scenario, budgets
from polar_env.arrays import Channels, PerUser, Real, rows_within
from polar_env.compiling import kernel
from polar_env.model.scenario import ScenarioLike, as_scenario

compiled_search = kernel(search_batch, ("agents.optimiser.lanes.machine", "agents.optimiser.lanes.elementary"))
CACHE_LINE = 64
COARSE_BITS = 3
"""A finer grid of phases is searched by rounding alone."""
QUICK_WORK = 2.3e6
BRIEF_WORK = 1e8
"""The most work, in the units of `step_work`, that is done in the caller's thread, where Ctrl-C must wait for it."""


def step_work(scenario: Scenario) -> float:
    """About the complex multiplications of one step."""
    users, antennas = scenario.num_users, scenario.num_antennas
    return users * users * (antennas + 2 * users) + 10 * users * antennas + 150 * users + 600


def quick_effort(scenario: Scenario) -> Effort:
    """One round of four starts."""
    most_steps = max(QUICK_WORK / step_work(scenario), 25.0)
    return Effort(1, 1, 1, worthwhile=1.0, tolerance=7e-4, most_steps=most_steps, inner_steps=16, outer_iterations=12)


def initial_steps(scenario: Scenario) -> int:
    """More users take longer to make room for each other."""
    return min(scenario.num_users + 4, 16)


def starts_a_lane(scenario: Scenario) -> int:
    """The phases have more local optima as users crowd the array, and initialising is much cheaper than refining."""
    return max(
        1,
        min(round(scenario.num_users**2 / (3 * scenario.num_antennas)), 3, int(quick_effort(scenario).most_steps / 40)),
    )


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def new_trace(users: int, draws: int = 1, rounds: int = 1) -> Trace:
    shapes = (2, FEATURES, users), (2, users, users), (CHOICES, users), (RESULTS, 1)
    return Trace(*(np.zeros((draws, rounds, *shape, LANES)) for shape in shapes))


class _ThreadWorkspace(NamedTuple):
    """What one thread works with."""

    memory: Real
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
        SUPPORT.require(scenario, "the search, which this agent or form runs,")
        self.scaling, users = Scaling(scenario), scenario.num_users
        self.rule = rule or constant_rule(users / scenario.num_antennas, initial_steps(scenario))
        effort = effort or quick_effort(scenario)
        self.rule.check()
        if min(effort.starts, effort.most_rounds, effort.inner_steps, effort.outer_iterations) < 1:
            raise InputError(f"an effort needs at least one start, round, iteration and step, got {effort}")
        self.effort = effort if self.scaling.setting.turns else effort._replace(starts=1)
        self.randoms = random_numbers_for(
            users,
            self.effort.most_rounds,
            self.effort.starts,
            seed,
            self.scaling.setting.scales_power,
            self.scaling.grid_step >= 2 * math.pi / 2**COARSE_BITS,
        )
        counter = Arena(lanes=0)
        new_workspace(
            counter, users, scenario.num_antennas, self.rule.phase_rule.write.shape[1], len(self.rule.guide.read)
        )
        self._numbers = counter.used
        # A user's own objective runs in Python, one call at a time.
        wanted = 1 if self.scaling.is_own_objective else threads or usable_cores()
        self.threads = rows_within(budgets.SEARCH, 8 * LANES * self._numbers, wanted)
        self._work = step_work(scenario) * min(effort.most_steps, 100 * effort.most_rounds)
        self._workspaces = threading.local()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_workspaces"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _workspaces=threading.local())

    def solve(
        self,
        channels: Channels,
        prices: Prices | None = None,
        error: PerUser | None = None,
        *,
        own_error: PerUser | None = None,
        trace: Trace | None = None,
        compiled: bool = True,
    ) -> Design:
        """The designs for channels [n, K, N, 2, 2].

        Args:
            prices: what each user's rate and harvest are worth; by default, the scenario's own reward.
            error: the variance [n, K] of each entry of the channel about `channels`. The mean reward is then maximised.
            own_error: for an error that is not white, its variance [n, K] along each user's own beam. `error` is then
                its variance along the others.
            trace: filled with what the guide saw, for training it.
            compiled: False runs the same source on NumPy, thousands of times more slowly.

        Raises:
            InputError: if an array has another shape or is not finite, or a price, level or variance is negative.
        """
        answers = self.answers(channels, prices, error, own_error=own_error, trace=trace, compiled=compiled)
        return self.scaling.design(answers)

    def answers(
        self,
        channels: Channels,
        prices: Prices | None = None,
        error: PerUser | None = None,
        *,
        own_error: PerUser | None = None,
        trace: Trace | None = None,
        compiled: bool = True,
    ) -> Answer:
        """`solve`, in the search's own units, and with the merits of each draw's best starts."""
        batch = self.scaling.batch(channels, prices, error, own_error)
        draws, _, users, antennas = batch.ports.shape
        if trace is not None:
            for name, given, usual in zip(Trace._fields, trace, new_trace(users), strict=True):
                if given.shape[2:] != usual.shape[2:] or not given.size or given.dtype != usual.dtype:
                    raise InputError(f"the trace's {name} must be as new_trace({users}) makes them")
        nodes = draws, users + antennas
        beams, splits = np.zeros((draws, users, antennas), complex), np.ones((draws, users))
        answers = Answer(beams, np.zeros(nodes), np.zeros(nodes), splits, np.zeros((draws, LANES)))
        size = max(1, -(-draws // (4 * self.threads)) if self.threads > 1 else draws)

        def run(first: int) -> None:
            self._run(batch, error is not None, answers, first, min(first + size, draws), trace, compiled)

        if (self.threads == 1 or draws == 1) and draws * self._work <= BRIEF_WORK:
            run(0)
            return answers
        # Compiled code does not hear Ctrl-C, so this thread waits for it, and tells the others.
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                for running in [pool.submit(run, first) for first in range(0, draws, size)]:
                    while wait([running], timeout=0.2).not_done:  # On Windows, only a wait that ends is interrupted.
                        pass
                    running.result()
            finally:
                batch.interrupted[0] = 1
        return answers

    def _workspace(self) -> _ThreadWorkspace:
        if not hasattr(self._workspaces, "workspace"):
            block = np.zeros(LANES * self._numbers + CACHE_LINE)
            memory = block[-block.ctypes.data % CACHE_LINE // 8 + LANES :][: LANES * self._numbers].reshape(-1, LANES)
            callback = Callback(self.scenario, self.scaling.harvest_units_w) if self.scaling.is_own_objective else None
            self._workspaces.workspace = _ThreadWorkspace(memory, new_trace(self.scenario.num_users), callback)
        return self._workspaces.workspace

    def _run(
        self, batch: Batch, uncertain: bool, answers: Answer, first: int, stop: int, trace: Trace | None, compiled: bool
    ) -> None:
        memory, own_trace, callback = self._workspace()
        setting = self.scaling.setting._replace(uncertain=True) if uncertain else self.scaling.setting
        if callback:
            setting, batch = setting._replace(callback=callback.address), batch._replace(exchange=callback.exchange)
            callback.error = None
        memory[0] = 0
        search = compiled_search if compiled else np.errstate(all="ignore")(search_batch)
        problem = setting, self.scaling.nodes, batch, self.rule, self.effort, self.randoms
        search(*problem, memory, trace or own_trace, answers, first, stop)
        if callback and callback.error:
            raise callback.error
