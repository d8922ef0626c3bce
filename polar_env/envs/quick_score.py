"""The score of small draws, compiled.

On a few draws, NumPy's cost is nearly all in starting its calls. The loops here apply the model's own formulas to one
number at a time, in double precision, as far as the received powers. The rest is the model's `score_powers`.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from polar_env.arrays import Actions, Channels, Complex, Real, clip, phasor
from polar_env.compiling import kernel
from polar_env.model.components import Components, components_of
from polar_env.model.dynamics import play_slot
from polar_env.model.encoding import phase_of, power_share_of, split_of
from polar_env.model.fields import PILOT_FIELDS
from polar_env.model.link import between_ports
from polar_env.model.polarization import Fixed, rounded, tilted_ports
from polar_env.model.scenario import Scenario
from polar_env.model.score import Score, Storage, score, score_powers
from polar_env.model.support import POLARIZATION_KINDS, STANDARD_FIELDS, Support

SUPPORT = Support(*STANDARD_FIELDS, *PILOT_FIELDS, "receiver", "insertion_loss_db", polarization=POLARIZATION_KINDS)
MOST_PRODUCTS = 2**14
MOST_ANTENNAS = 256
"""Above either this K²N or this N, NumPy's own routines are faster than the loops."""

End = tuple[int, bool, bool, int, float, complex, complex]
"""Where an end's phases begin in the action; its `turns`, `tilts`, `bits` or 0, and `scale`; its ports, if fixed."""


def quick_score(scenario: Scenario, storage: Storage | None, channels: Channels, action: Actions) -> Score:
    """`play_slot`, or with no storage `score`, for one checked NumPy draw or a batch [n, ...], to within rounding."""
    arguments = _arguments(components_of(scenario))
    if arguments is None:
        return score(scenario, channels, action) if storage is None else play_slot(scenario, storage, channels, action)
    rows: Any = slice(None)
    if channels.ndim == 4:
        channels, action, rows = channels[None], action[None], 0
    # Numba would compile again for each other layout of an argument, and for a read-only one.
    each, transmit_w = _received(np.ascontiguousarray(channels), action.copy(), *arguments)
    return score_powers(scenario, each[0, rows], each[1, rows], each[2, rows], transmit_w[rows], storage)


@lru_cache(maxsize=16)
def _arguments(parts: Components) -> tuple[Any, ...] | None:
    """What `_received` needs of a scenario; None where the plain score is the right one or the faster."""
    scenario, layout = parts.scenario, parts.layout
    antennas = scenario.num_antennas
    if antennas > MOST_ANTENNAS or scenario.num_users**2 * antennas > MOST_PRODUCTS or SUPPORT.lacks(scenario):
        return None
    ends = []
    for block, end in ((layout.bs_phases, parts.bs_polarization), (layout.user_phases, parts.user_polarization)):
        ports = end.ports if isinstance(end, Fixed) else (0, 0)
        ends.append((block.start, end.turns, end.tilts, end.bits or 0, end.scale, *map(complex, ports)))
    starts = tuple(block.start for block in (layout.real, layout.imaginary, layout.splits, layout.power))
    return starts, layout.sets_power, *ends, scenario.max_power_w, scenario.noise_w


def _set_port_weights(weights: Complex, end: End, action: Real) -> None:
    """Fill in `Polarization.weights` [n, 2]."""
    start, turns, tilts, bits, scale, vertical, horizontal = end
    for index in range(len(weights)):
        first, second = phase_of(action[start + 2 * index]), phase_of(action[start + 2 * index + 1])
        if tilts:
            vertical, horizontal = tilted_ports(first, second, bits)
        elif turns:
            vertical, horizontal = phasor(rounded(first, bits)), phasor(rounded(second, bits))  # type: ignore[assignment]
        weights[index, 0], weights[index, 1] = scale * vertical, scale * horizontal


@kernel
def _received(
    channels: Channels,
    actions: Actions,
    starts: tuple[int, int, int, int],
    sets_power: bool,
    bs_end: End,
    user_end: End,
    budget_w: float,
    noise_w: float,
) -> tuple[Real, Real]:
    """For n draws, the users' signals, interference plus noise, and splits as [3, n, K], and the power sent [n]."""
    draws, users, antennas = channels.shape[:3]
    real_at, imaginary_at, splits_at, power_at = starts
    conjugate_e, q = np.empty((antennas, 2), np.complex128), np.empty((users, 2), np.complex128)
    action, beams, arriving = np.empty(actions.shape[1]), np.empty((2, antennas, users)), np.zeros((2, users))
    results, transmit_w = np.empty((3, draws, users)), np.empty(draws)
    for draw in range(draws):
        for index in range(len(action)):
            action[index] = clip(actions[draw, index], -1.0, 1.0)
        energy = 0.0
        for j in range(users):
            for n in range(antennas):
                real, imaginary = action[real_at + j * antennas + n], action[imaginary_at + j * antennas + n]
                beams[0, n, j], beams[1, n, j] = real, imaginary
                energy += real**2 + imaginary**2
        transmit_w[draw] = budget_w * (power_share_of(action[power_at]) if sets_power else 1.0) * (energy > 0)
        gain = transmit_w[draw] / (energy or 1.0)
        _set_port_weights(conjugate_e, bs_end, action)
        _set_port_weights(q, user_end, action)

        g = channels[draw]
        for k in range(users):
            receive = q[k, 0], q[k, 1]
            for n in range(antennas):
                entries = g[k, n, 0, 0], g[k, n, 0, 1], g[k, n, 1, 0], g[k, n, 1, 1]
                h = between_ports((conjugate_e[n, 0], conjugate_e[n, 1]), entries, receive)
                for j in range(users):
                    arriving[0, j] += h.real * beams[0, n, j] + h.imag * beams[1, n, j]
                    arriving[1, j] += h.real * beams[1, n, j] - h.imag * beams[0, n, j]
            results[1, draw, k], results[2, draw, k] = noise_w, split_of(action[splits_at + k])
            for j in range(users):
                power_w = gain * (arriving[0, j] ** 2 + arriving[1, j] ** 2)
                arriving[0, j] = arriving[1, j] = 0.0
                if j == k:
                    results[0, draw, k] = power_w
                else:
                    results[1, draw, k] += power_w
    return results, transmit_w
