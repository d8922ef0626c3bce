"""Training `sac` and `td3`."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import VectorizedActionNoise

from agents.rl.agent import HIDDEN
from agents.rl.learner import RlLearner
from agents.training.recipes import OffPolicyRecipe
from agents.training.torch_state import group, grouped
from polar_env.arrays import Array, rows_within

BUFFER_BYTES, MOST_BUFFERED = 2**25, 2**16
_BUFFERED = ("observations", "actions", "rewards")
"""With γ = 0 nothing else in the replay buffer counts."""


class OffPolicyLearner(RlLearner):
    recipe_class = OffPolicyRecipe

    def settings(self) -> dict[str, Any]:
        return {
            "buffer_size": rows_within(BUFFER_BYTES, self.episode_bytes, MOST_BUFFERED),
            "learning_starts": 0,
            "train_freq": self.steps,
            "gradient_steps": self.recipe.updates,
            "policy_kwargs": {"net_arch": HIDDEN},
        }

    def optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"actor": self.model.actor.optimizer, "critic": self.model.critic.optimizer}

    def state(self) -> dict[str, Array]:
        buffer = self.model.replay_buffer
        counts = np.array([buffer.pos, buffer.full, self.model._n_updates])
        return super().state() | grouped(
            buffer={name: getattr(buffer, name) for name in _BUFFERED} | {"counts": counts}
        )

    def restore(self, state: dict[str, Array]) -> None:
        super().restore(state)
        buffer, saved = self.model.replay_buffer, group(state, "buffer")
        buffer.pos, buffer.full, self.model._n_updates = saved["counts"].tolist()
        for name in _BUFFERED:
            getattr(buffer, name)[:] = saved[name]


class SacLearner(OffPolicyLearner):
    name = "sac"

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"ent_coef": 0.01}


class BatchNoise(VectorizedActionNoise):
    """Gaussian exploration for all envs in one draw; Stable-Baselines3's own asks once for each env."""

    def __init__(self, shape: tuple[int, ...], deviation: float) -> None:
        self.shape, self.deviation = shape, deviation

    def __call__(self) -> Array:
        return np.random.normal(0, self.deviation, self.shape)

    def reset(self, indices: Any = None) -> None:
        """It has no state."""


class Td3Learner(OffPolicyLearner):
    name = "td3"

    def settings(self) -> dict[str, Any]:
        return super().settings() | {
            "action_noise": BatchNoise((self.env.num_envs, *(self.env.action_space.shape or ())), 0.2)
        }
