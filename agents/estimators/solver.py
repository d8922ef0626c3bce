"""What stands in front of every one-step solver: an estimator, and the transform to the plain problem."""

from abc import abstractmethod
from pathlib import Path
from typing import Annotated, ClassVar, Literal

import numpy as np

from agents.base import Options, Solver
from agents.estimators.estimate import Estimate, Estimator
from agents.estimators.lmmse import Lmmse, training_draws
from agents.estimators.sparse import Sparse
from polar_env import Design, InputError, Scenario
from polar_env.arrays import Channels
from polar_env.data.files import ChannelFile
from polar_env.data.seen import SeenDraws
from polar_env.model.checks import checked
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.estimation import posterior
from polar_env.settings import Lowercase


class EstimatorOptions(Options):
    """The options of every one-step solver."""

    estimator: Annotated[Literal["white", "lmmse", "sparse"], Lowercase] | None = None
    """How noise is removed from an estimate; by default `sparse` for `multistart`, and `white` for the rest."""
    training_file: str | Path | None = None
    """A channel file whose covariance `lmmse` takes, in place of the model's."""


class EstimatingSolver(Solver):
    """A solver that plans on an estimator's view of each slot alone."""

    options_class: ClassVar[type[Options]] = EstimatorOptions
    default_estimator = "white"

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        asked = options if isinstance(options, EstimatorOptions) else EstimatorOptions()
        if scenario.sounding == "one-round":
            raise InputError("a one-step solver cannot choose its pilots, which sounding=one-round needs; use kalman")
        if asked.estimator and not scenario.observes_estimate:
            raise InputError(f"estimator={asked.estimator} has no effect without pilot_power_dbm or estimation_nmse_db")
        if asked.training_file is not None and asked.estimator != "lmmse":
            raise InputError("training_file has no effect without estimator=lmmse")
        self.trained_on: SeenDraws | None = None
        self.estimator: Estimator | None = None
        """None for `white`, which is the model's own `posterior`."""
        if asked.training_file is not None:
            file = ChannelFile(asked.training_file, scenario)
            self.estimator, self.trained_on = Lmmse(scenario, file.chunks()), SeenDraws.of(file.chunks())
        elif asked.estimator == "lmmse":
            self.estimator = Lmmse(scenario, training_draws(scenario, options.seed))
        elif scenario.observes_estimate and (asked.estimator or self.default_estimator) == "sparse":
            self.estimator = Sparse(scenario)

    def estimate(self, channels: Channels) -> Estimate:
        """What the observed channels [n, K, N, 2, 2] say about the true ones."""
        channels = checked("channels", channels, (*np.shape(channels)[:1], *self.scenario.channel_shape), "fiuc")
        channels = channels.astype(complex, copy=False)
        if not self.scenario.observes_estimate:
            return Estimate(channels)
        return self.estimator(channels) if self.estimator else Estimate(*posterior(self.scenario, channels))


class PlainSolver(EstimatingSolver):
    """Solves the scenario's `EquivalentProblem`, and so knows nothing of pilots, losses or other kinds of antenna."""

    def __init__(self, scenario: Scenario, options: Options) -> None:
        super().__init__(scenario, options)
        self.problem = equivalent_problem(scenario)
        self.plain = self.problem.scenario

    def solve(self, channels: Channels) -> Design:
        return self.problem.design(self.solve_plain(self.estimate(channels).for_plain(self.problem)))

    @abstractmethod
    def solve_plain(self, estimate: Estimate) -> Design:
        """Designs for the scenario `plain`."""
