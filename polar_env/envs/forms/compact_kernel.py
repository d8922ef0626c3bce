"""One compact action, expanded by the closed forms compiled. For one draw, NumPy's calls cost five times the sums."""

from typing import Any

import numpy as np

from polar_env.arrays import TINY, Array, clip, squared
from polar_env.closed_forms.beams import MAX_LOADING
from polar_env.closed_forms.split import balanced_split, decoding_kink, harvesting_kink, peak_between
from polar_env.compiling import kernel
from polar_env.model.components import components_of
from polar_env.model.encoding import split_number
from polar_env.model.link import with_csi_loss
from polar_env.model.scenario import Scenario
from polar_env.model.support import DRAW_FIELDS, PAPER_FIELDS, POLARIZATION_KINDS, Support

SUPPORT = Support(
    *DRAW_FIELDS,
    *PAPER_FIELDS,
    *("rate_weight", "estimation_nmse_db", "phase_bits", "user_gain_db"),
    polarization=POLARIZATION_KINDS,
    harvester=lambda parts: parts.harvester.is_linear,
)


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
    useful_w, interference_noise_w = with_csi_loss(signal_w, interference_w + noise_w, delta, users)
    supply = (signal_w + interference_w + noise_w) / (needed_w + TINY)
    price = harvest_penalty * supply
    return peak_between(
        harvesting_kink(supply),
        decoding_kink(useful_w, interference_noise_w, sinr, decoder_noise_w),
        balanced_split(useful_w, interference_noise_w, decoder_noise_w, weight / price),
        balanced_split(useful_w, interference_noise_w, decoder_noise_w, (weight + rate_penalty) / price),
    )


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
