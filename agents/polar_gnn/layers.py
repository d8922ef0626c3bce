"""Helpers for building the network's modules."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from polar_env import arrays


def for_tensors(function: Callable[..., Any]) -> Callable[..., Any]:
    """The model's functions take tensors too, but their types say NumPy. This says so to the type checker."""
    return function


squared, diagonal, phasor = for_tensors(arrays.squared), for_tensors(arrays.diagonal), for_tensors(arrays.phasor)


def mlp(inputs: int, hidden: int, outputs: int, quiet: bool = False) -> nn.Sequential:
    """One hidden layer. A quiet one begins with outputs of 0."""
    last = nn.Linear(hidden, outputs)
    last.weight.data *= not quiet
    last.bias.data *= 0
    return nn.Sequential(nn.Linear(inputs, hidden), nn.SiLU(), last)


def along_first_axis(network: Any, x: Tensor) -> Tensor:
    """Apply an `mlp` to features on the first axis, which is much faster when there are few of them."""
    first, activation, last = network
    hidden = activation(torch.addmm(first.bias[:, None], first.weight, x.flatten(1)))
    return torch.addmm(last.bias[:, None], last.weight, hidden).unflatten(1, x.shape[1:])


def constants(module: nn.Module, **arrays: Any) -> None:
    """Keep arrays in single precision on the module's device, and out of its weights."""
    for name, array in arrays.items():
        dtype = torch.complex64 if np.iscomplexobj(array) else torch.float32
        module.register_buffer(name, torch.tensor(np.array(array), dtype=dtype), persistent=False)


def energy(x: Tensor) -> Tensor:
    """‖x‖² along the last axis, for complex x."""
    return torch.linalg.vector_norm(torch.view_as_real(x).flatten(-2), dim=-1).square()
