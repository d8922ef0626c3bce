"""The features that the forms share: how each user fares under given beams, at equal powers."""

from typing import NamedTuple

import numpy as np

from polar_env.arrays import TINY, Array, diagonal, squared
from polar_env.closed_forms.beams import BeamFamily, complete, rzf_family, unit_beams
from polar_env.closed_forms.estimation_error import error_power_w, expected_powers
from polar_env.closed_forms.levels import ReceivedPowers
from polar_env.closed_forms.phases import Aligned, aligned, design_phases
from polar_env.closed_forms.split import needed_input_w
from polar_env.envs.forms.kernels import SUPPORT, searched_splits, user_terms
from polar_env.model.components import components_of
from polar_env.model.dynamics import storage_from_observation
from polar_env.model.encoding import Design, channels_from_observation
from polar_env.model.equivalent import EquivalentProblem
from polar_env.model.link import received_w
from polar_env.model.scenario import Scenario


def log(ratios: Array) -> Array:
    """The natural logarithm, finite at zero."""
    return np.log(ratios + 1e-30)


def at_equal_powers(scenario: Scenario, rows: Array, family: BeamFamily) -> ReceivedPowers:
    """What the users receive, for rows X [n, K, N], when these beams share the whole budget equally."""
    return ReceivedPowers.at_full_power(
        scenario, *received_w(scenario, rows, unit_beams(family.directions(rows), 1.0)), None
    )


class Standing(NamedTuple):
    """Each user's features [n, K] under some beams at equal powers. All are logarithms."""

    strength: Array
    """Its gain over the users' geometric mean."""
    room: Array
    """The gain left to it after making room for the others, over its gain."""
    margin: Array
    """The power that it receives over what its harvester needs."""
    signal: Array
    """Its SINR before the split, to the power 1/4."""
    noise: Array
    """Its interference and noise over σ², to the power 1/4."""

    @classmethod
    def of(cls, scenario: Scenario, family: BeamFamily, received: ReceivedPowers) -> "Standing":
        """For beams, and what `at_equal_powers` gives for them."""
        signal_w, interference_noise_w = received.signal_w, received.interference_noise_w
        return cls(
            strength=log(family.own_w / np.exp(np.log(family.own_w).mean(1, keepdims=True))),
            room=log(family.filtered_gains_w / family.own_w),
            margin=log((signal_w + interference_noise_w) / (needed_input_w(scenario) + 1e-60)),
            signal=log((signal_w / (interference_noise_w + scenario.decoder_noise_w)) ** 0.25),
            noise=log((interference_noise_w / scenario.noise_w) ** 0.25),
        )


def squared_correlations(gram: Array) -> Array:
    """|Γ_kj|² / (Γ_kk Γ_jj), [n, K, K]."""
    own_w = diagonal(gram).real + TINY
    return squared(gram) / (own_w[:, None] * own_w[..., None])


def demands(scenario: Scenario) -> list[Array]:
    """Four features of what is asked of each user: its rate threshold and weight, and the two penalties."""
    penalties = [np.log1p(penalty) / 4 for penalty in (scenario.rate_penalty, scenario.harvest_penalty)]
    return [scenario.rate_thresholds / 4, scenario.rate_weights / scenario.rate_weights.mean() - 1, *penalties]


def reserves(scenario: Scenario, observations: Array) -> list[Array]:
    """Four features of each user's battery and queue, all 0 on a one-step scenario.

    Each is given as how full it is, and as its nearness to running out or over, which matters on a finer scale.
    """
    if not scenario.sequential:
        return [np.zeros(1)] * 4
    battery, queue = storage_from_observation(scenario, observations)
    slots_of_room = scenario.buffer_slots - queue / np.maximum(scenario.rate_thresholds, 1e-30)
    fullness = np.split(4 * observations[:, -2 * scenario.num_users :] - 2, 2, axis=1)
    return [*fullness, 4 / (1 + battery), 4 / (1 + np.maximum(slots_of_room + 1, 0))]


def best_reward(scenario: Scenario, received: ReceivedPowers) -> Array:
    """What these powers earn [n] at the best splits and, where the objective counts it, the best transmit power."""
    if components_of(scenario).objective.scales_power:
        received = received.scaled(scenario, received.best_power_share(scenario))
    return received.reward(scenario, received.best_splits(scenario))


def planned(problem: EquivalentProblem, observations: Array) -> tuple[Aligned, Array | None]:
    """`rzf`'s polarizations for observations [n, size], and the power of their estimation error, if they have one."""
    channels, variance = problem.posterior(channels_from_observation(problem.original, observations.astype(float)))
    return aligned(problem.scenario, channels), error_power_w(problem.scenario, variance)


def rzf_design(scenario: Scenario, start: Aligned, error_w: Array | None) -> Design:
    """What `rzf` does, given what is `planned`."""
    _, differences, tilts, rows = start
    directions = rzf_family(scenario, rows, error_w).directions(rows)
    if error_w is None or SUPPORT.lacks(scenario):
        return complete(scenario, rows, differences, directions, 1.0, tilts, error_w)
    beams = unit_beams(directions, 1.0)
    signal_w, others_w, deviations = expected_powers(scenario, rows, beams, error_w)
    assert deviations is not None
    splits = searched_splits(signal_w, others_w, *deviations, user_terms(components_of(scenario)))
    return Design(beams * scenario.max_power_w**0.5, design_phases(scenario, differences, tilts), splits)
