"""A Stable-Baselines3 algorithm behind the project's trainer."""

import math
from abc import abstractmethod
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnvWrapper

from agents.rl.adapter import Sb3Agent, spaces_of
from agents.rl.agent import ALGORITHMS, HIDDEN, tied_fields
from agents.rl.vec_env import PolarVecEnv
from agents.training.checkpoint import Checkpoint
from agents.training.recipes import RlRecipe
from agents.training.torch_state import (
    group,
    grouped,
    load_moments,
    load_weights,
    moments_of,
    usable_device,
    weights_of,
)
from agents.training.trainer import Learner
from polar_env import InputError, Scenario
from polar_env.arrays import Array
from polar_env.data.sampler import Pool, draws_within, generator

MOST_ENVS = 512
MAX_INPUTS = 36_000
MAX_ROUND_BYTES = 2**27


class CentredRewards(VecEnvWrapper):
    """For learning only: rewards of order one, less `rzf`'s where the form gives it. No optimum moves."""

    def __init__(self, env: PolarVecEnv) -> None:
        super().__init__(env)
        scenario = env.scenario
        self.scale = 8 / (scenario.num_users + scenario.rate_penalty + scenario.harvest_penalty)
        self.means: list[float] = []

    def reset(self) -> Array:
        self.means = []
        return self.venv.reset()

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        observations, rewards, ended, infos = self.venv.step_wait()
        self.means.append(float(rewards.mean()))
        baselines = np.array([info.get("rzf_reward", 0.0) for info in infos], np.float32)
        return observations, (rewards - baselines) * self.scale, ended, infos


class RlLearner(Learner):
    """An episode is one step, so γ is 0. Subclasses give the algorithm's other settings."""

    name: ClassVar[str]

    def __init__(
        self, scenario: Scenario, recipe: RlRecipe, device: str, pool: Pool | None, start: Checkpoint | None
    ) -> None:
        self.recipe, self.details = (
            recipe,
            {"hidden": HIDDEN, "input_scaling": "none: observations are of order one"},
        )
        inputs, outputs = (space.shape[0] for space in spaces_of(scenario, recipe.form))
        if inputs > MAX_INPUTS:
            raise InputError(f"RL takes observations of up to {MAX_INPUTS} numbers, got {inputs}; use the compact form")
        self.episode_bytes = 4 * (inputs + outputs)
        if recipe.episodes_per_iteration * self.episode_bytes > MAX_ROUND_BYTES:
            raise InputError(
                f"episodes_per_iteration must be at most {MAX_ROUND_BYTES // self.episode_bytes} at this size"
            )
        envs = draws_within(scenario, 2**23, min(MOST_ENVS, recipe.episodes_per_iteration))
        self.steps = recipe.episodes_per_iteration // envs
        self.env = CentredRewards(PolarVecEnv(envs, scenario, recipe.form, channels=pool))
        self.model = ALGORITHMS[self.name](
            "MlpPolicy",
            self.env,
            gamma=0.0,
            batch_size=recipe.batch_size,
            seed=self._seed(0),
            device=usable_device(device),
            **self.settings(),
        )
        self.model.set_logger(Logger(None, []))
        if start:
            start.require(scenario, *tied_fields(recipe.form))
            load_weights(self.model.policy, start.tensors)

    @abstractmethod
    def settings(self) -> dict[str, Any]: ...

    @abstractmethod
    def optimisers(self) -> dict[str, torch.optim.Optimizer]: ...

    def _seed(self, iteration: int) -> int:
        return int(generator(self.recipe.seed, "training", iteration).integers(2**31))

    def advance(self, iteration: int) -> tuple[float, int]:
        if not all(parameter.isfinite().all() for parameter in self.model.policy.parameters()):
            return math.nan, 0
        episodes, rate = self.steps * self.env.num_envs, self.recipe.rate_at(iteration)
        self.model.set_random_seed(self._seed(iteration))
        self.model.lr_schedule = lambda _: rate
        self.model.num_timesteps, self.model._last_obs = (iteration - 1) * episodes, None
        try:
            self.model.learn(episodes, reset_num_timesteps=False, log_interval=None)
        except ValueError as error:  # Torch's distributions refuse parameters that are not finite.
            if "Expected parameter" not in str(error):
                raise
            return math.nan, 0
        return float(np.mean(self.env.means)), episodes

    def act(self, scenario: Scenario, observations: Array) -> Array:
        return Sb3Agent(scenario, self.model.policy).act(observations)

    def weights(self) -> dict[str, Array]:
        return weights_of(self.model.policy)

    def state(self) -> dict[str, Array]:
        return grouped(policy=self.weights(), **{name: moments_of(each) for name, each in self.optimisers().items()})

    def restore(self, state: dict[str, Array]) -> None:
        load_weights(self.model.policy, group(state, "policy"))
        for name, optimiser in self.optimisers().items():
            load_moments(optimiser, group(state, name))
