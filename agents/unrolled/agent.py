"""`unrolled-gnn` as an agent. It acts through the compiled search, and never imports torch."""

from typing import Annotated

import numpy as np
from pydantic import Field

from agents.estimators.estimate import Estimate
from agents.estimators.solver import EstimatorOptions, PlainSolver
from agents.optimiser import guide
from agents.optimiser.constants import advised
from agents.optimiser.lanes.notation import LANES
from agents.optimiser.prices import unequal_prices
from agents.optimiser.problem import Effort
from agents.optimiser.random_numbers import RandomNumbers
from agents.optimiser.search import Search, initial_steps, quick_effort, starts_a_lane, step_work
from agents.training.checkpoint import TrainedOptions, load
from agents.training.weights_file import Checkpoint
from agents.unrolled.network import Weights, initial_weights, is_version_1, migrated, rule_of
from polar_env import Design, InputError, Scenario

NAME = "unrolled-gnn"
WORTHWHILE, COST_EXPONENT = 2.75e-6, 0.75
"""A second round must be expected to gain this share of the reward, times the work of a step to this power."""
EXPLORING = {
    guide.UNPROTECTED: {guide.ONE: 2.0},
    guide.REGRET: {guide.ONE: -2.5, guide.ROUNDS: 2.5, guide.PRESSURE: 2, guide.HARVEST_PRICE: 3, guide.CROWDING: 1},
}
"""Added to the guide's advice when acting, and chosen on validation draws. Training plays down large gains, which are
rare. Acting should not miss them, so it accepts interference more often, and goes on for longer where harvesting is
dear or a draw has already proved hard."""


class UnrolledOptions(TrainedOptions, EstimatorOptions):
    starts: Annotated[int, Field(ge=1, le=1024)] | None = None
    """A fixed number of starts for each draw; by default the network says when to stop."""
    layers: Annotated[int, Field(ge=1, le=1000)] | None = None
    """The steps with which the network initialises each start; by default 4 more than the users, up to 16."""


def effort_of(scenario: Scenario, starts: int | None = None) -> Effort:
    if starts is None:
        worthwhile = WORTHWHILE * step_work(scenario) ** COST_EXPONENT
        return quick_effort(scenario)._replace(
            starts=starts_a_lane(scenario), most_rounds=24, outer_iterations=20, worthwhile=worthwhile
        )
    rounds = -(-starts // LANES)
    return quick_effort(scenario)._replace(starts=1, least_rounds=rounds, most_rounds=rounds, most_steps=np.inf)


def weights_in(checkpoint: Checkpoint, scenario: Scenario) -> Weights:
    """A checkpoint's weights, in this version of the network."""
    weights, fresh = checkpoint.tensors, initial_weights(np.random.default_rng(0))
    if is_version_1(weights):
        weights = migrated(weights, load(NAME, scenario, None).tensors)
    if {name: array.shape for name, array in weights.items()} != {name: array.shape for name, array in fresh.items()}:
        raise InputError(f"the checkpoint does not fit the {NAME} network")
    return weights


class UnrolledSolver(PlainSolver):
    """The search, steered by the network with the given weights."""

    def __init__(self, scenario: Scenario, options: UnrolledOptions, weights: Weights) -> None:
        super().__init__(scenario, options)
        rule = advised(rule_of(weights, self.plain, options.layers or initial_steps(self.plain)), EXPLORING)
        self.search = Search(self.plain, rule, effort_of(self.plain, options.starts), options.seed, options.threads)
        self.threads, self.prices = self.search.threads, unequal_prices(self.problem)
        if options.starts and options.starts < LANES:  # The spare lanes repeat the others.
            self.search.randoms = RandomNumbers(
                *(each.take(np.arange(LANES) % options.starts, -1) for each in self.search.randoms)
            )

    def solve_plain(self, estimate: Estimate) -> Design:
        return self.search.solve(estimate.mean, self.prices, estimate.variance, own_error=estimate.own_variance)


class UnrolledGnn(UnrolledSolver):
    """A graph network that guides the search. One checkpoint serves every scenario."""

    options_class = UnrolledOptions

    def __init__(self, scenario: Scenario, options: UnrolledOptions) -> None:
        checkpoint = load(NAME, scenario, options.checkpoint)
        super().__init__(scenario, options, weights_in(checkpoint, scenario))
        self.checkpoint_notes = checkpoint.notes(scenario)
        if checkpoint.trained_on is not None:
            self.trained_on = checkpoint.trained_on | self.trained_on
