"""The score of small draws, with its linear algebra compiled.

On a few draws, NumPy's cost is nearly all in starting its calls. The loops here stand in for `decoded`,
`effective_channels` and `received_w`, in double precision. Receivers, harvesters and objectives are the score's own.
"""

import cmath
import math
from functools import lru_cache
from typing import Any

import numpy as np

from polar_env.arrays import Actions, Channels, Complex, PerDraw, PerUser, Real
from polar_env.compiling import kernel
from polar_env.model.components import Components, components_of
from polar_env.model.objectives import POWER_RANGE_DB
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score, score, score_powers

MOST_PRODUCTS = 2**14
MOST_ANTENNAS = 256
"""Above either this K²N or this N, NumPy's own routines are faster than the loops."""

End = tuple[bool, bool, float, float, float, float]
"""A polarization's `turns`, `tilts`, `tilt`, `phase` and `gain`, and its phase step in radians, or 0."""


def quick_score(scenario: Scenario, channels: Channels, action: Actions) -> Score:
    """`score` for one checked NumPy draw or a batch [n, ...], to within its rounding."""
    if not _is_small(channels):
        return score(scenario, channels, action)
    return score_powers(scenario, *_powers(scenario, channels, action))


def _is_small(channels: Channels) -> bool:
    users, antennas = channels.shape[-4:-2]
    return antennas <= MOST_ANTENNAS and users**2 * antennas <= MOST_PRODUCTS


def _powers(scenario: Scenario, channels: Channels, action: Actions) -> tuple[PerUser, PerUser, PerUser, PerDraw]:
    """The users' signals, backgrounds and splits, and the power sent."""
    rows: Any = slice(None)
    if channels.ndim == 4:
        channels, action, rows = channels[None], action[None], 0
    bs_end, user_end = _ends(components_of(scenario))
    # Numba would compile again for each other layout of an argument, and for a read-only one.
    each, transmit_w = _received(
        np.ascontiguousarray(channels), action.copy(), bs_end, user_end, scenario.max_power_w, scenario.noise_w
    )
    return each[0, rows], each[1, rows], each[2, rows], transmit_w[rows]


@lru_cache(maxsize=16)
def _ends(parts: Components) -> list[End]:
    return [
        (end.turns, end.tilts, end.tilt, end.phase, end.gain, 2 * math.pi / 2**end.bits if end.bits else 0.0)
        for end in (parts.bs_polarization, parts.user_polarization)
    ]


def _set_port_weights(weights: Complex, end: End, numbers: Real) -> None:
    """Fill in `Polarization.weights` [n, 2], from this end's 2n numbers of the action."""
    turns, tilts, tilt, phase, gain, step = end
    sizes = cmath.rect(math.sqrt(gain), tilt)
    for index in range(len(weights)):
        vertical, horizontal = math.pi * (numbers[2 * index] + 1), math.pi * (numbers[2 * index + 1] + 1)
        if tilts:
            sizes, vertical = cmath.rect(math.sqrt(gain), vertical / 4), 0.0
        if not turns:
            vertical, horizontal = 0.0, phase
        elif step:
            vertical, horizontal = np.rint(vertical / step) * step, np.rint(horizontal / step) * step
        weights[index, 0], weights[index, 1] = cmath.rect(sizes.real, vertical), cmath.rect(sizes.imag, horizontal)


@kernel
def _received(
    channels: Channels, actions: Actions, bs_end: End, user_end: End, budget_w: float, noise_w: float
) -> tuple[Real, Real]:
    """For n draws, the users' signals, backgrounds and splits as [3, n, K], and the power sent [n]."""
    draws, users, antennas = channels.shape[:3]
    action, size = np.empty(actions.shape[1]), users * antennas
    rest = action[2 * size :]
    theta, phi, splits = rest[: 2 * antennas], rest[2 * antennas :][: 2 * users], rest[2 * (antennas + users) :]
    conjugate_e, q = np.empty((antennas, 2), np.complex128), np.empty((users, 2), np.complex128)
    beams, arriving = np.empty((2, antennas, users)), np.zeros((2, users))
    results, transmit_w = np.empty((3, draws, users)), np.empty(draws)
    for draw in range(draws):
        for index in range(len(action)):
            action[index] = min(max(actions[draw, index], -1.0), 1.0)
        energy = 0.0
        for j in range(users):
            for n in range(antennas):
                real, imaginary = action[j * antennas + n], action[size + j * antennas + n]
                beams[0, n, j], beams[1, n, j] = real, imaginary
                energy += real**2 + imaginary**2
        transmit_w[draw] = budget_w if energy else 0.0
        if len(splits) > users:  # The power number follows the splits.
            transmit_w[draw] *= 10 ** (POWER_RANGE_DB / 20 * (action[-1] - 1))
        gain = transmit_w[draw] / (energy or 1.0)
        _set_port_weights(conjugate_e, bs_end, theta)
        _set_port_weights(q, user_end, phi)

        for k in range(users):
            q_vertical, q_horizontal = q[k, 0], q[k, 1]
            for n in range(antennas):
                vertical = channels[draw, k, n, 0, 0] * q_vertical + channels[draw, k, n, 0, 1] * q_horizontal
                horizontal = channels[draw, k, n, 1, 0] * q_vertical + channels[draw, k, n, 1, 1] * q_horizontal
                h = conjugate_e[n, 0] * vertical + conjugate_e[n, 1] * horizontal
                for j in range(users):
                    arriving[0, j] += h.real * beams[0, n, j] + h.imag * beams[1, n, j]
                    arriving[1, j] += h.real * beams[1, n, j] - h.imag * beams[0, n, j]
            signal_w, background_w = 0.0, noise_w
            for j in range(users):
                power_w = gain * (arriving[0, j] ** 2 + arriving[1, j] ** 2)
                arriving[0, j] = arriving[1, j] = 0.0
                if j == k:
                    signal_w = power_w
                else:
                    background_w += power_w
            results[0, draw, k], results[1, draw, k], results[2, draw, k] = signal_w, background_w, (splits[k] + 1) / 2
    return results, transmit_w
