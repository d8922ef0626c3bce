"""`ppo`, `sac` and `td3` as agents. The policy is built afresh and given its tensors, so nothing is unpickled."""

from typing import Any, ClassVar

import torch
from stable_baselines3 import PPO, SAC, TD3

from agents.rl.adapter import Sb3Agent, spaces_of
from agents.training.checkpoint import TrainedOptions, load
from agents.training.torch_state import load_weights, usable_device
from polar_env import Scenario

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "sac": SAC, "td3": TD3}
HIDDEN = [128, 128]


def tied_fields(form: str) -> tuple[str, ...]:
    """The scenario fields that set the network's sizes."""
    return ("num_users",) if form == "compact" else ("num_users", "antennas_x", "antennas_z")


class RlAgent(Sb3Agent):
    options_class = TrainedOptions
    name: ClassVar[str]

    def __init__(self, scenario: Scenario, options: TrainedOptions) -> None:
        checkpoint = load(self.name, scenario, options.checkpoint)
        form = checkpoint.recipe["form"]
        checkpoint.require(scenario, *tied_fields(form))
        policy_class = ALGORITHMS[self.name].policy_aliases["MlpPolicy"]
        with torch.random.fork_rng(devices=[]):
            policy = policy_class(*spaces_of(scenario, form), lambda _: 0.0, net_arch=checkpoint.details["hidden"])
        load_weights(policy, checkpoint.tensors)
        super().__init__(scenario, policy.to(usable_device(options.device)))


class PpoAgent(RlAgent):
    name = "ppo"


class SacAgent(RlAgent):
    name = "sac"


class Td3Agent(RlAgent):
    name = "td3"
