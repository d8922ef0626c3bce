"""Moving networks and optimisers between torch and plain named arrays."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from polar_env import InputError
from polar_env.arrays import Array
from polar_env.errors import describe


def usable_device(name: str) -> torch.device:
    """The torch device of this name, if it is there and has double precision."""
    try:
        return torch.zeros(1, dtype=torch.float64, device=name).device
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r} ({describe(error)[:160]})") from None


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the global generators that a network may draw from, as dropout does, and put them back afterwards."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        np.random.seed(seed % 2**32)
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(numpy_state)
            random.setstate(python_state)


def _as_array(name: str, tensor: object) -> Array:
    if not isinstance(tensor, torch.Tensor):
        raise InputError(f"the network's state {name!r} is not a tensor, so it cannot be saved; keep it in a buffer")
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True).copy()


def weights_of(module: torch.nn.Module) -> dict[str, Array]:
    """Copies of the parameters and buffers."""
    return {name: _as_array(name, tensor) for name, tensor in module.state_dict().items()}


def load_weights(module: torch.nn.Module, tensors: dict[str, Array]) -> None:
    """Give a module what `weights_of` took from its like."""
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in tensors.items()})
    except RuntimeError as error:
        raise InputError(f"the checkpoint does not fit the network ({describe(error)[:200]})") from None


def moments_of(optimiser: torch.optim.Optimizer) -> dict[str, Array]:
    """The optimiser's state for each parameter."""
    state = optimiser.state_dict()["state"]
    return {f"{index}.{name}": _as_array(name, value) for index in state for name, value in state[index].items()}


def load_moments(optimiser: torch.optim.Optimizer, tensors: dict[str, Array]) -> None:
    """Give an optimiser what `moments_of` took from its like."""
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
