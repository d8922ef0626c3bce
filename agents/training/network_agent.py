"""A trained torch module from observations to actions, as an agent."""

import numpy as np
import torch

from agents.training.checkpoint import TrainedOptions
from agents.training.torch_state import load_weights
from agents.training.weights_file import Checkpoint
from polar_env import Scenario, budgets
from polar_env.arrays import Array, rows_within
from polar_env.model.checks import checked
from polar_env.model.dynamics import sequential_observation_size
from polar_env.model.encoding import action_size, observation_size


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


class NetworkAgent:
    """Subclasses build the network that a checkpoint's tensors fit.

    Args:
        bytes_per_draw: the size of the largest array that one draw needs; None never cuts a batch into pieces.
    """

    batched = True
    options_class = TrainedOptions

    def __init__(
        self,
        scenario: Scenario,
        network: torch.nn.Module,
        checkpoint: Checkpoint,
        device: torch.device,
        bytes_per_draw: int | None,
    ) -> None:
        self.scenario, self.network, self.device = scenario, network.to(device).eval(), device
        load_weights(self.network, checkpoint.tensors)
        self.checkpoint_notes, self.trained_on = checkpoint.notes(scenario), checkpoint.trained_on
        self._sees_storage = checkpoint.scenario.sequential
        self._piece = bytes_per_draw and rows_within(budgets.WORKING, bytes_per_draw, 1024)

    def act(self, observation: Array) -> Array:
        """The float32 action for one observation, or the actions for a batch."""
        size = given = input_size(self.scenario)
        if not self._sees_storage and np.shape(observation)[-1:] == (observation_size(self.scenario),):
            given = observation_size(self.scenario)  # One-step weights need no more than the channels.
        shape = (len(observation), given) if np.ndim(observation) == 2 else (given,)
        batch = checked("the observation", observation, shape).reshape(-1, given)
        if given < size:
            batch = np.pad(batch, [(0, 0), (0, size - given)])
        actions = np.empty((len(batch), action_size(self.scenario)), np.float32)
        piece = self._piece or max(1, len(batch))
        for start in range(0, len(batch), piece):
            actions[start : start + piece] = infer(self.network, batch[start : start + piece], self.device)
        return actions if len(shape) == 2 else actions[0]
