"""The best splits, given the signal and the interference plus noise that each user receives (float64 watts)."""

from collections.abc import Callable

import numpy as np

from polar_env.arrays import (
    TINY,
    Beams,
    PerDraw,
    PerUser,
    Real,
    Rows,
    at_least,
    at_most,
    beside,
    cast,
    clip,
    constant,
    namespace,
    squared,
    total,
)
from polar_env.closed_forms.estimation_error import Deviations, expected_outcomes, expected_reward
from polar_env.closed_forms.zoom import best_of, zoomed
from polar_env.errors import InputError
from polar_env.model.components import components_of
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.link import received_w, sinr_terms_w
from polar_env.model.scenario import Scenario, ScenarioLike, as_scenario
from polar_env.model.score import penalized, rates_and_harvest
from polar_env.model.thresholds import shared_or_each
from polar_env.units import BITS_PER_NAT

SEARCH_ZOOMS = 4
COORDINATE_ROUNDS = 2
_BELOW_ONE = 1 - 2**-52
"""Rounds the harvesting hinge down, since next to 1 a split's rounding alone can starve the harvester."""


def best_splits(scenario: ScenarioLike, h: Rows, beams: Beams) -> PerUser:
    """The splits that maximise the scenario's reward for these beams, for NumPy or torch, and differentiable.

    ζ = argmax of objective - ρ Σ relu(R_th - R_k) - η Σ relu(1 - P_k / P_th). Most often each harvester gets just
    what it needs, ζ_k = 1 - P_th / (χ(Σ_j A_kj + σ²)), and the decoder gets the rest. `h` is taken as exact.

    Args:
        scenario: a scenario or a preset's name.
        h: the effective channels, complex [..., K, N].
        beams: b in √W, complex [..., K, N], at the power that is sent.

    Returns:
        ζ [..., K], in float64, since rounding a split near 1 can starve the harvester.

    Examples:
        >>> import numpy as np
        >>> h, beams = 0.01 * np.eye(4, 16, dtype=complex), 0.5 * np.eye(4, 16, dtype=complex)
        >>> best_splits("indoor", h, beams).round(3)  # Each harvester needs 1.25 µW of the 25.
        array([0.95, 0.95, 0.95, 0.95])
    """
    scenario, xp = equivalent_problem(scenario).scenario, namespace(h)
    if not (tuple(h.shape[-2:]) == tuple(beams.shape[-2:]) and h.shape[-2:-1] == (scenario.num_users,)):
        found = f"{tuple(h.shape)} and {tuple(beams.shape)}"
        raise InputError(f"h and beams must both have shape [..., {scenario.num_users}, N], got {found}")
    h, beams = cast(h, xp.complex128), cast(beams, xp.complex128)
    return joint_splits(scenario, *received_w(scenario, h.conj(), beams), None, total(total(squared(beams))))


def joint_splits(
    scenario: Scenario,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    deviations: Deviations | None,
    transmit_w: PerDraw,
) -> PerUser:
    """`best_splits` from the received powers, under any objective."""
    objective, weights = components_of(scenario).objective, None
    terms = objective.terms
    if terms is not None and not objective.is_weighted_sum:
        cost = terms.fixed_cost + terms.cost_per_w * transmit_w[..., None]
        weights = terms.sum_weight * beside(scenario.rate_weights, cost) / cost
    splits = best_split(scenario, signal_w, interference_noise_w, weights, deviations)
    if terms is not None and not terms.least_weight:
        return splits

    def reward(splits: PerUser) -> PerDraw:
        return expected_reward(
            scenario, constant(signal_w), constant(interference_noise_w), deviations, transmit_w, splits
        )

    return (_one_at_a_time if terms is None else _levelled)(scenario, signal_w, interference_noise_w, splits, reward)


def needed_input_w(scenario: Scenario) -> float | PerUser:
    """The radio power that each harvester must be given to reach its threshold; 0 with none, huge if nothing does."""
    return components_of(scenario).thresholds.input_w


def user_rewards(
    scenario: Scenario,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    splits: PerUser,
    weights: float | PerUser | None = None,
    deviations: Deviations | None = None,
) -> PerUser:
    """Each user's weighted rate less its two penalties. `weights` default to the scenario's."""
    rates, _, rate_gaps, harvest_gaps = expected_outcomes(scenario, signal_w, interference_noise_w, splits, deviations)
    return penalized(scenario, _weights(scenario, weights, rates) * rates, rate_gaps, harvest_gaps)


def _weights(scenario: Scenario, weights: float | PerUser | None, x: Real) -> float | PerUser:
    if weights is not None:
        return weights
    return beside(shared_or_each(scenario.rate_weights) if scenario.rate_weight != 1 else 1.0, x)


def harvesting_hinge(supply: Real) -> Real:
    """The largest split that meets P_th, given how many times P_th would be met at ζ = 0; 0 if none does."""
    return at_least(_BELOW_ONE - 1.0 / supply, 0.0)


def decoding_hinge(useful_w: Real, disturbing_w: Real, sinr: float | Real, decoder_noise_w: float) -> Real:
    """The least share of the power that gives this SINR; 1 if none does."""
    return sinr * decoder_noise_w / at_least(useful_w - sinr * disturbing_w, sinr * decoder_noise_w + TINY)


def balanced_split(useful_w: Real, disturbing_w: Real, decoder_noise_w: float, ratio: Real) -> Real:
    """The share of the power at which dR/dζ = 1/`ratio`: the root of a quadratic."""
    level = ratio * useful_w * (BITS_PER_NAT / decoder_noise_w)
    root = (useful_w * useful_w + 4.0 * disturbing_w * (useful_w + disturbing_w) * level + TINY) ** 0.5
    return 2 * decoder_noise_w * (level - 1.0) / (useful_w + 2.0 * disturbing_w + root)


def peak_between(just_harvests: Real, just_decodes: Real, low: Real, high: Real) -> Real:
    """The peak of a concave reward, given its hinges and where it would be flat above and below the rate threshold."""
    return at_least(at_most(at_least(just_decodes, low), at_most(high, 1.0)), just_harvests)


def concave_split(
    useful_w: Real,
    disturbing_w: Real,
    decoder_noise_w: float,
    supply: Real,
    sinr: float | Real,
    weights: float | Real,
    rate_penalty: float,
    harvest_penalty: float,
) -> Real:
    """The best power split with a linear harvester, for arrays or, in compiled code, for numbers."""
    price = harvest_penalty * supply
    return peak_between(
        harvesting_hinge(supply),
        decoding_hinge(useful_w, disturbing_w, sinr, decoder_noise_w),
        balanced_split(useful_w, disturbing_w, decoder_noise_w, weights / price),
        balanced_split(useful_w, disturbing_w, decoder_noise_w, (weights + rate_penalty) / price),
    )


def split_for_rate(
    scenario: Scenario, signal_w: PerUser, interference_noise_w: PerUser, rates: float | PerUser
) -> PerUser:
    """The least split that gives each user these rates; 1 where none does."""
    receiver = components_of(scenario).receiver
    useful_w, disturbing_w = sinr_terms_w(scenario, signal_w, interference_noise_w)
    if receiver.switches_time:
        return rates / at_least(receiver.rates(useful_w, disturbing_w, 1.0), rates + TINY)
    sinr = 2 ** (min(rates, 200) if isinstance(rates, float) else at_most(rates, 200)) - 1
    return decoding_hinge(useful_w, disturbing_w, sinr, scenario.decoder_noise_w)


def _supply(scenario: Scenario, received_w: PerUser) -> PerUser:
    """How many times a user could meet P_th by harvesting all that it receives; huge for a user with no P_th."""
    parts = components_of(scenario)
    if parts.receiver.switches_time:
        threshold_w = beside(scenario.harvest_thresholds_w + TINY, received_w)
        return (parts.harvester.output_w(received_w) + TINY**0.5) / threshold_w
    return received_w / beside(parts.thresholds.input_w + TINY, received_w)


def split_hinges(scenario: Scenario, signal_w: PerUser, interference_noise_w: PerUser) -> tuple[PerUser, PerUser]:
    """The largest split that meets P_th (0 if none does), and the least that meets R_th (1 if none does)."""
    rates = beside(components_of(scenario).thresholds.rate, signal_w)
    just_harvests = harvesting_hinge(_supply(scenario, signal_w + interference_noise_w))
    return just_harvests, split_for_rate(scenario, signal_w, interference_noise_w, rates)


def split_is_exact(scenario: Scenario) -> bool:
    """Whether each user's reward is concave in its split, so that `best_split` is a closed form."""
    parts = components_of(scenario)
    return parts.harvester.is_linear or parts.receiver.switches_time or scenario.harvest_penalty == 0


def best_split(
    scenario: ScenarioLike,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    weights: float | PerUser | None = None,
    deviations: Deviations | None = None,
) -> PerUser:
    """The ζ that maximises each user's weighted rate less its penalties. `weights` default to the scenario's.

    With a linear harvester, or with time switching, the reward is concave in ζ. Its peak is where a threshold is
    just met, or where the rate's slope, times the weight or the weight and ρ, equals the harvesting
    penalty's. Otherwise, and under an estimation error, it is searched for.

    Examples:
        >>> import numpy as np
        >>> best_split("indoor", np.full(4, 4e-6), np.full(4, 1e-6))  # Each harvester needs 1.25 µW of the 5.
        array([0.75, 0.75, 0.75, 0.75])
    """
    scenario, xp = as_scenario(scenario), namespace(signal_w)
    if scenario.harvest_penalty == 0:
        return xp.ones_like(signal_w)
    weights = _weights(scenario, weights, signal_w)
    if deviations is not None or not split_is_exact(scenario):
        return _searched_split(scenario, signal_w, interference_noise_w, weights, deviations)
    parts, penalties = components_of(scenario), (scenario.rate_penalty, scenario.harvest_penalty)
    terms_w, supply = (
        sinr_terms_w(scenario, signal_w, interference_noise_w),
        _supply(scenario, signal_w + interference_noise_w),
    )
    if not parts.receiver.switches_time:
        sinr = beside(parts.thresholds.sinr, signal_w)
        return concave_split(*terms_w, scenario.decoder_noise_w, supply, sinr, weights, *penalties)
    gain = parts.receiver.rates(*terms_w, 1.0) / (scenario.harvest_penalty * supply)
    low, high = (xp.sign(each * gain - 1.0) for each in (weights, weights + scenario.rate_penalty))
    return peak_between(*split_hinges(scenario, signal_w, interference_noise_w), low, high)


def _searched_split(
    scenario: Scenario,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    weights: float | PerUser,
    deviations: Deviations | None,
) -> PerUser:
    """The best of the two hinges, ζ = 1, and a grid that zooms in."""
    xp, hinges = namespace(signal_w), split_hinges(scenario, signal_w, interference_noise_w)

    def reward(splits: PerUser) -> PerUser:
        return user_rewards(scenario, constant(signal_w), constant(interference_noise_w), splits, weights, deviations)

    # On a known channel a split below the harvesting hinge only loses rate. Squares put more points near the hinge.
    start = constant(hinges[0]) * (deviations is None)
    root = zoomed(lambda roots: reward(start + (1 - start) * roots**2), start, SEARCH_ZOOMS)
    interior = clip(start + (1 - start) * root**2, 0.0, 1.0)
    return best_of(reward, xp.stack([*hinges, xp.ones_like(signal_w), interior]))


def _levelled(
    scenario: Scenario,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    least_splits: PerUser,
    reward: Callable[[PerUser], PerDraw],
) -> PerUser:
    """Raise the splits so that every user reaches a common R/w, and search for the best such level."""
    xp, weights = namespace(least_splits), beside(scenario.rate_weights, least_splits)
    counted = scenario.rate_weights.nonzero()[0]
    low, high = (
        xp.min(
            rates_and_harvest(scenario, signal_w, interference_noise_w, splits)[0][..., counted] / weights[counted],
            axis=-1,
        )
        for splits in (least_splits, 1.0)
    )

    def splits_at(steps: Real) -> PerUser:
        rates = (low + (high - low) * steps)[..., None] * weights
        return at_least(split_for_rate(scenario, signal_w, interference_noise_w, rates), least_splits)

    return splits_at(zoomed(lambda steps: reward(splits_at(steps)), low, SEARCH_ZOOMS + 1))


def _one_at_a_time(
    scenario: Scenario,
    signal_w: PerUser,
    interference_noise_w: PerUser,
    splits: PerUser,
    reward: Callable[[PerUser], PerDraw],
) -> PerUser:
    """For an objective of unknown form: search each user's split on the reward itself, in turn."""
    xp, hinges = namespace(splits), split_hinges(scenario, signal_w, interference_noise_w)
    for user in list(range(scenario.num_users)) * COORDINATE_ROUNDS:
        chosen = beside(np.eye(scenario.num_users)[user], splits) > 0

        def with_own(own: Real, chosen: Real = chosen, others: PerUser = splits) -> PerDraw:
            return reward(xp.where(chosen, own[..., None], others))

        present = splits[..., user]
        candidates = [present, *(hinge[..., user] for hinge in hinges), zoomed(with_own, present, SEARCH_ZOOMS)]
        splits = xp.where(chosen, best_of(with_own, xp.stack(candidates))[..., None], splits)
    return splits
