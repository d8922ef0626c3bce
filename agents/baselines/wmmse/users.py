"""One user's part in a round of `wmmse`, in plain numbers so that it compiles."""

import math
from typing import Any, NamedTuple

import numpy as np

from polar_env import Scenario
from polar_env.arrays import TINY, PerUser, Real
from polar_env.closed_forms.doubt import expected_excess
from polar_env.closed_forms.split import balanced_split, decoding_kink, harvesting_kink, peak_between
from polar_env.model.components import components_of
from polar_env.units import BITS_PER_NAT

CURVE_POINTS = 8192
COARSE_SPLITS, GOLDEN_STEPS = 8, 12
_GOLDEN = (math.sqrt(5) - 1) / 2


class Demands(NamedTuple):
    """The scenario as numbers."""

    weights: PerUser
    least_rates: PerUser
    least_sinrs: PerUser
    least_w: PerUser
    needed_w: PerUser
    """What each harvester must be given; 0 for a user that only decodes."""
    rate_penalty: float
    harvest_penalty: float
    noise_w: float
    decoder_noise_w: float
    kept: float
    """1 - δ: the useful share of the signal."""
    self_clutter: float
    """δ(K - 1): the signal's share that disturbs it."""
    curve_w: Real
    """A nonlinear harvester's output at inputs that rise by a constant ratio; empty for a linear one."""
    first_input_w: float
    log_ratio: float

    @classmethod
    def of(cls, scenario: Scenario) -> "Demands":
        parts, users, delta = components_of(scenario), scenario.num_users, scenario.csi_uncertainty
        thresholds = parts.thresholds
        inputs_w = np.geomspace(1e-3 * scenario.noise_w, scenario.max_power_w + scenario.noise_w, CURVE_POINTS)
        each = (
            scenario.rate_weights,
            thresholds.rate,
            thresholds.sinr,
            scenario.harvest_thresholds_w,
            thresholds.input_w,
        )
        weights, least_rates, least_sinrs, least_w, needed_w = (np.zeros(users) + values for values in each)
        return cls(
            weights=weights,
            least_rates=least_rates,
            least_sinrs=least_sinrs,
            least_w=least_w,
            needed_w=needed_w,
            rate_penalty=scenario.rate_penalty,
            harvest_penalty=scenario.harvest_penalty,
            noise_w=scenario.noise_w,
            decoder_noise_w=scenario.decoder_noise_w,
            kept=1 - delta,
            self_clutter=delta * (users - 1),
            curve_w=np.zeros(0) if parts.harvester.is_linear else np.array(parts.harvester.output_w(inputs_w), float),
            first_input_w=float(inputs_w[0]),
            log_ratio=math.log(inputs_w[1] / inputs_w[0]),
        )


class Received(NamedTuple):
    """One user's mean signal and background, and the relative deviations of its SINR and of their sum."""

    signal_w: Any
    background_w: Any
    sinr_doubt: Any
    received_doubt: Any


def rate(demands: Demands, signal_w: float, background_w: float, split: float) -> Any:
    clutter_w = background_w + demands.self_clutter * signal_w
    return BITS_PER_NAT * math.log1p(split * demands.kept * signal_w / (split * clutter_w + demands.decoder_noise_w))


def missing(demands: Demands, user: int, input_w: float) -> Any:
    """1 - P/P_th, which is negative above the threshold."""
    if demands.needed_w[user] == 0:
        return 0.0
    if len(demands.curve_w) == 0:
        return 1 - input_w / demands.needed_w[user]
    place = min(math.log(max(input_w / demands.first_input_w, 1.0)) / demands.log_ratio, len(demands.curve_w) - 1.001)
    below, above = demands.curve_w[int(place)], demands.curve_w[int(place) + 1]
    gap = 1 - (below + (above - below) * (place - int(place))) / demands.least_w[user]
    return gap if input_w < demands.needed_w[user] * (1 - 1e-12) else min(gap, 0.0)


def value(demands: Demands, user: int, got: Received, split: float) -> float:
    """The user's expected term of the reward."""
    own_rate, input_w = (
        rate(demands, got.signal_w, got.background_w, split),
        (1 - split) * (got.signal_w + got.background_w),
    )
    rate_gap, harvest_gap = demands.least_rates[user] - own_rate, missing(demands, user, input_w)
    if got.sinr_doubt > 0:
        if demands.least_rates[user] > 0:
            low_rate = rate(demands, got.signal_w / (1 + got.sinr_doubt), got.background_w, split)
            rate_gap = expected_excess(rate_gap, own_rate - low_rate)
        harvest_gap = expected_excess(
            harvest_gap, missing(demands, user, input_w / (1 + got.received_doubt)) - harvest_gap
        )
    penalty = demands.rate_penalty * max(rate_gap, 0.0) + demands.harvest_penalty * max(harvest_gap, 0.0)
    return demands.weights[user] * own_rate - penalty


def chosen_split(demands: Demands, user: int, got: Received) -> float:
    """The split that maximises `value`: a closed form on a known channel with a linear harvester, else a search."""
    if demands.harvest_penalty == 0 or demands.needed_w[user] == 0:
        return 1.0
    noise_w, weight = demands.decoder_noise_w, demands.weights[user]
    useful_w, clutter_w = demands.kept * got.signal_w, got.background_w + demands.self_clutter * got.signal_w
    supply = (got.signal_w + got.background_w) / demands.needed_w[user]
    just_harvests: Any = harvesting_kink(supply)
    just_decodes: Any = decoding_kink(useful_w, clutter_w, demands.least_sinrs[user], noise_w)
    if got.sinr_doubt == 0 and len(demands.curve_w) == 0:
        price = demands.harvest_penalty * supply
        low = balanced_split(useful_w, clutter_w, noise_w, weight / price)
        high = balanced_split(useful_w, clutter_w, noise_w, (weight + demands.rate_penalty) / price)
        return float(peak_between(just_harvests, just_decodes, low, high))
    best = _searched(demands, user, got, 0.0 if got.sinr_doubt > 0 else just_harvests)
    most = value(demands, user, got, best)
    for split in (just_harvests, just_decodes, 1.0):
        tried = value(demands, user, got, split)
        if tried > most:
            best, most = split, tried
    return best


def _searched(demands: Demands, user: int, got: Received, start: float) -> float:
    """Golden-section search in (start, 1), around the best point of a coarse grid."""
    step, centre, most = (1 - start) / COARSE_SPLITS, start, -np.inf
    for index in range(COARSE_SPLITS):
        tried = value(demands, user, got, start + (index + 0.5) * step)
        if tried > most:
            centre, most = start + (index + 0.5) * step, tried
    near, far = max(centre - step, start), min(centre + step, 1.0)
    inner = near + _GOLDEN * (far - near)
    most = value(demands, user, got, inner)
    for _ in range(GOLDEN_STEPS):
        trial = near + _GOLDEN * (inner - near)
        tried = value(demands, user, got, trial)
        if tried > most:
            far = inner
            inner, most = trial, tried
        else:
            near = far
            far = trial
    return inner


def rate_slopes(demands: Demands, got: Received, split: float) -> tuple[float, float, float]:
    """The rate's derivatives with respect to the signal, the background and the split."""
    noise_w, useful_w = demands.decoder_noise_w, demands.kept * got.signal_w
    floor_w = split * (got.background_w + demands.self_clutter * got.signal_w) + noise_w
    slope = BITS_PER_NAT / ((floor_w + split * useful_w) * floor_w + TINY)
    by_signal = slope * split * (split * got.background_w + noise_w) * demands.kept
    return by_signal, -slope * split * split * useful_w, slope * useful_w * noise_w
