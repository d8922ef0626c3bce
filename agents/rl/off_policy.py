"""Training `sac` and `td3`."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import VectorizedActionNoise

from agents.rl.learner import RlLearner
from agents.training.torch_state import group, grouped
from polar_env import budgets
from polar_env.arrays import Array, rows_within

MOST_BUFFERED = 2**16
FAR_SIGHTED = {"n_steps": 16, "tau": 0.02}
"""Stored energy pays off tens of slots later, and one-step targets would take too long to carry that back."""


class OffPolicyLearner(RlLearner):
    """An algorithm with a replay buffer, which is part of the state that a run resumes from."""

    gradient_steps = 0
    """How many have been taken."""

    def settings(self) -> dict[str, Any]:
        step_bytes = self.recipe.step_bytes(self.scenario) * (2 if self.scenario.sequential else 1)
        return (FAR_SIGHTED if self.recipe.discount else {}) | {
            "buffer_size": rows_within(budgets.REPLAY_BUFFER, step_bytes, MOST_BUFFERED),
            "learning_starts": 0,
            "train_freq": self.steps,
            "gradient_steps": self.recipe.updates,
        }

    def optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"actor": self.model.actor.optimizer, "critic": self.model.critic.optimizer}

    def advance(self, iteration: int) -> tuple[float, int]:
        self.gradient_steps = iteration * self.recipe.updates
        return super().advance(iteration)

    def _buffered(self) -> list[str]:
        """With γ = 0, what follows a step does not count."""
        following = ["next_observations", "dones", "timeouts"] if self.recipe.discount else []
        return ["observations", "actions", "rewards", *following]

    def state(self) -> dict[str, Array]:
        buffer = self.model.replay_buffer
        counts = np.array([buffer.pos, buffer.full, self.gradient_steps])
        return super().state() | grouped(
            buffer={name: getattr(buffer, name) for name in self._buffered()} | {"counts": counts}
        )

    def restore(self, state: dict[str, Array]) -> None:
        buffer, saved = self.model.replay_buffer, group(state, "buffer")
        buffer.pos, buffer.full, self.gradient_steps = saved["counts"].tolist()
        for name in self._buffered():
            getattr(buffer, name)[:] = saved[name]
        # TD3 moves its actor at every second step. A step whose result is then overwritten sets that count's parity.
        if self.gradient_steps % 2:
            self.model.train(gradient_steps=1, batch_size=1)
        super().restore(state)


class SacLearner(OffPolicyLearner):
    """SAC, with a small fixed weight on entropy."""

    name = "sac"

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"ent_coef": 0.01 * (1 - self.recipe.discount)}


class BatchNoise(VectorizedActionNoise):
    """Gaussian exploration for all envs in one draw; Stable-Baselines3's own asks once for each env."""

    def __init__(self, shape: tuple[int, ...], deviation: float) -> None:
        self.shape, self.deviation = shape, deviation

    def __call__(self) -> Array:
        return np.random.normal(0, self.deviation, self.shape)

    def reset(self, indices: Any = None) -> None:
        """It has no state."""


class Td3Learner(OffPolicyLearner):
    """TD3, exploring with Gaussian noise."""

    name = "td3"

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "action_noise": BatchNoise((self.env.num_envs, *(self.env.action_space.shape or ())), 0.2)
        }
