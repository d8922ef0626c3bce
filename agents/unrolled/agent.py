"""`unrolled-gnn` as an agent. On the CPU it runs on NumPy, and never imports torch."""

from typing import Annotated

import numpy as np
from pydantic import Field

from agents.optimiser.iteration import Problem
from agents.optimiser.search import Best, Stage, crowding, search
from agents.optimiser.searching import SearchingSolver
from agents.training.checkpoint import TrainedOptions, load
from agents.unrolled.steering import LearnedRule, initial_parameters
from polar_env import Design, InputError, Scenario
from polar_env.arrays import Array, total

QUICK_OPENING_STEPS = 12
EASY_RATE = 4.0
"""Where every user gets this many bit/s/Hz, the first layer's powers and nulls are already near the best."""
CROWDED = 0.75
"""Users for each antenna."""
TIGHT_DEMAND, STRICT_PENALTY = 0.95, 20.0
"""The search is slow to settle where harvesting alone asks for about the whole transmitter, and is dear to miss."""


class UnrolledOptions(TrainedOptions):
    starts: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Starts for each draw, of which the poor ones are dropped on the way; by default, set by the scenario."""
    layers: Annotated[int, Field(ge=1, le=1000)] | None = None
    """Layers that the best start runs; by default, set by the scenario."""


def is_roomy(scenario: Scenario) -> bool:
    """Whether one start and one layer usually suffice: few users, many antennas, and the plain model."""
    plain = (scenario.csi_uncertainty, scenario.phase_bits, scenario.estimation_nmse_db, scenario.harvester)
    few = scenario.num_users <= min(4, scenario.num_antennas / 4)
    return few and plain == (0, None, None, "linear") and scenario.polarization == "adaptive"


class UnrolledSolver(SearchingSolver):
    """The search, steered by the network with the given parameters. By default, hard draws get more effort."""

    STARTS, LAYERS = 8, 18
    LONGER = 24, 48

    def __init__(self, scenario: Scenario, options: UnrolledOptions, parameters: dict[str, Array]) -> None:
        super().__init__(scenario, options)
        self.rule, self.seed = LearnedRule(parameters), options.seed
        self.quick_rule = LearnedRule(parameters, QUICK_OPENING_STEPS)
        # A fixed polarization or a crowded array more often puts a threshold out of reach.
        scale = 2 if scenario.polarization != "adaptive" or crowding(scenario) > CROWDED else 1
        starts, layers = options.starts or scale * self.STARTS, options.layers or scale * self.LAYERS
        self.stages, self.longer_stages = self._stages(starts, layers), self._stages(*self.LONGER)
        self.polishing_steps = 14 * layers
        by_default = options.starts is None and options.layers is None
        self.quick_first = by_default and is_roomy(scenario)
        self.longer_if_tight = by_default and scale == 1 and scenario.harvest_penalty > STRICT_PENALTY

    def _stages(self, starts: int, layers: int) -> list[Stage]:
        cuts = np.diff(np.ceil(layers * np.array([0, 0.15, 0.44, 1])))
        stages = zip((starts, starts * 0.375, starts / 8), cuts, strict=True)
        return self.within_memory([stage for stage in stages if stage[1]])

    def bytes_per_draw(self) -> int:
        return super().bytes_per_draw() * (2 if self.quick_first else self.stages[0].starts)

    def problem(self, channels: Array) -> Problem:
        return self.rule.problem(self.scenario, channels)

    def find(self, problem: Problem) -> Best:
        if self.quick_first:
            best = search(problem, self.quick_rule, [Stage(1, 1)], self.seed)
            hard = ~(best.penalty_free & (best.rates >= EASY_RATE).all(-1))
            if not hard.any():
                return best
            self._search_again(problem, best, hard, self.stages)
            hard = ~best.penalty_free
        else:
            best, hard = search(problem, self.rule, self.stages, self.seed), True
        if self.longer_if_tight:
            tight = total(problem.floor_input_w / problem.ports.gains()) > TIGHT_DEMAND
            self._search_again(problem, best, tight & hard, self.longer_stages)
        return best

    def _search_again(self, problem: Problem, best: Best, draws: Array, stages: list[Stage]) -> None:
        """Improve `best` in place, on the draws that this mask picks."""
        if draws.any():
            found = search(problem.take(draws), self.rule, stages, self.seed).or_better(best.take(draws))
            for field, values in zip(best, found, strict=True):
                field[draws] = values


class UnrolledGnn(UnrolledSolver):
    """A graph network that steers the optimiser. One checkpoint serves every scenario."""

    options_class = UnrolledOptions

    def __init__(self, scenario: Scenario, options: UnrolledOptions) -> None:
        tensors = load("unrolled-gnn", scenario, options.checkpoint).tensors
        expected = initial_parameters(np.random.default_rng(0))
        if {name: array.shape for name, array in tensors.items()} != {n: a.shape for n, a in expected.items()}:
            raise InputError("the checkpoint does not fit the unrolled-gnn network")
        self.device = None
        if options.device != "cpu":
            from agents.training.torch_state import on_device

            self.device = options.device
            tensors = {name: on_device(array, options.device) for name, array in tensors.items()}
        super().__init__(scenario, options, tensors)

    def solve(self, channels: Array) -> Design:
        if self.device is None:
            return super().solve(channels)
        from agents.training.torch_state import on_device

        return Design(*(field.numpy(force=True) for field in super().solve(on_device(channels, self.device))))
