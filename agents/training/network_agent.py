"""A trained torch module from observations to actions, as an agent."""

import torch

from agents.base import BatchedAgent
from agents.training.checkpoint import TrainedOptions
from agents.training.torch_state import load_weights
from agents.training.weights_file import Checkpoint
from polar_env import Scenario
from polar_env.arrays import Array
from polar_env.model.dynamics import sequential_observation_size
from polar_env.model.encoding import observation_size


def input_size(scenario: Scenario) -> int:
    """The length of the observation that a network is given, with batteries and queues on a sequential scenario."""
    return sequential_observation_size(scenario) if scenario.sequential else observation_size(scenario)


def forget(network: torch.nn.Module) -> None:
    """Begin new episodes. A network with memory has `reset`."""
    if hasattr(network, "reset"):
        network.reset()  # type: ignore[operator]


@torch.no_grad()
def infer(network: torch.nn.Module, observations: Array, device: torch.device) -> Array:
    """Actions [n, size] in [-1, 1] for NumPy observations [n, size]."""
    return network(torch.tensor(observations, dtype=torch.float32, device=device)).clamp(-1, 1).cpu().numpy()


class NetworkAgent(BatchedAgent):
    """Subclasses build the network that a checkpoint's tensors fit.

    Args:
        bytes_per_draw: the size of the largest array that one draw needs; None never cuts a batch into pieces.
    """

    options_class = TrainedOptions

    def __init__(
        self,
        scenario: Scenario,
        network: torch.nn.Module,
        checkpoint: Checkpoint,
        device: torch.device,
        bytes_per_draw: int | None,
    ) -> None:
        super().__init__(scenario)
        self.network, self.device = network.to(device).eval(), device
        load_weights(self.network, checkpoint.tensors)
        self.checkpoint_notes, self.trained_on = checkpoint.notes(scenario), checkpoint.trained_on
        self.reads_storage, self._bytes_per_draw = checkpoint.scenario.sequential, bytes_per_draw

    def bytes_per_draw(self) -> int | None:
        return self._bytes_per_draw

    def act_on_batch(self, observations: Array) -> Array:
        return infer(self.network, observations, self.device)
