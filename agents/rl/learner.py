"""A Stable-Baselines3 algorithm behind the project's trainer."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.logger import Logger

from agents.rl.adapter import FormAgent
from agents.rl.agent import ALGORITHMS, policy_of, require_fit
from agents.rl.recipes import HIDDEN, RlRecipe
from agents.rl.sb3 import Predictor
from agents.rl.spread import spread_around
from agents.rl.training_env import TrainingEnv
from agents.training.learner import Learner
from agents.training.torch_state import (
    group,
    grouped,
    load_moments,
    load_weights,
    moments_of,
    usable_device,
    weights_of,
)
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario, budgets
from polar_env.arrays import Array
from polar_env.data.sampler import Pool, draws_within, generator
from polar_env.envs.varying import drawn_scenario

MOST_ENVS = 512
SPREAD_VALIDATIONS = 8


class RlLearner(Learner):
    """An iteration plays whole episodes from its own seed, then learns. Subclasses give the algorithm's settings."""

    name: ClassVar[str]

    def __init__(
        self, scenario: Scenario, recipe: RlRecipe, device: str, pool: Pool | None, start: Checkpoint | None
    ) -> None:
        self.scenario, self.recipe = scenario, recipe
        self.ranges = spread_around(scenario) if recipe.spread else {}
        self.details = self.network() | {"input_scaling": "none: observations are of order one", "ranges": self.ranges}
        if start:
            self._require_same_kind(start)
            self.details |= {name: start.details[name] for name in self.network()}
        envs = draws_within(scenario, budgets.WORKING, min(MOST_ENVS, recipe.episodes_per_iteration))
        self.tries = min(getattr(recipe, "tries", 1), envs)
        self.env = TrainingEnv(
            scenario, recipe.form, envs // self.tries, self.tries, pool, self.ranges, recipe.discount
        )
        self.steps = recipe.episodes_per_iteration // self.env.num_envs * scenario.slots
        """What each env plays in an iteration."""
        policy_class, keywords = policy_of(self.name, scenario, recipe.form, self.details)
        settings = self.settings()
        self.model = ALGORITHMS[self.name](
            policy_class,
            self.env,
            gamma=recipe.discount,
            batch_size=recipe.batch_size,
            seed=self._seed(0),
            device=usable_device(device),
            policy_kwargs=keywords | settings.pop("policy_kwargs", {}),
            **settings,
        )
        self.model.set_logger(Logger(None, []))
        if start:
            load_weights(self.model.policy, start.tensors)

    def network(self) -> dict[str, Any]:
        """The policy's kind and size, as a checkpoint's details give them."""
        return {"hidden": HIDDEN}

    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """The algorithm's own keywords."""

    @abstractmethod
    def optimisers(self) -> dict[str, torch.optim.Optimizer]:
        """The model's optimisers, by the names under which their state is saved."""

    def _require_same_kind(self, start: Checkpoint) -> None:
        for name in ("form", "spread"):
            if (trained := start.recipe.get(name, False)) != getattr(self.recipe, name):
                raise InputError(f"the {self.name} checkpoint was trained with {name}={trained}; set the same to go on")
        require_fit(start, self.scenario)

    def _seed(self, iteration: int) -> int:
        return int(generator(self.recipe.seed, "training", iteration).integers(2**31))

    def advance(self, iteration: int) -> tuple[float, int]:
        if not all(parameter.isfinite().all() for parameter in self.model.policy.parameters()):
            return math.nan, 0
        steps, rate = self.steps * self.env.num_envs, self.recipe.rate_at(iteration)
        self.model.set_random_seed(self._seed(iteration))
        self.model.set_env(self.env, force_reset=True)
        self.model.lr_schedule = lambda _: rate
        self.model.num_timesteps = (iteration - 1) * steps
        try:
            self.model.learn(steps, reset_num_timesteps=False, log_interval=None)
        except ValueError as error:  # Torch's distributions refuse parameters that are not finite.
            if "Expected parameter" not in str(error):
                raise
            return math.nan, 0
        return float(np.mean(self.env.means)), steps // self.scenario.slots

    def act(self, scenario: Scenario, observations: Array) -> Array:
        return FormAgent(scenario, Predictor(self.model.policy), self.recipe.form, ranges=self.ranges).act(observations)

    def validation_scenarios(self, scenario: Scenario) -> list[Scenario]:
        rng = generator(self.recipe.seed, "validation", 1)
        others = SPREAD_VALIDATIONS - 1 if self.ranges else 0
        return [scenario, *(drawn_scenario(scenario, self.ranges, rng) for _ in range(others))]

    def weights(self) -> dict[str, Array]:
        return weights_of(self.model.policy)

    def state(self) -> dict[str, Array]:
        return grouped(policy=self.weights(), **{name: moments_of(each) for name, each in self.optimisers().items()})

    def restore(self, state: dict[str, Array]) -> None:
        load_weights(self.model.policy, group(state, "policy"))
        for name, optimiser in self.optimisers().items():
            load_moments(optimiser, group(state, name))
