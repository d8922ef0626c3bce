"""Checks on the arrays that users hand in."""

from typing import Any

import numpy as np

from polar_env.arrays import Actions, Array, Channels, clip
from polar_env.errors import InputError

MAX_AMPLITUDE = 1e7


def checked(what: str, values: Any, shape: tuple[int, ...], kinds: str = "fiub") -> Array:
    """`values` as a NumPy array of finite numbers with this shape, or an error that says what is wrong."""
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{what} must be a NumPy array: {error}") from None
    if array.dtype.kind not in kinds:
        found = array.dtype if array.ndim else type(values).__name__
        raise InputError(f"{what} must hold {'' if 'c' in kinds else 'real '}numbers, got {found}")
    if array.shape != shape:
        raise InputError(f"{what} must have shape {shape}, got {array.shape}")
    finite = np.isfinite(array)
    if np.count_nonzero(finite) < array.size:
        index = np.argwhere(~finite)[0].tolist()
        raise InputError(f"{what} must be finite, got {array[tuple(index)]} (NaN or infinity) at index {index}")
    return array


def checked_action(action: Any, shape: tuple[int, ...]) -> Actions:
    """A user's action as float32."""
    array = checked("the action", action, shape)
    return array if array.dtype == np.float32 else clip(array, -1.0, 1.0).astype(np.float32)


def checked_channels(channels: Any, shape: tuple[int, ...], what: str = "channels") -> Channels:
    """A private complex64 copy of a user's channels."""
    array = checked(what, channels, shape, "fiuc")
    if np.abs(array).max() > MAX_AMPLITUDE:
        raise InputError(f"{what} must be linear amplitudes below {MAX_AMPLITUDE:g}")
    return array.astype(np.complex64, order="C")
