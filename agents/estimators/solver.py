"""What stands in front of every one-step solver: an estimator, and the transform to the plain problem."""

from abc import abstractmethod

import numpy as np

from agents.base import Options, Solver
from agents.estimators.estimate import Estimate
from polar_env import Design, InputError, Scenario
from polar_env.arrays import Channels
from polar_env.model.checks import checked
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.estimation import posterior


class EstimatingSolver(Solver):
    """A solver that plans on an estimator's view of each slot alone."""

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        if scenario.sounding == "one-round":
            raise InputError("a one-step solver cannot choose its pilots, which sounding=one-round needs; use kalman")

    def estimate(self, channels: Channels) -> Estimate:
        """What the observed channels [n, K, N, 2, 2] say about the true ones."""
        channels = checked("channels", channels, (*np.shape(channels)[:1], *self.scenario.channel_shape), "fiuc")
        channels = channels.astype(complex, copy=False)
        return Estimate(*posterior(self.scenario, channels)) if self.scenario.observes_estimate else Estimate(channels)


class PlainSolver(EstimatingSolver):
    """Solves the scenario's `EquivalentProblem`, and so knows nothing of pilots, losses or other kinds of antenna."""

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        self.problem = equivalent_problem(scenario)
        self.plain = self.problem.scenario

    def solve(self, channels: Channels) -> Design:
        mean, *variances = self.estimate(channels)
        variances = [None if each is None else self.problem.variance(each) for each in variances]
        return self.problem.design(self.solve_plain(Estimate(self.problem.channels(mean), *variances)))

    @abstractmethod
    def solve_plain(self, estimate: Estimate) -> Design:
        """Designs for the scenario `plain`."""
