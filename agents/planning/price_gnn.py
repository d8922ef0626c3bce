"""`price-gnn` as an agent. It acts on NumPy, and never imports torch."""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.special import expit

from agents.planning.curves import curve_prices, default_curves
from agents.planning.features import Graph, Memory
from agents.planning.network import Weights, curve_numbers, initial_weights, price_logits
from agents.planning.planner import LookaheadOptions, LookaheadPlanner
from agents.planning.prices import PriceCurves
from agents.planning.reserves import Reserves, penalties, price_unit
from agents.training.checkpoint import TrainedOptions, load
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario
from polar_env.arrays import Channels, PerUser, Real

NAME = "price-gnn"


class PriceGnnOptions(TrainedOptions, LookaheadOptions):
    """The options of `price-gnn`."""

    drift_weight: Annotated[float, Field(ge=0, lt=1)] = 0.35
    """The weight of `drift-plus-penalty`'s curves in a geometric mean with the network's; 0 is the network alone."""


def weights_in(checkpoint: Checkpoint) -> Weights:
    """A checkpoint's tensors, if they are this network's."""
    expected = initial_weights(np.random.default_rng(0))
    if {name: each.shape for name, each in checkpoint.tensors.items()} != {n: w.shape for n, w in expected.items()}:
        raise InputError(f"the checkpoint does not fit the {NAME} network")
    return checkpoint.tensors


class NetworkPlanner(LookaheadPlanner):
    """Prices each reserve at penalty·sigmoid(curve), for the curves that a network with the given weights draws.

    The learned slopes are those of a perfect search. With the quick one, prices drawn part of the way toward the tuned
    curves of `drift-plus-penalty` earn more.
    """

    remembers = True
    graph: Graph
    reserves: Reserves
    """Those of the latest slot."""

    def __init__(self, scenario: Scenario, options: PriceGnnOptions, weights: Weights) -> None:
        super().__init__(scenario, options)
        self.weights, unit = weights, price_unit(scenario)
        self.offsets = np.log(unit / (penalties(scenario) + unit))
        """[2, 1]: added to the curves, so that they are in the objective's own unit."""
        self._drift_weight, self._drift_curves = options.drift_weight, default_curves(scenario)[None]

    def reset(self) -> None:
        super().reset()
        self._memory = Memory(self.scenario)

    def price_curves(self, reserves: Reserves, channels: Channels, error: PerUser) -> PriceCurves:
        self.reserves, self.graph = reserves, self._memory.graph(reserves, channels, error)
        self._numbers = curve_numbers(self.weights, self.graph)
        return self.curves

    def curves(self, fill: Real) -> Real:
        """Each reserve's price in an endless episode, if it ends the latest slot with the fills [..., n, 2, K]."""
        learned = self.reserves.penalty * expit(price_logits(self._numbers, fill) + self.offsets)
        tuned = np.minimum(curve_prices(self._drift_curves, fill), self.reserves.penalty)
        return learned ** (1 - self._drift_weight) * tuned**self._drift_weight


class PriceGnn(NetworkPlanner):
    """A graph network with memory that learned what each user's stored energy and buffer room are worth.

    Examples:
        >>> import agents, gymnasium
        >>> observation, _ = gymnasium.make("PolarSWIPTSequential-v0", scenario="office").reset(seed=0)
        >>> agent = agents.make("price-gnn", "office")
        >>> action = agent.act(observation)
        >>> bool((agent.curves(np.zeros((1, 2, 4))) > agent.curves(np.ones((1, 2, 4)))).all())
        True
    """

    options_class = PriceGnnOptions

    def __init__(self, scenario: Scenario, options: PriceGnnOptions) -> None:
        checkpoint = load(NAME, scenario, options.checkpoint)
        self.checkpoint_notes, self.trained_on = checkpoint.notes(scenario), checkpoint.trained_on
        super().__init__(scenario, options, weights_in(checkpoint))
