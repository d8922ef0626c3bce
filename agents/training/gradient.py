"""Learning without labels: Adam on the differentiable score, with fresh draws at every step."""

import math
from abc import abstractmethod
from typing import Any

import torch

from agents.training.learner import Learner
from agents.training.recipes import Recipe
from agents.training.torch_state import (
    group,
    grouped,
    load_moments,
    load_weights,
    moments_of,
    seeded,
    usable_device,
    weights_of,
)
from agents.training.weights_file import Checkpoint
from polar_env import Scenario
from polar_env.arrays import Array
from polar_env.data.sampler import ChannelSampler, Pool, generator


class GradientLearner(Learner):
    """Subclasses give the network and what it maximises."""

    betas = (0.9, 0.999)
    max_gradient_norm: float | None = None

    def __init__(
        self, scenario: Scenario, recipe: Recipe, device: str, pool: Pool | None, start: Checkpoint | None
    ) -> None:
        self.scenario, self.recipe, self.pool, self.device = scenario, recipe, pool, usable_device(device)
        with seeded(recipe.seed, self.device):
            self.network = self.build(start).to(self.device)
            if start:
                self.begin_from(start)
            self.most_draws = recipe.require_batch_fits(self.bytes_per_draw(scenario))
        parameters = list(self.network.parameters())
        fused = all(parameter.is_floating_point() for parameter in parameters)  # It takes no complex numbers.
        self.optimiser: torch.optim.Optimizer = torch.optim.Adam(parameters, betas=self.betas, fused=fused)

    @abstractmethod
    def bytes_per_draw(self, scenario: Scenario) -> int:
        """About what the backward pass holds for one draw."""

    @abstractmethod
    def build(self, start: Checkpoint | None) -> torch.nn.Module:
        """Set `details`, and return a network with fresh weights."""

    @abstractmethod
    def objective(self, iteration: int) -> tuple[torch.Tensor, float]:
        """What to maximise on this iteration's draws, and their mean reward."""

    def begin_from(self, start: Checkpoint) -> None:
        """Take the weights that are to be fine-tuned."""
        load_weights(self.network, start.tensors)

    def batch(self, scenario: Scenario, *branch: int) -> tuple[Any, Any]:
        """The channels and observations of one branch of the training stream, as tensors."""
        sampler = ChannelSampler(scenario, generator(self.recipe.seed, "training", *branch), self.pool)
        draws = sampler.draw(self.recipe.batch_size)
        return torch.from_numpy(draws.channels).to(self.device), torch.from_numpy(draws.observations).to(self.device)

    def advance(self, iteration: int) -> tuple[float, int]:
        objective, reward = self.objective(iteration)
        return (reward, self.recipe.batch_size) if self.ascend(objective, iteration) else (math.nan, 0)

    def ascend(self, objective: torch.Tensor, iteration: int) -> bool:
        """Take one step up the objective, unless it is not finite."""
        if not objective.isfinite():
            return False
        self.optimiser.zero_grad()
        (-objective).backward()
        most = self.max_gradient_norm
        if most is not None and not torch.nn.utils.clip_grad_norm_(self.network.parameters(), most).isfinite():
            return True  # A gradient that overflowed has no direction, so the step is left out.
        self.optimiser.param_groups[0]["lr"] = self.recipe.rate_at(iteration)
        self.optimiser.step()
        return True

    def weights(self) -> dict[str, Array]:
        return weights_of(self.network)

    def state(self) -> dict[str, Array]:
        return grouped(network=weights_of(self.network), optimiser=moments_of(self.optimiser))

    def restore(self, state: dict[str, Array]) -> None:
        load_weights(self.network, group(state, "network"))
        load_moments(self.optimiser, group(state, "optimiser"))
