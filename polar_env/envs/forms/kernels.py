"""The forms' beams and splits, compiled. For one draw, NumPy's calls cost five times the sums."""

from functools import lru_cache
from typing import Any

import numpy as np

from polar_env.arrays import TINY, Array, at_most, clip, squared
from polar_env.closed_forms.beams import MAX_LOADING
from polar_env.closed_forms.estimation_error import expected_excess
from polar_env.closed_forms.split import SEARCH_ZOOMS, concave_split, decoding_hinge, harvesting_hinge
from polar_env.closed_forms.zoom import POINTS
from polar_env.compiling import inlined, kernel
from polar_env.model.components import Components
from polar_env.model.encoding import split_number
from polar_env.model.layout import ActionLayout
from polar_env.model.link import with_csi_loss
from polar_env.model.receivers import capacity, split_rate
from polar_env.model.support import DRAW_FIELDS, PAPER_FIELDS, POLARIZATION_KINDS, SLOT_FIELDS, Support

SUPPORT = Support(
    *DRAW_FIELDS,
    *SLOT_FIELDS,
    *PAPER_FIELDS,
    *("rate_weight", "estimation_nmse_db", "phase_bits", "user_gain_db"),
    polarization=POLARIZATION_KINDS,
    harvester=lambda parts: parts.harvester.is_linear,
)
_FINEST_STEP = 0.5 * (2 / (POINTS - 1)) ** SEARCH_ZOOMS

Starts = tuple[int, int, int]
"""Where an action's real, imaginary and split blocks begin."""


def starts_of(layout: ActionLayout) -> Starts:
    return layout.real.start, layout.imaginary.start, layout.splits.start


@lru_cache(maxsize=16)
def user_terms(parts: Components) -> Array:
    """What the kernels need of a scenario within `SUPPORT`, [8, K]."""
    scenario, thresholds = parts.scenario, parts.thresholds
    terms = (
        scenario.noise_w,
        scenario.decoder_noise_w,
        scenario.csi_uncertainty,
        scenario.rate_penalty,
        scenario.harvest_penalty,
        thresholds.sinr,
        thresholds.input_w,
        scenario.rate_weights,
    )
    return np.array(np.broadcast_arrays(*terms), np.float64)


def _splits(signal_w: Any, interference_w: Any, user: int, terms: Array) -> tuple[Any, Any, Any]:
    """One user's two `split_hinges` and its `best_split`."""
    noise_w, decoder_noise_w, delta, rate_penalty, harvest_penalty, sinr, needed_w, weight = terms[:, user]
    sinr_terms_w = with_csi_loss(signal_w, interference_w + noise_w, delta, terms.shape[1])
    supply = (signal_w + interference_w + noise_w) / (needed_w + TINY)
    best: Any = 1.0
    if harvest_penalty:
        best = concave_split(*sinr_terms_w, decoder_noise_w, supply, sinr, weight, rate_penalty, harvest_penalty)
    return harvesting_hinge(supply), decoding_hinge(*sinr_terms_w, sinr, decoder_noise_w), best


@inlined
def _expected_reward(split: Any, user: tuple[Any, ...], prices: tuple[Any, ...]) -> Any:
    """One user's `user_rewards`, from its powers and supply at their means, and then one deviation lower."""
    useful_w, disturbing_w, supply, low_useful_w, low_disturbing_w, low_supply = user
    decoder_noise_w, rate_threshold, weight, rate_penalty, harvest_penalty = prices
    rate = split_rate(split, useful_w, disturbing_w, decoder_noise_w)
    low_rate = split_rate(split, low_useful_w, low_disturbing_w, decoder_noise_w)
    rate_gap = expected_excess(rate_threshold - rate, (rate - low_rate) * (rate_threshold > 0))
    harvest_gap = expected_excess(1 - (1 - split) * supply, (1 - split) * (supply - low_supply))
    return weight * rate - rate_penalty * rate_gap - harvest_penalty * harvest_gap


@inlined
def _better(best: tuple[Any, Any], root: Any, user: tuple[Any, ...], prices: tuple[Any, ...]) -> tuple[Any, Any]:
    """The better of a reward with its √ζ, and those of `root`."""
    reward = _expected_reward(root**2, user, prices)
    return (reward, root) if reward > best[0] else best


@kernel
def searched_splits(signals_w: Array, others_w: Array, sinr_spreads: Array, spreads: Array, terms: Array) -> Array:
    """`best_split` [n, K] for what `expected_powers` gives. Near a single peak, halving finds the zooms' own point."""
    splits, users = np.ones(signals_w.shape), signals_w.shape[1]
    for at in np.ndindex(splits.shape):
        _, decoder_noise_w, delta, rate_penalty, harvest_penalty, sinr, needed_w, weight = terms[:, at[1]]
        if harvest_penalty * needed_w == 0:
            continue
        supply = (signals_w[at] + others_w[at]) / needed_w
        mean = with_csi_loss(signals_w[at], others_w[at], delta, users)
        low = with_csi_loss(signals_w[at] / (1 + sinr_spreads[at]), others_w[at], delta, users)
        user = (*mean, supply, *low, supply / (1 + spreads[at]))
        prices = decoder_noise_w, capacity(sinr), weight, rate_penalty, harvest_penalty
        step = 1 / (POINTS - 1)
        best = _expected_reward(1.0, user, prices), 1.0
        for point in range(POINTS - 2, -1, -1):
            if weight * split_rate((point * step) ** 2, mean[0], mean[1], decoder_noise_w) < best[0]:
                break  # A lower split earns less than this, even with no penalty.
            best = _better(best, point * step, user, prices)
        while step > _FINEST_STEP:
            step, root = step / 2, best[1]
            best = _better(best, max(root - step, 0.0), user, prices)
            if best[1] == root:
                best = _better(best, min(root + step, 1.0), user, prices)
        for hinge in (decoding_hinge(mean[0], mean[1], sinr, decoder_noise_w), harvesting_hinge(supply)):
            best = _better(best, np.sqrt(hinge), user, prices)
        splits[at] = best[1] ** 2
    return splits


def moved_split(just_harvests: Any, just_decodes: Any, best: Any, action: Any) -> Any:
    """The per-user form's split, for arrays or numbers.

    ζ₀ just feeds the harvester where both thresholds can be met, and is the best for the reward elsewhere. Under an
    estimation error the best split may leave the harvester a margin, and ζ₀ keeps it. The cube keeps exploration near
    ζ₀ from starving the harvester.
    """
    out_of_reach = (just_decodes > just_harvests) | (just_harvests <= 0)
    centre = at_most(best, just_harvests + out_of_reach)
    return centre + action**3 * abs((action > 0) - centre)


def _fill_beams(action: Array, starts: Starts, rows: Array, weights: Array, shares: Array, terms: Array) -> Array:
    """Write the regularised beams for rows X [K, N]. It returns their `split_hinges` and `best_split`, as [K, 3]."""
    (users, antennas), conjugate = rows.shape, np.empty_like(rows)
    for k in range(users):
        for n in range(antennas):
            conjugate[k, n] = rows[k, n].conjugate()
    system = conjugate @ rows.T  # Γᵀ, which becomes (I + diag(λ)Γ)ᵀ.
    for k in range(users):
        weight = min(weights[k], MAX_LOADING / (system[k, k].real + TINY))
        for j in range(users):
            system[j, k] = weight * system[j, k] + (j == k)
    beams, all_shares, peak = np.linalg.inv(system) @ conjugate, TINY, 0.0
    for k in range(users):
        energy: Any = 0.0
        for n in range(antennas):
            energy += squared(beams[k, n])
        share = shares[k] * (energy > 0)
        all_shares, scale = all_shares + share, np.sqrt(share / (energy or 1.0))
        for n in range(antennas):
            beams[k, n] *= scale
            peak = max(peak, abs(beams[k, n].real), abs(beams[k, n].imag))
    amplitudes, splits = rows @ beams.T, np.empty((users, 3))
    for k in range(users):
        interference_w: Any = 0.0
        for j in range(users):
            interference_w += squared(amplitudes[k, j]) * (j != k)
        found = _splits(squared(amplitudes[k, k]) / all_shares, interference_w / all_shares, k, terms)
        splits[k, 0], splits[k, 1], splits[k, 2] = found
        for n in range(antennas):
            action[starts[0] + k * antennas + n] = beams[k, n].real / (peak or 1.0)
            action[starts[1] + k * antennas + n] = beams[k, n].imag / (peak or 1.0)
    return splits


@kernel
def fill_per_user(
    actions: Array, starts: Starts, rows: Array, weights: Array, shares: Array, moves: Array, terms: Array
) -> None:
    """Write the beams and splits of full actions, as `PerUserView.expand` finds them, for rows X [n, K, N]."""
    for draw in range(len(rows)):
        splits = _fill_beams(actions[draw], starts, rows[draw], weights[draw], shares[draw], terms)
        for k in range(len(splits)):
            split = moved_split(splits[k, 0], splits[k, 1], splits[k, 2], moves[draw, k])
            actions[draw, starts[2] + k] = split_number(split)


@kernel
def fill_compact(
    action: Array, starts: Starts, rows: Array, ranks: Array, compact: Array, ranges: tuple[float, ...], terms: Array
) -> None:
    """Write the beams and splits of a full action, as `CompactView.expand` finds them, for rows X [K, N]."""
    users, (power_range, weight_range, rzf_weight) = len(rows), ranges
    weights, shares = np.empty(users), np.empty(users)
    for k in range(users):
        shares[k] = np.exp(power_range * clip(compact[ranks[k]], -1.0, 1.0))
        weights[k] = rzf_weight * np.exp(weight_range * clip(compact[users + ranks[k]], -1.0, 1.0))
    splits = _fill_beams(action, starts, rows, weights, shares, terms)
    for k in range(users):
        action[starts[2] + k] = split_number(splits[k, 2])
