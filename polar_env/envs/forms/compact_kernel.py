"""One compact action, expanded by compiled loops. For a single draw, NumPy's calls would cost five times the sums."""

from typing import Any

import numpy as np

from polar_env.arrays import TINY, Array
from polar_env.closed_forms.beams import MAX_LOADING
from polar_env.closed_forms.split import balanced_split, decoding_kink, harvesting_kink, peak_between
from polar_env.compiling import kernel
from polar_env.model.components import components_of
from polar_env.model.scenario import Scenario


def user_terms(scenario: Scenario) -> Array | None:
    """What `fill_action` needs of a scenario, [8, K]; None unless its splits are the plain closed form."""
    parts = components_of(scenario)
    if parts.receiver.switches_time or not parts.harvester.is_linear or not parts.objective.is_plain_sum:
        return None
    terms = (
        scenario.noise_w,
        scenario.decoder_noise_w,
        scenario.csi_uncertainty,
        scenario.rate_penalty,
        scenario.harvest_penalty,
        parts.thresholds.sinr,
        parts.thresholds.input_w,
        scenario.rate_weights,
    )
    return np.array(np.broadcast_arrays(*terms), np.float64)


def _best_split(signal_w: Any, interference_w: Any, users: int, terms: Array) -> Any:
    noise_w, decoder_noise_w, delta, rate_penalty, harvest_penalty, sinr, needed_w, worth = terms
    if harvest_penalty == 0:
        return 1.0
    background_w = interference_w + noise_w
    useful_w, clutter_w = (1 - delta) * signal_w, background_w + delta * (users - 1) * signal_w
    supply = (signal_w + background_w) / (needed_w + TINY)
    price = harvest_penalty * supply
    return peak_between(
        harvesting_kink(supply),
        decoding_kink(useful_w, clutter_w, sinr, decoder_noise_w),
        balanced_split(useful_w, clutter_w, decoder_noise_w, worth / price),
        balanced_split(useful_w, clutter_w, decoder_noise_w, (worth + rate_penalty) / price),
    )


def _fill_action(
    rows: Array, ranks: Array, compact: Array, ranges: tuple[float, ...], terms: Array, full: Array
) -> None:
    """Write the beams and the splits of a full action, as `CompactView.expand` finds them, for rows X [K, N]."""
    users, antennas = rows.shape
    power_range, weight_range, rzf_weight = ranges
    conjugate = rows.conj()
    system = conjugate @ rows.T  # Γᵀ, which becomes (I + diag(λ)Γ)ᵀ.
    for user in range(users):
        weight = rzf_weight * np.exp(weight_range * min(max(compact[users + ranks[user]], -1.0), 1.0))
        weight = min(weight, MAX_LOADING / (system[user, user].real + TINY))
        for other in range(users):
            system[other, user] *= weight
        system[user, user] += 1
    beams = np.ascontiguousarray(np.linalg.inv(system)) @ conjugate
    parts, shares, peak = beams.view(np.float64), 0.0, 0.0
    for user in range(users):
        energy = parts[user] @ parts[user]
        share = np.exp(power_range * min(max(compact[ranks[user]], -1.0), 1.0)) * (energy > 0)
        shares += share
        scale = np.sqrt(share / (energy + TINY))
        for part in range(2 * antennas):
            parts[user, part] *= scale
            peak = max(peak, abs(parts[user, part]))
    received = rows @ beams.T
    for user in range(users):
        signal_w = interference_w = 0.0
        for beam in range(users):
            power_w = (received[user, beam].real ** 2 + received[user, beam].imag ** 2) / (shares + TINY)
            signal_w, interference_w = (
                (power_w, interference_w) if beam == user else (signal_w, interference_w + power_w)
            )
        exact = 2 * _best_split(signal_w, interference_w, users, terms[:, user]) - 1
        nearest = np.float32(exact)
        full[len(full) - users + user] = np.nextafter(nearest, np.float32(-1)) if nearest > exact else nearest
        for antenna in range(antennas):
            beam_entry = beams[user, antenna] / (peak + (peak == 0))
            full[user * antennas + antenna], full[(users + user) * antennas + antenna] = (
                beam_entry.real,
                beam_entry.imag,
            )


fill_action = kernel(_fill_action)
