"""`gnn` and `dnn`: the paper's networks as agents and as learners."""

from typing import ClassVar

import numpy as np
import torch

from agents.base import BatchedAgent
from agents.paper.networks import Dnn, Gnn
from agents.paper.recipes import WIDTH, bytes_per_draw
from agents.training.checkpoint import Checkpoint, TrainedOptions, load
from agents.training.gradient import GradientLearner
from agents.training.torch_state import load_weights, usable_device
from polar_env import Scenario, score
from polar_env.arrays import Array
from polar_env.data.sampler import ChannelSampler, generator

Scaling = dict[str, float]


def run(network: torch.nn.Module, scenario: Scenario, observations: torch.Tensor, scaling: Scaling) -> torch.Tensor:
    """Actions from each user's channel at unit power, beside its standardised level.

    One scale for all users would leave the far ones' inputs near zero, and costs the DNN a fifth of its sum-rate.
    """
    users = scenario.num_users
    levels = (observations[:, -users:, None] - scaling["level_mean"]) / scaling["level_deviation"]
    directions = observations[:, :-users].reshape(len(observations), users, -1)
    return network(torch.cat([directions, levels.clamp(-10, 10)], -1))


@torch.inference_mode()
def infer(network: torch.nn.Module, scenario: Scenario, observations: Array, scaling: Scaling) -> Array:
    inputs = torch.tensor(observations, dtype=torch.float32, device=next(network.parameters()).device)
    return run(network, scenario, inputs, scaling).cpu().numpy()


class PaperLearner(GradientLearner):
    network_class: ClassVar[type[Gnn | Dnn]]

    def bytes_per_draw(self, scenario: Scenario) -> int:
        return bytes_per_draw(scenario)

    def build(self, start: Checkpoint | None) -> torch.nn.Module:
        if start:
            start.require(self.scenario, *self.network_class.tied_to)
        network = self.network_class(self.scenario)
        self.details = {"input_scaling": start.details["input_scaling"] if start else self._measure_scaling()}
        return network

    def _measure_scaling(self) -> Scaling:
        users = self.scenario.num_users
        sampler = ChannelSampler(self.scenario, generator(self.recipe.seed, "training", 0), self.pool)
        count = min(1024 // users, len(self.pool) if self.pool else 1024)
        levels = np.concatenate([draws.observations[:, -users:].copy() for draws in sampler.chunks(count)])
        return {"level_mean": float(levels.mean()), "level_deviation": max(float(levels.std()), 0.1)}

    def objective(self, iteration: int) -> tuple[torch.Tensor, float]:
        channels, observations = self.batch(self.scenario, iteration)
        actions = run(self.network, self.scenario, observations, self.details["input_scaling"])
        reward = score(self.scenario, channels, actions).reward.mean()
        return reward, reward.item()

    def act(self, scenario: Scenario, observations: Array) -> Array:
        return infer(self.network, scenario, observations, self.details["input_scaling"])

    def weights(self) -> dict[str, Array]:
        """In half precision, which halves the file."""
        return {name: array.clip(-6e4, 6e4).astype(np.float16) for name, array in super().weights().items()}


class PaperAgent(BatchedAgent):
    options_class = TrainedOptions
    name: ClassVar[str]
    learner: ClassVar[type[PaperLearner]]

    def __init__(self, scenario: Scenario, options: TrainedOptions) -> None:
        super().__init__(scenario, options)
        checkpoint = load(self.name, scenario, options.checkpoint)
        checkpoint.require(scenario, *self.learner.network_class.tied_to)
        with torch.random.fork_rng(devices=[]):
            self.network = self.learner.network_class(scenario).to(usable_device(options.device))
        load_weights(self.network, checkpoint.tensors)
        self.input_scaling = checkpoint.details["input_scaling"]
        self.checkpoint_notes, self.trained_on = checkpoint.notes(scenario), checkpoint.trained_on

    def bytes_per_draw(self) -> int:
        return max(super().bytes_per_draw(), 4 * WIDTH * self.scenario.num_users**2)

    def act_on_batch(self, observations: Array) -> Array:
        return infer(self.network, self.scenario, observations, self.input_scaling)


class GnnLearner(PaperLearner):
    network_class = Gnn


class DnnLearner(PaperLearner):
    network_class = Dnn


class GnnAgent(PaperAgent):
    """The paper's graph network."""

    name, learner = "gnn", GnnLearner


class DnnAgent(PaperAgent):
    """The paper's fully connected baseline."""

    name, learner = "dnn", DnnLearner
