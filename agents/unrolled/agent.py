"""`unrolled-gnn` as an agent. It acts through the compiled search, and never imports torch."""

from typing import Annotated

import numpy as np
from pydantic import Field

from agents.optimiser.lanes.notation import LANES
from agents.optimiser.problem import Effort
from agents.optimiser.search import quick_effort
from agents.optimiser.solver import SearchingSolver
from agents.optimiser.starting import Dice
from agents.training.checkpoint import TrainedOptions, load
from agents.training.weights_file import Checkpoint
from agents.unrolled.network import OPENING_STEPS, Weights, initial_weights, is_version_1, migrated, rule_of
from polar_env import InputError, Scenario

NAME = "unrolled-gnn"


class UnrolledOptions(TrainedOptions):
    starts: Annotated[int, Field(ge=1, le=1024)] | None = None
    """A fixed number of starts for each draw; by default the network says when to stop."""
    layers: Annotated[int, Field(ge=1, le=1000)] = OPENING_STEPS
    """The steps with which the network opens each start."""


def effort_of(scenario: Scenario, starts: int | None = None) -> Effort:
    if starts is None:
        return quick_effort(scenario)._replace(most_rounds=24, worthwhile=2e-3)
    rounds = -(-starts // LANES)
    return quick_effort(scenario)._replace(starts=1, least_rounds=rounds, most_rounds=rounds, most_steps=np.inf)


def weights_in(checkpoint: Checkpoint, scenario: Scenario) -> Weights:
    """A checkpoint's weights, in this version of the network."""
    weights, fresh = checkpoint.tensors, initial_weights(np.random.default_rng(0))
    if is_version_1(weights):
        weights = migrated(weights, fresh)
    if {name: array.shape for name, array in weights.items()} != {name: array.shape for name, array in fresh.items()}:
        raise InputError(f"the checkpoint does not fit the {NAME} network")
    return weights


class UnrolledSolver(SearchingSolver):
    """The search, steered by the network with the given weights."""

    def __init__(self, scenario: Scenario, options: UnrolledOptions, weights: Weights) -> None:
        rule = rule_of(weights, scenario, options.layers)
        super().__init__(scenario, options, rule, effort_of(scenario, options.starts))
        if options.starts and options.starts < LANES:  # The spare lanes repeat the others.
            self.search.dice = Dice(*(each.take(np.arange(LANES) % options.starts, -1) for each in self.search.dice))


class UnrolledGnn(UnrolledSolver):
    """A graph network that guides the search. One checkpoint serves every scenario."""

    options_class = UnrolledOptions

    def __init__(self, scenario: Scenario, options: UnrolledOptions) -> None:
        checkpoint = load(NAME, scenario, options.checkpoint)
        self.checkpoint_notes, self.trained_on = checkpoint.notes(scenario), checkpoint.trained_on
        super().__init__(scenario, options, weights_in(checkpoint, scenario))
