"""Training `ppo`."""

from typing import Any

import torch

from agents.rl.agent import HIDDEN
from agents.rl.learner import RlLearner
from agents.training.recipes import PpoRecipe


class PpoLearner(RlLearner):
    name, recipe_class = "ppo", PpoRecipe

    def settings(self) -> dict[str, Any]:
        return {
            "n_steps": self.steps,
            "n_epochs": self.recipe.updates,
            "policy_kwargs": {"net_arch": HIDDEN, "log_std_init": -1.5},
            # Over the full action's many numbers, PPO diverges unless each round's change is held.
            "target_kl": 0.1 if self.recipe.form == "full" else None,
        }

    def optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"optimiser": self.model.policy.optimizer}
