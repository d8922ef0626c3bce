"""`polar-gnn` as an agent and as a learner."""

from typing import Annotated, Any

import torch
from pydantic import Field

from agents.polar_gnn.network import PolarGnn
from agents.training.checkpoint import TrainedOptions, load
from agents.training.network_agent import NetworkAgent
from agents.training.torch_state import usable_device
from agents.training.users_network import UsersLearner
from polar_env import Scenario
from polar_env.arrays import Array


class PolarGnnOptions(TrainedOptions):
    starts: Annotated[int, Field(ge=1, le=256)] | None = None
    """The starting polarizations that are tried for each draw."""
    layers: Annotated[int, Field(ge=2, le=64)] | None = None
    """The network's depth."""


class PolarGnnLearner(UsersLearner):
    """It has nothing that a user's network does not get."""

    fine_tunes = True

    def __init__(self, *arguments: Any) -> None:
        super().__init__(PolarGnn, {}, *arguments)


class PolarGnnAgent(NetworkAgent):
    """Our graph network. Its shipped weights follow how the scenario observes the channel."""

    options_class = PolarGnnOptions

    def __init__(self, scenario: Scenario, options: PolarGnnOptions) -> None:
        with torch.random.fork_rng(devices=[]):
            network = PolarGnn(scenario, options.layers, options.starts)
        links = scenario.num_users * max(scenario.num_antennas, scenario.num_users)
        per_link = 64 * network.starts * (scenario.num_antennas if scenario.observes_estimate else 1)
        checkpoint, device = load("polar-gnn", scenario, options.checkpoint), usable_device(options.device)
        super().__init__(scenario, network, checkpoint, device, None if network.tracks else links * per_link)
        self.reads_storage = scenario.sequential
        if network.tracks:
            self.reset = network.reset

    def act_on_batch(self, observations: Array) -> Array:
        with torch.inference_mode():  # It spares a tenth of the time of so many small operations.
            return super().act_on_batch(observations)
