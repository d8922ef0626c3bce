"""Moving networks and optimisers between torch and plain named arrays."""

import torch

from polar_env import InputError
from polar_env.arrays import Array
from polar_env.errors import describe


def usable_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r} ({describe(error)[:160]})") from None


def on_device(array: Array, device: str) -> torch.Tensor:
    return torch.tensor(array, device=usable_device(device))


def weights_of(module: torch.nn.Module) -> dict[str, Array]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: torch.nn.Module, tensors: dict[str, Array]) -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
    except RuntimeError as error:
        raise InputError(f"the checkpoint does not fit the network ({describe(error)[:200]})") from None


def moments_of(optimiser: torch.optim.Optimizer) -> dict[str, Array]:
    state = optimiser.state_dict()["state"]
    return {f"{index}.{name}": value.cpu().numpy() for index in state for name, value in state[index].items()}


def load_moments(optimiser: torch.optim.Optimizer, tensors: dict[str, Array]) -> None:
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in tensors.items():
        index, name = key.split(".")
        state.setdefault(int(index), {})[name] = torch.tensor(array)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


def grouped(**groups: dict[str, Array]) -> dict[str, Array]:
    """Several sets of tensors as one, named `group/tensor`."""
    return {f"{group}/{name}": array for group, tensors in groups.items() for name, array in tensors.items()}


def group(tensors: dict[str, Array], name: str) -> dict[str, Array]:
    """One of the sets that `grouped` joined."""
    return {key.split("/", 1)[1]: array for key, array in tensors.items() if key.startswith(f"{name}/")}
