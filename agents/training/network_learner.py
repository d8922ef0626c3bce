"""Training any torch module from observations to actions, through the score or through whole rollouts."""

import math
from collections.abc import Iterator, MutableSequence
from contextlib import AbstractContextManager
from typing import Any, cast

import torch

from agents.training.gradient import GradientLearner
from agents.training.network_agent import forget, infer
from agents.training.recipes import NetworkRecipe
from agents.training.torch_state import seeded
from polar_env import Scenario, score
from polar_env.arrays import Array
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import generator
from polar_env.data.traces import Traces, episode_seeds

ROLLOUT_GRADIENT_NORM = 10.0
"""A gradient through many slots is now and then huge, and would swamp Adam's moments."""


class NetworkLearner(GradientLearner):
    """Subclasses give the network. It is in training mode for gradient steps, and in evaluation mode otherwise."""

    recipe: NetworkRecipe

    def advance(self, iteration: int) -> tuple[float, int]:
        self.network.train()
        with seeded(int(generator(self.recipe.seed, "training", iteration, 2).integers(2**63)), self.device):
            forget(self.network)
            if not self.scenario.sequential:
                return super().advance(iteration)
            self.max_gradient_norm, total = self.max_gradient_norm or ROLLOUT_GRADIENT_NORM, 0.0
            for rewards, extra in self._rollout(iteration):
                if not self.ascend(rewards.mean() - extra, iteration):
                    return math.nan, 0
                total += rewards.sum().item()
            return total / self.scenario.slots, self.recipe.batch_size

    def objective(self, iteration: int) -> tuple[torch.Tensor, float]:
        return self.objective_on(self.scenario, self.network, iteration)

    def objective_on(self, scenario: Scenario, network: torch.nn.Module, iteration: int) -> tuple[torch.Tensor, float]:
        """The mean reward of an iteration's draws less the network's own loss, and that reward."""
        channels, observations = self.batch(scenario, iteration)
        reward = cast(torch.Tensor, score(scenario, channels, network(observations)).reward).mean()
        return reward - _extra_loss(network, channels), reward.item()

    def episodes(self, count: int, *branch: int) -> Traces:
        """The episodes of one branch of the training stream."""
        pool: Any = self.pool
        return Traces(self.scenario, episode_seeds(generator(self.recipe.seed, "training", *branch), count), pool)

    def _rollout(self, iteration: int) -> Iterator[tuple[torch.Tensor, Any]]:
        """Play a batch of episodes. Yield each horizon's mean rewards [slots], and the network's own mean loss."""
        episodes, rewards, extra = self.episodes(self.recipe.batch_size, iteration), [], 0.0
        rollout = Rollout(episodes, like=torch.zeros((), device=self.device))
        for played, step in enumerate(rollout.play(self.network), 1):
            rewards.append(cast(torch.Tensor, step.outcome.reward).mean())
            extra = extra + _extra_loss(self.network, step.slot.channels)
            if len(rewards) == self.recipe.horizon or played == self.scenario.slots:
                yield torch.stack(rewards), extra / len(rewards)
                rollout.storage, rollout.pilot_phases = _detached((rollout.storage, rollout.pilot_phases))
                rewards, extra = [], 0.0
                _detach_memory(self.network)

    def reset(self) -> None:
        forget(self.network)

    def act(self, scenario: Scenario, observations: Array) -> Array:
        return infer(self.network.eval(), observations, self.device)

    def validating(self) -> AbstractContextManager[None]:
        return seeded(self.recipe.seed, self.device)


def _extra_loss(network: Any, channels: Any) -> Any:
    """What the network adds to the loss of its last call, once it is shown the true channels."""
    return network.extra_loss(channels) if hasattr(network, "extra_loss") else 0.0


def _detach_memory(network: torch.nn.Module) -> None:
    """Cut the gradient from what a network with memory keeps in its attributes and buffers."""
    for module in network.modules():
        for name, value in [*vars(module).items(), *module.named_buffers(recurse=False)]:
            if name not in _TORCH_ATTRIBUTES and (detached := _detached(value)) is not value:
                setattr(module, name, detached)


_TORCH_ATTRIBUTES = frozenset(vars(torch.nn.Module()))


def _detached(value: Any) -> Any:
    """`value` without its history. Lists, deques and dicts are changed in place."""
    if isinstance(value, torch.Tensor):
        return value if value.grad_fn is None else value.detach()
    if isinstance(value, tuple):
        items = [_detached(item) for item in value]
        if any(new is not old for new, old in zip(items, value, strict=True)):
            return getattr(value, "_make", tuple)(items)
    elif isinstance(value, MutableSequence | dict):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            value[key] = _detached(value[key])
    return value
