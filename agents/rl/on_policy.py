"""Training `ppo`."""

from collections.abc import Generator
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.type_aliases import RolloutBufferSamples

from agents.rl.learner import RlLearner
from polar_env.arrays import Array
from polar_env.envs.forms.table import view_class

GRAPH = {"width": 48, "layers": 3}


class TriesBuffer(RolloutBuffer):
    """A rollout buffer for envs of which each `tries` neighbours meet the same draws.

    An advantage is taken relative to the mean of its neighbours' at that step. Their actions are independent of its
    own, so the policy gradient keeps its direction and loses the noise that the draw and the critic add.
    """

    def __init__(self, *arguments: Any, tries: int, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.tries = tries

    def compute_returns_and_advantage(self, last_values: torch.Tensor, dones: Array) -> None:
        super().compute_returns_and_advantage(last_values, dones)
        together = self.advantages.reshape(-1, self.tries)
        self.advantages = (together - together.mean(1, keepdims=True)).reshape(self.advantages.shape)

    def get(self, batch_size: int | None = None) -> Generator[RolloutBufferSamples, None, None]:
        """Shuffled batches in which neighbours stay together, so that a policy can work on their draw once."""
        count = self.buffer_size * self.n_envs
        order = np.random.permutation(np.arange(count).reshape(-1, self.tries)).ravel()
        fields = self.observations, self.actions, self.values, self.log_probs, self.advantages, self.returns
        steps = [field.reshape(count, *field.shape[2:]) for field in fields]
        for rows in np.split(order, range(batch_size or count, count, batch_size or count)):
            yield RolloutBufferSamples(*(self.to_torch(field[rows], copy=False) for field in steps))


class PpoLearner(RlLearner):
    """PPO, on a graph network where the form has features for each user."""

    name = "ppo"

    def network(self) -> dict[str, Any]:
        return {"graph": GRAPH} if view_class(self.recipe.form, self.scenario).layout else super().network()

    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = {
            "n_steps": self.steps,
            "n_epochs": self.recipe.updates,
            "policy_kwargs": {"log_std_init": -2.5 if self.recipe.form == "per-user" else -1.5},
            # Over the full action's many numbers, PPO diverges unless each round's change is held.
            "target_kl": 0.1 if self.recipe.form == "full" else None,
        }
        if self.tries > 1:
            settings |= {"rollout_buffer_class": TriesBuffer, "rollout_buffer_kwargs": {"tries": self.tries}}
        return settings

    def optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"optimiser": self.model.policy.optimizer}
