"""The observation and the action, each in both directions."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from polar_env.arrays import Array, cast, clip, complex_from, namespace
from polar_env.errors import InputError
from polar_env.model.scenario import Scenario

MIN_AMPLITUDE = 1e-18
MAX_AMPLITUDE = 1e7
_UNIT_LEVEL = 4
"""A user's level is log10 of its root-mean-square amplitude plus this: 0 at -80 dB, and 1 more each 20 dB."""


class Design(NamedTuple):
    """What the base station and the users choose, in physical units, with any leading batch axes."""

    beams: Array
    """b, complex [K, N], in √W."""
    phases: Array
    """Radians, [N + K, 2]: θ of each antenna, then φ of each user; vertical port first."""
    splits: Array
    """ζ, [K]: the share of the received power that goes to the decoder."""


def observation_size(scenario: Scenario) -> int:
    return scenario.num_users * (8 * scenario.num_antennas + 1)


def action_size(scenario: Scenario) -> int:
    users, antennas = scenario.num_users, scenario.num_antennas
    return 2 * users * antennas + 2 * antennas + 3 * users


def observation_space(scenario: Scenario) -> Box:
    high = np.full(observation_size(scenario), 1.001 * math.sqrt(4 * scenario.num_antennas), np.float32)
    high[-scenario.num_users :] = 15
    return Box(-high, high, dtype=np.float32)


def action_space(scenario: Scenario) -> Box:
    return Box(-1, 1, (action_size(scenario),), np.float32)


def observation_from_channels(channels: Array) -> Array:
    """Encode NumPy channels [..., K, N, 2, 2].

    First come all users' channels, each scaled to a mean |G|² of 1, row-major with real and imaginary
    parts interleaved. Then come the K levels.
    """
    *batch, users, antennas, _, _ = channels.shape
    parts = np.ascontiguousarray(channels, np.complex64).view(np.float32).reshape(*batch, users, 8 * antennas)
    amplitude = np.maximum(np.sqrt(np.vecdot(parts, parts) / (4 * antennas)), MIN_AMPLITUDE)
    observation = np.empty((*batch, users * (8 * antennas + 1)), np.float32)
    np.multiply(parts, (1 / amplitude)[..., None], out=observation[..., :-users].reshape(parts.shape))
    observation[..., -users:] = np.log10(amplitude) + _UNIT_LEVEL
    return observation


def channels_from_observation(scenario: Scenario, observation: Array) -> Array:
    """Recover G [..., K, N, 2, 2], path loss included, at the observation's precision."""
    users, batch = scenario.num_users, observation.shape[:-1]
    amplitude = 10 ** (observation[..., -users:, None] - _UNIT_LEVEL)
    parts = observation[..., :-users].reshape(*batch, users, 8 * scenario.num_antennas) * amplitude
    return complex_from(parts[..., 0::2], parts[..., 1::2]).reshape(*batch, *scenario.channel_shape)


def design_from_action(scenario: Scenario, action: Array) -> Design:
    """Decode actions [..., size], clipping them and scaling the beams to the full power budget.

    The splits are float64, because rounding ζ near 1 to float32 can break the harvesting constraint.
    """
    xp, users, batch = namespace(action), scenario.num_users, action.shape[:-1]
    if action.shape[-1] != action_size(scenario):
        raise InputError(f"an action has {action_size(scenario)} numbers, got shape {tuple(action.shape)}")
    half = users * scenario.num_antennas
    wide = cast(clip(action, -1.0, 1.0), xp.float64)
    parts, rest = wide[..., : 2 * half], wide[..., 2 * half :] + 1.0
    energy = xp.vecdot(parts, parts)
    scale = (scenario.max_power_w / (energy + (energy == 0))) ** 0.5
    parts = cast(parts * scale[..., None], action.dtype)
    return Design(
        complex_from(parts[..., :half], parts[..., half:]).reshape(*batch, users, scenario.num_antennas),
        cast(rest[..., :-users] * math.pi, action.dtype).reshape(*batch, users + scenario.num_antennas, 2),
        rest[..., -users:] * 0.5,
    )


def action_from_design(design: Design) -> Array:
    """Encode a NumPy design as a float32 action. Only the beams' relative sizes are kept."""
    *batch, users, antennas = design.beams.shape
    beams = design.beams.reshape(*batch, users * antennas)
    parts = np.concatenate([beams.real, beams.imag], -1)
    peak = np.abs(parts).max(-1, keepdims=True)
    phases = design.phases.reshape(*batch, 2 * (users + antennas)) / math.pi % 2 - 1
    exact = 2 * clip(np.asarray(design.splits, np.float64), 0, 1) - 1
    splits = exact.astype(np.float32)
    splits = np.where(splits > exact, np.nextafter(splits, np.float32(-1)), splits)
    return np.concatenate([parts / (peak + (peak == 0)), phases, splits], -1, dtype=np.float32)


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


def checked_action(action: Any, shape: tuple[int, ...]) -> Array:
    """A user's action as float32."""
    array = checked("the action", action, shape)
    return array if array.dtype == np.float32 else clip(array, -1.0, 1.0).astype(np.float32)


def checked_channels(channels: Any, shape: tuple[int, ...]) -> Array:
    """A private complex64 copy of a user's channels."""
    array = checked("channels", channels, shape, "fiuc")
    if np.abs(array).max() > MAX_AMPLITUDE:
        raise InputError(f"channels must be linear amplitudes below {MAX_AMPLITUDE:g}")
    return array.astype(np.complex64, order="C")
