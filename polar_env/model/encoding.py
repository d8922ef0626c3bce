"""The observation and the action, each in both directions."""

import math
from typing import NamedTuple

import numpy as np

from polar_env.arrays import (
    Actions,
    Beams,
    Channels,
    Observations,
    PerDraw,
    PerUser,
    Phases,
    Real,
    at_least,
    at_most,
    cast,
    clip,
    complex_from,
    constant,
    greatest,
    like,
    namespace,
)
from polar_env.errors import InputError
from polar_env.model.components import components_of
from polar_env.model.layout import ActionLayout
from polar_env.model.objectives import LEAST_POWER_SHARE, POWER_RANGE_DB
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario
from polar_env.units import watts

MIN_AMPLITUDE = 1e-18
_UNIT_LEVEL = 4
"""A user's level is log10 of its root-mean-square amplitude plus this: 0 at -80 dB, and 1 more each 20 dB."""
_TURN_SLACK = 1e-6
"""A phase this many half turns outside [0, 2π] is clipped, not wrapped, since a tilt's two ends differ."""
_PLAIN_LAYOUT = ActionLayout(0, 0)
"""Joins blocks of any size, with no number for the power or the pilots."""


class Design(NamedTuple):
    """What the base station and the users choose, in physical units, with any leading batch axes.

    Examples:
        >>> design = design_from_action("paper", np.zeros(172))
        >>> design.beams.shape, design.phases.shape, design.splits
        ((4, 16), (20, 2), array([0.5, 0.5, 0.5, 0.5]))
    """

    beams: Beams
    """b, complex [K, N], in √W; [K, 2N] at a `dual` base station."""
    phases: Phases
    """Radians, [N + K, 2]: θ of each antenna, then φ of each user; vertical port first.

    At an `amplitude-phase` end a pair is (4α, ψ), with the tilt α from 0 to π/2.
    """
    splits: PerUser
    """ζ, [K]: the share of the received power, or of the time, that goes to the decoder."""


def observation_size(scenario: ScenarioLike) -> int:
    """The length of one slot's observation, 8KN + K.

    Examples:
        >>> observation_size("paper")
        516
    """
    scenario = as_scenario(scenario)
    return scenario.num_users * (8 * scenario.num_antennas + 1)


def action_size(scenario: ScenarioLike) -> int:
    """The length of an action: 2KN + 2N + 3K, and more if it sets the power, the pilots or a `dual` array.

    Examples:
        >>> action_size("paper")
        172
    """
    return action_layout(scenario).size


def action_layout(scenario: ScenarioLike) -> ActionLayout:
    """The blocks of the scenario's actions.

    Examples:
        >>> np.arange(172)[action_layout("paper").splits]
        array([168, 169, 170, 171])
    """
    return components_of(as_scenario(scenario)).layout


def observation_from_channels(channels: Channels) -> Observations:
    """Encode channels [..., K, N, 2, 2], NumPy or torch, as float32 observations [..., 8KN + K].

    First come all users' channels, each scaled to a mean power of 1, row-major with real and imaginary
    parts interleaved. Then come the K levels, (mean power gain in dB + 80) / 20.

    Examples:
        >>> observation_from_channels(np.full((1, 1, 2, 2), 1e-3))
        array([1., 0., 1., 0., 1., 0., 1., 0., 1.], dtype=float32)
    """
    *batch, users, antennas, _, _ = channels.shape
    if (xp := namespace(channels)) is not np:
        parts = cast(xp.stack([channels.real, channels.imag], axis=-1), xp.float32).reshape(*batch, users, -1)
        amplitude = at_least(xp.linalg.vector_norm(parts, axis=-1) / math.sqrt(4 * antennas), MIN_AMPLITUDE)
        directions = (parts / amplitude[..., None]).reshape(*batch, -1)
        return xp.concat([directions, xp.log10(amplitude) + _UNIT_LEVEL], axis=-1)
    parts = np.ascontiguousarray(channels, np.complex64).view(np.float32).reshape(*batch, users, 8 * antennas)
    amplitude = np.maximum(np.sqrt(np.vecdot(parts, parts) / (4 * antennas)), MIN_AMPLITUDE)
    observation = np.empty((*batch, users * (8 * antennas + 1)), np.float32)
    np.multiply(parts, (1 / amplitude)[..., None], out=observation[..., :-users].reshape(parts.shape))
    observation[..., -users:] = np.log10(amplitude) + _UNIT_LEVEL
    return observation


def channels_from_observation(scenario: ScenarioLike, observation: Observations) -> Channels:
    """Recover G [..., K, N, 2, 2], path loss included, at the observation's precision; NumPy or torch.

    The batteries and queues at the end of a sequential observation are ignored.

    Examples:
        >>> channels_from_observation("paper", np.zeros((3, 516))).shape
        (3, 4, 16, 2, 2)
    """
    scenario = as_scenario(scenario)
    users, batch, size = scenario.num_users, observation.shape[:-1], observation_size(scenario)
    if observation.shape[-1] not in (size, size + 2 * users):
        raise InputError(f"an observation has {size} numbers, got shape {tuple(observation.shape)}")
    amplitude = 10 ** (observation[..., size - users : size, None] - _UNIT_LEVEL)
    parts = observation[..., : size - users].reshape(*batch, users, 8 * scenario.num_antennas) * amplitude
    return complex_from(parts[..., 0::2], parts[..., 1::2]).reshape(*batch, *scenario.channel_shape)


def design_from_action(scenario: ScenarioLike, action: Actions) -> Design:
    """Decode actions [..., size], NumPy or torch, clipping them to [-1, 1].

    The beams are scaled together to the power budget or, if the action ends with a power number a, to 20(1 - a) dB
    below it, and then down until every antenna is within `antenna_power_dbm`. The phases are π(a + 1) and the splits
    (a + 1)/2. The splits are float64, because rounding ζ near 1 to float32 can break the harvesting constraint.

    Examples:
        >>> design = design_from_action("paper", np.ones(172))
        >>> round(float((abs(design.beams) ** 2).sum()), 6)
        1.0
    """
    return decoded(as_scenario(scenario), action)[0]


def decoded(scenario: Scenario, action: Actions) -> tuple[Design, PerDraw]:
    """An action's design, at the action's precision, and the power in watts that it sends."""
    xp, layout, batch = namespace(action), components_of(scenario).layout, action.shape[:-1]
    if action.shape[-1:] != (layout.size,):
        raise InputError(f"an action has {layout.size} numbers, got shape {tuple(action.shape)}")
    action = clip(action, -1.0, 1.0)
    wide = cast(action, xp.float64)
    power_w: PerDraw | float = scenario.max_power_w
    if layout.sets_power:
        power_w = power_w * power_share_of(wide[..., layout.power.start])
    energy = xp.vecdot(wide[..., layout.beams], wide[..., layout.beams])
    sends = xp.sign(energy)
    gain = power_w / (energy + (1.0 - sends))
    if scenario.antenna_power_dbm is not None:
        powers = (wide[..., layout.real] ** 2 + wide[..., layout.imaginary] ** 2).reshape(*batch, *layout.beam_shape)
        gain = at_most(gain, watts(scenario.antenna_power_dbm) / (xp.max(powers.sum(-2), axis=-1) + (1.0 - sends)))
        power_w = gain * energy
    scaled = cast(wide * (gain**0.5)[..., None], action.dtype)
    design = Design(
        complex_from(scaled[..., layout.real], scaled[..., layout.imaginary]).reshape(*batch, *layout.beam_shape),
        cast(phase_of(wide[..., layout.phases]), action.dtype).reshape(*batch, *layout.phase_shape),
        split_of(wide[..., layout.splits]),
    )
    return design, sends * power_w


def pilot_phases_of(scenario: ScenarioLike, choice: Actions | Design) -> Phases:
    """The phases [..., N + K, 2] of the next slot's pilots, under one-round sounding. A design sounds its own.

    Examples:
        >>> pilot_phases_of("tracking", np.zeros(212)).shape
        (20, 2)
    """
    if isinstance(choice, Design):
        return choice.phases
    layout = action_layout(scenario)
    return phase_of(clip(choice[..., layout.pilot_phases], -1.0, 1.0)).reshape(*choice.shape[:-1], *layout.phase_shape)


def phase_of(number: Real) -> Real:
    """π(a + 1)."""
    return (number + 1.0) * math.pi


def split_of(number: Real) -> Real:
    """(a + 1)/2."""
    return (number + 1.0) * 0.5


def power_share_of(number: Real) -> Real:
    """The share of the budget that is 20(1 - a) dB below it."""
    return 10 ** (POWER_RANGE_DB / 20 * (number - 1.0))


def split_number(split: Real) -> Real:
    """The inverse of `split_of`, rounded down to float32."""
    return _rounded_down(2 * clip(cast(split, namespace(split).float64), 0, 1) - 1)


def action_from_design(
    design: Design, scenario: ScenarioLike | None = None, pilot_phases: Phases | None = None
) -> Actions:
    """Encode designs as float32 actions, in NumPy or, differentiably, in torch.

    Only the beams' relative sizes are kept, unless `scenario` is given and its action ends with a power number.
    That number is rounded up and the splits down, so that rounding never starves a harvester. Under one-round
    sounding the next pilots use `pilot_phases` [..., N + K, 2], which by default are the design's own.

    Examples:
        >>> saving = Scenario(objective="transmit-power")
        >>> design = Design(np.full((4, 16), (0.1 / 64) ** 0.5), np.zeros((20, 2)), np.ones(4))
        >>> round(float(action_from_design(design, saving)[-1]), 6)
        0.5
    """
    scenario = None if scenario is None else as_scenario(scenario)
    design = design if scenario is None else _with_tilts_in_range(scenario, design)
    xp, real, imaginary = namespace(design.beams), design.beams.real, design.beams.imag
    layout = _PLAIN_LAYOUT if scenario is None else action_layout(scenario)
    if pilot_phases is not None and not layout.sets_pilots:
        raise InputError("pilot_phases need a scenario with one-round sounding")
    users, parts = real.shape[-2], xp.concat([real, imaginary], axis=-2)
    peak = greatest(abs(parts), (-2, -1))
    parts = parts / (peak + (peak == 0))
    splits, power = split_number(np.asarray(design.splits) if xp is np else design.splits), None
    if scenario is not None and layout.sets_power:
        share = (cast(real, xp.float64) ** 2 + cast(imaginary, xp.float64) ** 2).sum((-2, -1)) / scenario.max_power_w
        power = -_rounded_down(-1 - 20 / POWER_RANGE_DB * xp.log10(clip(share[..., None], LEAST_POWER_SHARE, 1.0)))
    pilots = None if pilot_phases is None else _phase_number(pilot_phases)
    action = layout.join(
        parts[..., :users, :], parts[..., users:, :], _phase_number(design.phases), splits, power, pilots
    )
    return cast(action, xp.float32)


def _phase_number(phases: Phases) -> Real:
    """The inverse of `phase_of`."""
    xp, half_turns = namespace(phases), phases / math.pi
    return xp.where(abs(half_turns - 1) <= 1 + _TURN_SLACK, clip(half_turns, 0, 2), half_turns % 2) - 1


def _with_tilts_in_range(scenario: Scenario, design: Design) -> Design:
    """The same received powers with every tilt in [0, π/2]. The signs that this drops go into ψ and the beams."""
    parts, antennas = components_of(scenario), scenario.num_antennas
    if not (parts.bs_polarization.tilts or parts.user_polarization.tilts):
        return design
    xp, (tilts, phases) = namespace(design.phases), (design.phases[..., 0], design.phases[..., 1])
    ends = np.repeat([parts.bs_polarization.tilts, parts.user_polarization.tilts], [antennas, scenario.num_users])
    free = like(ends, tilts) > 0
    cos, sin = (part(cast(tilts, xp.float64) / 4) for part in (xp.cos, xp.sin))
    cos_sign, sin_sign = (1 - 2 * cast(part < 0, xp.float64) for part in (cos, sin))
    folded = [4 * xp.atan2(sin * sin_sign, cos * cos_sign), phases + math.pi / 2 * (1 - cos_sign * sin_sign)]
    beams = design.beams * cos_sign[..., None, :antennas] if parts.bs_polarization.tilts else design.beams
    return Design(beams, xp.where(free[:, None], xp.stack(folded, axis=-1), design.phases), design.splits)


def _rounded_down(exact: Actions) -> Actions:
    """The greatest float32 numbers that are not above `exact`. The gradient passes straight through."""
    xp = namespace(exact)
    nearest = cast(exact, xp.float32)
    frozen = constant(nearest)
    step = xp.nextafter(frozen, cast(frozen - 1, xp.float32)) - frozen
    return nearest + step * (frozen > exact)
