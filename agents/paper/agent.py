"""`gnn` and `dnn`: the paper's networks as agents and as learners."""

from collections.abc import Iterator
from typing import ClassVar

import torch

from agents.paper.inputs import SCALING_LEVELS, InputScaling, parts_needed, scaling_of
from agents.paper.networks import Dnn, Gnn, PaperNetwork
from agents.paper.recipes import WIDTH, bytes_per_draw
from agents.training.checkpoint import TrainedOptions, load
from agents.training.network_agent import NetworkAgent
from agents.training.network_learner import NetworkLearner
from agents.training.torch_state import load_weights, usable_device, weights_of
from agents.training.weights_file import Checkpoint
from polar_env import Scenario
from polar_env.arrays import Array
from polar_env.data.sampler import ChannelSampler, generator


def _require_fit(checkpoint: Checkpoint, scenario: Scenario, network_class: type[PaperNetwork]) -> None:
    checkpoint.require(scenario, *network_class.tied_to)
    if "dual" in (checkpoint.scenario.bs_polarization, scenario.bs_polarization):  # Its beams are twice as long.
        checkpoint.require(scenario, "bs_polarization")


class PaperLearner(NetworkLearner):
    """Trains one of the two, with the parts that its scenario needs."""

    network_class: ClassVar[type[PaperNetwork]]

    def bytes_per_draw(self, scenario: Scenario) -> int:
        return bytes_per_draw(scenario) * (self.recipe.horizon or 1)

    def build(self, start: Checkpoint | None) -> torch.nn.Module:
        parts = parts_needed(self.scenario)
        if start:
            _require_fit(start, self.scenario, self.network_class)
            scaling = InputScaling(**start.details["input_scaling"])
            parts = tuple(dict.fromkeys([*start.details.get("parts", ()), *parts]))
        else:
            scaling = scaling_of(self._first_observations(), self.scenario.num_users)
        self.details = {"input_scaling": scaling._asdict(), "parts": parts}
        return self.network_class(self.scenario, scaling, parts)

    def _first_observations(self) -> Iterator[Array]:
        count = SCALING_LEVELS // self.scenario.num_users
        if self.scenario.sequential:
            return (slot.observations for slot in self.episodes(count, 0))
        sampler = ChannelSampler(self.scenario, generator(self.recipe.seed, "training", 0), self.pool)
        return (draws.observations for draws in sampler.chunks(len(self.pool) if self.pool else count))

    def begin_from(self, start: Checkpoint) -> None:
        new_parts = {name: array for name, array in weights_of(self.network).items() if name.startswith("parts.")}
        load_weights(self.network, new_parts | start.tensors)

    def weights(self) -> dict[str, Array]:
        """In half precision, which halves the file."""
        return {name: array.clip(-6e4, 6e4).astype("float16") for name, array in super().weights().items()}


class PaperAgent(NetworkAgent):
    """Runs one of the two, with the parts that it was trained with."""

    name: ClassVar[str]
    network_class: ClassVar[type[PaperNetwork]]

    def __init__(self, scenario: Scenario, options: TrainedOptions) -> None:
        checkpoint, users = load(self.name, scenario, options.checkpoint), scenario.num_users
        _require_fit(checkpoint, scenario, self.network_class)
        scaling, parts = InputScaling(**checkpoint.details["input_scaling"]), tuple(checkpoint.details.get("parts", ()))
        with torch.random.fork_rng(devices=[]):
            network = self.network_class(scenario, scaling, parts)
        largest_bytes = users * max(64 * scenario.num_antennas, 4 * WIDTH * users)
        super().__init__(scenario, network, checkpoint, usable_device(options.device), largest_bytes)


class GnnLearner(PaperLearner):
    """Trains `gnn`."""

    network_class = Gnn


class DnnLearner(PaperLearner):
    """Trains `dnn`."""

    network_class = Dnn


class GnnAgent(PaperAgent):
    """The paper's graph network."""

    name, network_class = "gnn", Gnn


class DnnAgent(PaperAgent):
    """The paper's fully connected baseline."""

    name, network_class = "dnn", Dnn
