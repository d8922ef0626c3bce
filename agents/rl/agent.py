"""`ppo`, `sac` and `td3` as agents. The policy is built afresh and given its tensors, so nothing is unpickled."""

from typing import Any, ClassVar

import torch
from stable_baselines3 import PPO, SAC, TD3

from agents.rl.adapter import FormAgent
from agents.rl.graph import GraphPolicy
from agents.rl.sb3 import Predictor
from agents.rl.spread import covers
from agents.rl.training_env import learning_spaces
from agents.training.checkpoint import TrainedOptions, load
from agents.training.torch_state import load_weights, usable_device
from agents.training.weights_file import Checkpoint
from polar_env import Scenario
from polar_env.envs.forms.table import view_class

ALGORITHMS: dict[str, Any] = {"ppo": PPO, "sac": SAC, "td3": TD3}


def policy_of(name: str, scenario: Scenario, form: str, details: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The class and the keywords of the policy that a checkpoint's details describe."""
    if "graph" in details:
        return GraphPolicy, details["graph"] | {"layout": view_class(form, scenario).layout}
    return ALGORITHMS[name].policy_aliases["MlpPolicy"], {"net_arch": details["hidden"]}


def require_fit(checkpoint: Checkpoint, scenario: Scenario) -> None:
    """Refuse a scenario on which the weights' observation or action has another size or meaning."""
    form, trained = checkpoint.recipe["form"], checkpoint.scenario
    if form != "per-user" and trained.sequential != scenario.sequential:
        checkpoint.require(scenario, "slots")
    if "graph" not in checkpoint.details:
        checkpoint.require(scenario, "num_users", *(["antennas_x", "antennas_z"] if form == "full" else []))
    if (
        form == "full"
        and view_class(form, trained).spaces(trained)[1] != view_class(form, scenario).spaces(scenario)[1]
    ):
        checkpoint.require(scenario, "objective", "bs_polarization", "sounding")


class RlAgent(FormAgent):
    """A policy that `train` made, in the form that it was trained in."""

    options_class = TrainedOptions
    name: ClassVar[str]

    def __init__(self, scenario: Scenario, options: TrainedOptions) -> None:
        checkpoint = load(self.name, scenario, options.checkpoint)
        require_fit(checkpoint, scenario)
        form, ranges = checkpoint.recipe["form"], checkpoint.details.get("ranges", {})
        policy_class, keywords = policy_of(self.name, scenario, form, checkpoint.details)
        with torch.random.fork_rng(devices=[]):
            policy = policy_class(*learning_spaces(scenario, form, ranges), lambda _: 0.0, **keywords)
        load_weights(policy, checkpoint.tensors)
        super().__init__(scenario, Predictor(policy.to(usable_device(options.device))), form, ranges=ranges)
        self.checkpoint_notes, self.trained_on = checkpoint.notes(scenario), checkpoint.trained_on
        if ranges and not covers(checkpoint.scenario, ranges, scenario):
            self.checkpoint_notes.append(f"trained on a spread around another scenario ({checkpoint.scenario})")


class PpoAgent(RlAgent):
    """Proximal policy optimisation."""

    name = "ppo"


class SacAgent(RlAgent):
    """Soft actor-critic."""

    name = "sac"


class Td3Agent(RlAgent):
    """Twin delayed deterministic policy gradient."""

    name = "td3"
