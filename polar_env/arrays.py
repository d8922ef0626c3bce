"""The array types, and the few operations whose fast spelling differs between NumPy and torch.

Everything else goes through `namespace`, so each formula is written once. The types are NumPy's, so that mypy
checks the formulas, real against complex included; a torch tensor may stand in wherever a docstring says so.
Torch is imported only when a tensor arrives. In a shape, K counts users, N antennas, and ... is any batch.
The spelling under `compiled_as` serves compiled kernels, which work on one number or one matrix at a time.
"""

from functools import lru_cache
from typing import Annotated, Any, TypeAlias

import numpy as np
from array_api_compat import array_namespace

from polar_env.compiling import compiled_as

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
"""An array of any kind of number."""
Real: TypeAlias = np.ndarray[Any, np.dtype[np.floating[Any]]]
Complex: TypeAlias = np.ndarray[Any, np.dtype[np.complexfloating[Any, Any]]]
Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Indices: TypeAlias = np.ndarray[Any, np.dtype[np.integer[Any]]]

Channels: TypeAlias = Annotated[Complex, "... K N 2 2"]
"""G: user, antenna, base-station port, user port."""
Rows: TypeAlias = Annotated[Complex, "... K N"]
"""One effective channel for each user."""
Beams: TypeAlias = Annotated[Complex, "... K N"]
Phases: TypeAlias = Annotated[Real, "... N+K 2"]
PerUser: TypeAlias = Annotated[Real, "... K"]
PerDraw: TypeAlias = Annotated[Real, "..."]
Observations: TypeAlias = Annotated[Real, "... observation_size"]
Actions: TypeAlias = Annotated[Real, "... action_size"]

TINY = 1e-150
"""Keeps a float64 denominator off zero, and still has a square."""

_NUMPY = (np.ndarray, np.generic)


@compiled_as(lambda x: np)
def namespace(x: Array) -> Any:
    """The array-API module for `x`."""
    return np if isinstance(x, _NUMPY) else array_namespace(x)


def like(values: Any, x: Array) -> Array:
    """`values` with the library, precision and device of `x`."""
    return np.asarray(values, x.dtype) if isinstance(x, _NUMPY) else x.new_tensor(values)


def beside(values: float | Array, x: Array) -> Any:
    """A number or an array, in a form that can enter arithmetic with `x`."""
    return values if isinstance(x, _NUMPY) or not isinstance(values, np.ndarray) else x.new_tensor(values)


@compiled_as(lambda x: x)
def constant(x: Array) -> Array:
    """`x`, with no gradient flowing through it."""
    return x if isinstance(x, _NUMPY) else x.detach()


@compiled_as(lambda x, dtype: dtype(x))
def cast(x: Array, dtype: Any) -> Array:
    return x.astype(dtype, copy=False) if isinstance(x, _NUMPY) else x.to(dtype)


@compiled_as(lambda x, low: np.maximum(x, low))
def at_least(x: Array, low: float | Array) -> Array:
    return np.maximum(x, low) if isinstance(x, _NUMPY) else x.clamp(min=low)


@compiled_as(lambda x, high: np.minimum(x, high))
def at_most(x: Array, high: float | Array) -> Array:
    return np.minimum(x, high) if isinstance(x, _NUMPY) else x.clamp(max=high)


def clip(x: Array, low: float | Array, high: float | Array) -> Array:
    return at_most(at_least(x, low), high)


@compiled_as(lambda z: z.real**2 + z.imag**2)
def squared(z: Complex) -> Real:
    """|z|², with a finite gradient at zero."""
    return (z * z.conj()).real


@compiled_as(lambda real, imaginary: complex(real, imaginary))
def complex_from(real: Real, imaginary: Real) -> Complex:
    if not isinstance(real, np.ndarray):
        return namespace(real).complex(real, imaginary)
    z = np.empty(real.shape, "F" if real.itemsize == 4 else "D")
    z.real, z.imag = real, imaginary
    return z


def phasor(angle: Real) -> Complex:
    """exp(j·angle); the cosine and sine are vectorised where the complex exponential is not."""
    xp = namespace(angle)
    return complex_from(xp.cos(angle), xp.sin(angle))


@lru_cache(maxsize=64)
def _ones(size: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(size, dtype)


@compiled_as(lambda x: x.sum(axis=1))
def total(x: Array) -> Array:
    """The sum over the last axis. NumPy reduces a short axis several times faster as a product."""
    if not isinstance(x, np.ndarray):
        return x.sum(-1)
    if x.ndim > 2:
        return total(x.reshape(-1, x.shape[-1])).reshape(x.shape[:-1])
    return x.dot(_ones(x.shape[-1], x.dtype))


def greatest(x: Array, axes: tuple[int, ...]) -> Array:
    """The maximum over these axes, which are kept. NumPy's own `max` is slow to start."""
    return np.maximum.reduce(x, axes, keepdims=True) if isinstance(x, np.ndarray) else x.amax(axes, keepdim=True)


def any_of(mask: Mask) -> bool:
    """Whether any entry is true. NumPy's own `any` is slow to start."""
    if mask.ndim == 0:
        return bool(mask)
    return bool(np.count_nonzero(mask) if isinstance(mask, np.ndarray) else mask.any())


def all_in_row(mask: Mask) -> Mask:
    """Whether all entries along the last axis are true. Counting them is faster than NumPy's own `all`."""
    if not isinstance(mask, np.ndarray):
        return mask.all(-1)
    count = np.float32(np.count_nonzero(mask)) if mask.ndim == 1 else total(mask.astype(np.float32))
    return count == float(mask.shape[-1])


def replaced(x: Array, mask: Mask, values: Array) -> Array:
    """A copy of `x` with `values` where `mask` is true."""
    copy = x.copy() if isinstance(x, np.ndarray) else x.clone()
    copy[mask] = values
    return copy


def stacked(*arrays: Array) -> Array:
    """Arrays of one shape, stacked on a new first axis; NumPy's own `stack` is slow to start."""
    return np.array(arrays) if isinstance(arrays[0], np.ndarray) else namespace(arrays[0]).stack(arrays)


@compiled_as(lambda x: np.diag(x))
def diagonal(x: Array) -> Array:
    return x.diagonal(0, -2, -1)


@lru_cache(maxsize=16)
def _masks(size: int, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    return np.eye(size, dtype=dtype), 1 - np.eye(size, dtype=dtype)


@compiled_as(lambda x: np.eye(len(x)))
def identity(x: Array) -> Array:
    """The identity matrix that goes with the square matrices `x`."""
    if isinstance(x, np.ndarray):
        return _masks(x.shape[-1], x.dtype)[0]
    return namespace(x).eye(x.shape[-1], dtype=x.dtype, device=x.device)


@compiled_as(lambda x: x * (1 - np.eye(len(x))))
def off_diagonal(x: Array) -> Array:
    """`x` with its diagonal zeroed."""
    return x * (_masks(x.shape[-1], x.dtype)[1] if isinstance(x, np.ndarray) else 1 - identity(x))


def rows_within(budget_bytes: int, row_bytes: int, most: int) -> int:
    """How many rows of a batch to handle at once: what fits the budget, from 1 to `most`."""
    return max(1, min(most, budget_bytes // row_bytes))
