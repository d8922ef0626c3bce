"""One compact action, expanded by the closed forms compiled. For one draw, NumPy's calls cost five times the sums."""

from typing import Any

import numpy as np

from polar_env.arrays import TINY, Array, clip, squared
from polar_env.closed_forms.beams import MAX_LOADING
from polar_env.closed_forms.estimation_error import expected_excess
from polar_env.closed_forms.split import SEARCH_ZOOMS, concave_split, decoding_hinge, harvesting_hinge
from polar_env.closed_forms.zoom import POINTS
from polar_env.compiling import inlined, kernel
from polar_env.model.components import components_of
from polar_env.model.encoding import split_number
from polar_env.model.link import with_csi_loss
from polar_env.model.receivers import capacity, split_rate
from polar_env.model.scenario import Scenario
from polar_env.model.support import DRAW_FIELDS, PAPER_FIELDS, POLARIZATION_KINDS, Support

SUPPORT = Support(
    *DRAW_FIELDS,
    *PAPER_FIELDS,
    *("rate_weight", "estimation_nmse_db", "phase_bits", "user_gain_db"),
    polarization=POLARIZATION_KINDS,
    harvester=lambda parts: parts.harvester.is_linear,
)
_FINEST_STEP = 0.5 * (2 / (POINTS - 1)) ** SEARCH_ZOOMS


def user_terms(scenario: Scenario) -> Array:
    """What `fill_action` needs of a scenario within `SUPPORT`, [8, K]."""
    thresholds = components_of(scenario).thresholds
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


def _best_split(signal_w: Any, interference_w: Any, users: int, terms: Array) -> Any:
    noise_w, decoder_noise_w, delta, rate_penalty, harvest_penalty, sinr, needed_w, weight = terms
    if harvest_penalty == 0:
        return 1.0
    useful_w, disturbing_w = with_csi_loss(signal_w, interference_w + noise_w, delta, users)
    supply = (signal_w + interference_w + noise_w) / (needed_w + TINY)
    return concave_split(useful_w, disturbing_w, decoder_noise_w, supply, sinr, weight, rate_penalty, harvest_penalty)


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


@kernel
def fill_action(
    rows: Array,
    ranks: Array,
    compact: Array,
    ranges: tuple[float, ...],
    terms: Array,
    blocks: tuple[Array, Array, Array],
) -> None:
    """Write a full action's real, imaginary and split blocks, as `CompactView.expand` finds them, for rows X [K, N]."""
    (users, antennas), (power_range, weight_range, rzf_weight), (real, imaginary, splits) = rows.shape, ranges, blocks
    conjugate = rows.conj()
    system = conjugate @ rows.T  # Γᵀ, which becomes (I + diag(λ)Γ)ᵀ.
    for user in range(users):
        weight = rzf_weight * np.exp(weight_range * clip(compact[users + ranks[user]], -1.0, 1.0))
        weight = min(weight, MAX_LOADING / (system[user, user].real + TINY))
        for other in range(users):
            system[other, user] *= weight
        system[user, user] += 1
    beams = np.ascontiguousarray(np.linalg.inv(system)) @ conjugate
    parts, shares, peak = beams.view(np.float64), 0.0, 0.0
    for user in range(users):
        energy = parts[user] @ parts[user]
        share = np.exp(power_range * clip(compact[ranks[user]], -1.0, 1.0)) * (energy > 0)
        shares, scale = shares + share, np.sqrt(share / (energy + TINY))
        for part in range(2 * antennas):
            parts[user, part] *= scale
            peak = max(peak, abs(parts[user, part]))
    received = rows @ beams.T
    for user in range(users):
        interference_w: Any = 0.0
        for beam in range(users):
            interference_w += squared(received[user, beam]) / (shares + TINY) * (beam != user)
        signal_w = squared(received[user, user]) / (shares + TINY)
        splits[user] = split_number(_best_split(signal_w, interference_w, users, terms[:, user]))
        for antenna in range(antennas):
            entry = beams[user, antenna] / (peak or 1.0)
            real[user * antennas + antenna], imaginary[user * antennas + antenna] = entry.real, entry.imag
