"""One user's side of the problem, given the signal and the background that it receives (float64 watts)."""

import numpy as np

from polar_env.arrays import TINY, Array, at_least, at_most, clip, constant, like, namespace
from polar_env.model.components import components_of
from polar_env.model.scenario import Scenario
from polar_env.model.score import (
    BITS_PER_NAT,
    penalized,
    rates_and_harvest,
    shortfalls,
    useful_and_clutter_w,
)

SEARCH_POINTS = 17
SEARCH_ZOOMS = 4
_BELOW_ONE = 1 - 2**-52
"""Rounds the harvesting kink down, since next to 1 a split's rounding alone can starve the harvester."""


def needed_input_w(scenario: Scenario) -> float:
    """The radio power that the harvester must be given to reach its threshold; huge if nothing does."""
    return min(components_of(scenario).harvester.input_w(scenario.harvest_threshold_w), 1e40)


def user_rewards(scenario: Scenario, signal_w: Array, background_w: Array, splits: Array) -> Array:
    """Each user's term of the reward."""
    rates, harvested_w = rates_and_harvest(scenario, signal_w, background_w, splits)
    return penalized(scenario, rates, *shortfalls(scenario, rates, harvested_w))


def best_split(scenario: Scenario, signal_w: Array, background_w: Array) -> Array:
    """The ζ that maximises each user's reward.

    With a linear harvester the reward is concave in ζ. Its peak is where a threshold is just met, or where
    the rate's slope, weighted by 1 or by 1 + ρ, equals the harvesting penalty's: the root of a quadratic.
    """
    if scenario.harvest_penalty == 0:
        return namespace(signal_w).ones_like(signal_w)
    useful, clutter = useful_and_clutter_w(scenario, signal_w, background_w)
    noise, sinr, needed = scenario.decoder_noise_w, scenario.sinr_threshold, needed_input_w(scenario)
    supply = (signal_w + background_w) / needed
    just_harvests = at_least(_BELOW_ONE - 1.0 / supply, 0.0)
    just_decodes = sinr * noise / at_least(useful - sinr * clutter, sinr * noise + TINY)
    if not components_of(scenario).harvester.is_linear:
        return _searched_split(scenario, signal_w, background_w, just_harvests, just_decodes)
    # The reward is flat in ζ at a root, so no gradient needs to pass through one.
    useful, clutter = constant(useful), constant(clutter)
    worth = useful * (BITS_PER_NAT / (noise * scenario.harvest_penalty)) / constant(supply)
    linear, square, spread = useful + 2.0 * clutter, 4.0 * clutter * (useful + clutter), useful * useful
    low, high = (
        2 * noise * (level - 1.0) / (linear + (spread + square * level) ** 0.5)
        for level in (worth, worth * (1 + scenario.rate_penalty))
    )
    return at_least(at_most(at_least(just_decodes, low), at_most(high, 1.0)), just_harvests)


def _searched_split(
    scenario: Scenario, signal_w: Array, background_w: Array, just_harvests: Array, just_decodes: Array
) -> Array:
    """For any rising harvester: the best of the two kinks, ζ = 1, and a grid that zooms in on its own best."""
    xp = namespace(signal_w)
    signal, background = constant(signal_w)[..., None], constant(background_w)[..., None]

    def best_of(splits: Array) -> Array:
        rewards = user_rewards(scenario, signal, background, constant(splits))
        return xp.take_along_axis(splits, xp.argmax(rewards, axis=-1, keepdims=True), axis=-1)

    # Below the harvesting kink a smaller split only loses rate. Squares put more points near the kink.
    start = constant(just_harvests)[..., None]
    offsets, centre = like(np.linspace(-0.5, 0.5, SEARCH_POINTS), signal), 0.5
    for _ in range(SEARCH_ZOOMS):
        interior = best_of(start + (1 - start) * clip(centre + offsets, 0.0, 1.0) ** 2)
        centre = ((interior - start) / at_least(1 - start, TINY)) ** 0.5
        offsets = offsets * 2 / (SEARCH_POINTS - 1)
    candidates = [just_harvests, just_decodes, xp.ones_like(signal_w), interior[..., 0]]
    return best_of(xp.stack(candidates, axis=-1))[..., 0]


def least_signal_w(scenario: Scenario, background_w: Array, sinr: Array, input_w: Array) -> Array:
    """The least signal with which some split gives both this SINR and this much to the harvester.

    With g the SINR that δ asks for, S = g(B + σ²_id/ζ) and S + B = input/(1 - ζ); eliminating ζ leaves a
    quadratic in S.
    """
    delta = scenario.csi_uncertainty
    asked = sinr / at_least(1 - delta - delta * (scenario.num_users - 1) * sinr, 1e-6) if delta else sinr
    decoding = asked * scenario.decoder_noise_w
    half = 0.5 * (decoding + input_w - (1.0 + asked) * background_w)
    root = (half * half + decoding * (1.0 + asked) * background_w + TINY) ** 0.5
    return asked * background_w + half + root


def rate_slopes(scenario: Scenario, signal_w: Array, background_w: Array, splits: Array) -> tuple[Array, ...]:
    """The rate's derivatives with respect to the signal, the background and the split."""
    noise = scenario.decoder_noise_w
    useful, clutter = useful_and_clutter_w(scenario, signal_w, background_w)
    floor, decoded = splits * clutter + noise, splits * useful
    slope = BITS_PER_NAT / ((floor + decoded) * floor)
    by_signal = slope * splits * (splits * background_w + noise) * (1 - scenario.csi_uncertainty)
    return by_signal, -slope * splits * decoded, slope * useful * noise
