"""The rounds of `wmmse` on one draw, as loops that compile. Beams have a total power of 1, and rows include √P."""

import math
from typing import Any

import numpy as np

from agents.baselines.wmmse.matrices import conjugate_transpose, loaded_inverse, power
from agents.baselines.wmmse.users import Demands, Received, chosen_split, missing, rate, rate_slopes, value
from polar_env.arrays import TINY, Beams, Complex, PerUser, Real, Rows
from polar_env.closed_forms.beams import MAX_LOADING
from polar_env.closed_forms.doubt import margin, relative_deviation

WEIGHT_RATE = 0.15
PHASE_RATE, MOMENTUM = 0.6, 0.6
LEAST_WEIGHT = 0.01
"""The share of ρ from which the weight of a user with a rate threshold and no weight of its own can grow."""
SETTLED_CHANGE, SETTLED_ROUNDS = 1e-7, 8
"""The rounds end once the reward has changed by less than this share, so many times in a row."""


def ascend(
    demands: Demands,
    parts: Complex,
    error_w: PerUser,
    best_differences: Real,
    best_beams: Beams,
    rounds: int,
    turning: bool,
) -> None:
    """Overwrite the phases [N + K] and the beams [K, N] with the best found from them. `parts` is `Ports`."""
    users, antennas = best_beams.shape
    differences, beams, turns = best_differences.copy(), best_beams.copy(), np.zeros(users + antennas)
    turned = np.empty((3, users, antennas), np.complex128)
    _turn(parts, differences, turned)
    rows, gram = turned[0], turned[0] @ conjugate_transpose(turned[0])
    rate_weights, input_weights = demands.weights.copy(), np.zeros(users)
    signals_w, curvatures = np.empty(users), np.empty(users)
    best_reward, last_reward, settled = -np.inf, -np.inf, 0
    for done in range(rounds + 1):
        amplitudes = rows @ beams.T
        reward, multiplier = _weigh(
            demands, error_w, beams, amplitudes, rate_weights, input_weights, signals_w, curvatures
        )
        if reward > best_reward:
            best_reward = reward
            _overwrite(best_differences, differences)
            _overwrite(best_beams.reshape(-1), beams.reshape(-1))
        settled = settled + 1 if abs(reward - last_reward) <= SETTLED_CHANGE * abs(reward) else 0
        if done == rounds or settled == SETTLED_ROUNDS or not math.isfinite(reward):
            break
        last_reward = reward
        for user in range(users):
            curvatures[user] /= multiplier
        if turning:
            slopes = _phase_slopes(turned, gram, loaded_inverse(gram, curvatures), signals_w)
            for node in range(users + antennas):
                turns[node] = PHASE_RATE * (1 - done / rounds) * slopes[node] + MOMENTUM * turns[node]
                differences[node] += turns[node]
            _turn(parts, differences, turned)
            gram = rows @ conjugate_transpose(rows)
        beams = _unit_beams(rows, loaded_inverse(gram, curvatures) @ amplitudes)


def _overwrite(target: Any, source: Any) -> None:
    for index in range(len(target)):
        target[index] = source[index]


def _turn(parts: Complex, differences: Real, turned: Complex) -> None:
    """Fill `turned` with `Ports.parts`: the rows, and their parts that turn with the antennas and with the users."""
    _, users, antennas = parts.shape
    rotors = np.empty(users + antennas, np.complex128)
    for node in range(users + antennas):
        rotors[node] = complex(math.cos(differences[node]), -math.sin(differences[node]))
    for k in range(users):
        for n in range(antennas):
            upper, both = parts[1, k, n] * rotors[antennas + k], parts[3, k, n] * (rotors[n] * rotors[antennas + k])
            turned[1, k, n], turned[2, k, n] = parts[2, k, n] * rotors[n] + both, upper + both
            turned[0, k, n] = parts[0, k, n] + upper + turned[1, k, n]


def _received(demands: Demands, user: int, amplitudes: Complex, error_w: Any, overlaps: Complex) -> Received:
    """As `expected_powers`, for one user. `overlaps` is the beams' Gram matrix, needed only with an error."""
    signal_w, background_w = power(amplitudes[user, user]), demands.noise_w
    for beam in range(len(amplitudes)):
        background_w += power(amplitudes[user, beam]) * (beam != user)
    if error_w == 0:
        return Received(signal_w, background_w, 0.0, 0.0)
    share, all_w, crossed_w, others = overlaps[user, user].real, 0.0, 0.0, 0.0
    for beam in range(len(amplitudes)):
        along = 0j
        for other in range(len(amplitudes)):
            along += overlaps[other, beam] * amplitudes[user, other].conjugate()
        all_w += (along * amplitudes[user, beam]).real
        crossed_w += 2 * (along * amplitudes[user, beam]).real * (beam == user)
        others += power(overlaps[beam, beam]) * (beam != user)
    own_w = signal_w * share
    signal_w, background_w = signal_w + error_w * share, background_w + error_w * max(1 - share, 0.0)
    others_w = max(all_w - crossed_w + own_w, 0.0)
    of_signal = relative_deviation(signal_w, own_w, share * share, error_w)
    of_background = relative_deviation(background_w + demands.decoder_noise_w, others_w, others, error_w)
    of_all = relative_deviation(signal_w + background_w, max(all_w, 0.0), others + share * share, error_w)
    return Received(signal_w, background_w, math.hypot(of_signal, of_background), of_all)


def _weigh(
    demands: Demands,
    error_w: PerUser,
    beams: Beams,
    amplitudes: Complex,
    rate_weights: PerUser,
    input_weights: PerUser,
    signals_w: PerUser,
    curvatures: PerUser,
) -> tuple[float, float]:
    """The reward and μ. Updates the weights, fills the signals and c_k, and turns the amplitudes into targets t."""
    reward, paid, curved = 0.0, 0.0, 0.0
    noisy = False
    for user in range(len(beams)):
        noisy |= error_w[user] > 0
    overlaps = beams @ conjugate_transpose(beams) if noisy else amplitudes
    for user in range(len(beams)):
        got = _received(demands, user, amplitudes, error_w[user], overlaps)
        split = chosen_split(demands, user, got)
        reward += value(demands, user, got, split)
        by_signal, by_background, by_split = rate_slopes(demands, got, split)
        rate_weights[user] = weight = _next_rate_weight(demands, user, got, split, rate_weights[user])
        input_weights[user] += WEIGHT_RATE * (
            _input_price(demands, user, got, split, weight * by_split) - input_weights[user]
        )
        stored, curvature = input_weights[user] * (1 - split), -weight * by_background
        own = weight * by_signal + stored
        interference_w = got.background_w - demands.noise_w
        paid += own * got.signal_w + (stored - curvature) * interference_w
        curved += curvature * got.signal_w
        if noisy:  # An error's leak is the others' power, so a user's own power displaces some of it.
            share = overlaps[user, user].real
            paid += curvature * error_w[user]
            own += curvature * error_w[user] * share / (got.signal_w + TINY)
        signals_w[user], curvatures[user] = got.signal_w, curvature
        for beam in range(len(beams)):
            amplitudes[user, beam] *= own + curvature if beam == user else stored
    return reward, max(paid, 0.0) + curved / MAX_LOADING + TINY


def _next_rate_weight(demands: Demands, user: int, got: Received, split: float, weight: Any) -> float:
    """A missed threshold raises a user's weight, by up to ρ. Under doubt the excess is ρ times the chance to miss."""
    own, penalty = demands.weights[user], demands.rate_penalty * (demands.least_rates[user] > 0)
    own_rate = rate(demands, got.signal_w, got.background_w, split)
    urgency = demands.least_rates[user] - own_rate
    if got.sinr_doubt > 0 and penalty > 0:
        deviation = own_rate - rate(demands, got.signal_w / (1 + got.sinr_doubt), got.background_w, split)
        urgency += deviation * margin((weight - own) / penalty)
    grown = weight * math.exp(2 * WEIGHT_RATE * min(max(urgency, -1.0), 1.0))
    return min(max(grown, own if own > 0 else LEAST_WEIGHT * penalty), own + penalty)


def _input_price(demands: Demands, user: int, got: Received, split: float, split_worth: float) -> float:
    """What a watt at the harvester is worth: the penalty's price while it starves, else what it frees for decoding."""
    if demands.needed_w[user] == 0:
        return 0.0
    price, received_w = demands.harvest_penalty / demands.needed_w[user], got.signal_w + got.background_w
    # A user that already harvests all that it gets is at risk until it has two deviations to spare.
    input_w = (1 - split) * received_w / (1 + 2 * got.received_doubt * (split < 0.01))
    return price if missing(demands, user, input_w) > 1e-9 else min(split_worth / received_w, price)


def _phase_slopes(turned: Complex, gram: Complex, mixing: Complex, signals_w: PerUser) -> Real:
    """The gradient of Σ_k (A_kk/g_k)·log g_k in the phases, with each end's scaled to a mean square of 1."""
    _, users, antennas = turned.shape
    scaled = np.empty_like(mixing)
    for j in range(users):
        response = 0j
        for k in range(users):
            response += gram[j, k] * mixing[k, j]
        emphasis = signals_w[j] / (response.real**2 + TINY)
        for k in range(users):
            scaled[k, j] = mixing[k, j] * emphasis
    ascent = (scaled @ conjugate_transpose(mixing)) @ turned[0]
    slopes, scaled_slopes = np.zeros(antennas + users, np.complex128), np.empty(antennas + users)
    for k in range(users):
        for n in range(antennas):
            slopes[n] += ascent[k, n].conjugate() * turned[1, k, n]
            slopes[antennas + k] += ascent[k, n].conjugate() * turned[2, k, n]
    for start, stop in ((0, antennas), (antennas, antennas + users)):
        energy = TINY
        for node in range(start, stop):
            energy += power(slopes[node]) / (stop - start)
        for node in range(start, stop):
            scaled_slopes[node] = slopes[node].imag / math.sqrt(energy)
    return scaled_slopes


def _unit_beams(rows: Rows, coefficients: Complex) -> Beams:
    """The columns of Xᴴ·coefficients, scaled to a total power of 1."""
    beams = conjugate_transpose(coefficients) @ rows
    entries, energy = beams.reshape(-1), 0.0
    for entry in entries:
        energy += power(entry)
    scale = 1 / (math.sqrt(energy) + TINY)
    for index in range(len(entries)):
        entries[index] = entries[index].conjugate() * scale
    return beams
