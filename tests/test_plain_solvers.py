"""The one-step solvers and the bounds on other kinds of antenna, with an insertion loss, and under pilots."""

import numpy as np
import pytest

import agents
from polar_env import InputError, Scenario, evaluate, sample_channels, score
from polar_env.closed_forms.bounds import bounds
from polar_env.data.sampler import ChannelSampler, generator

SMALL = Scenario.load("indoor", num_users=3, antennas_x=3, antennas_z=2, max_power_dbm=36)
U, S = np.array([[1, 1], [1j, -1j]]) / 2**0.5, np.diag([1, 1j])
EXACT_PILOTS = {"pilot_power_dbm": -25, "bs_noise_dbm": -200}
OPTIONS = {"multistart": {"effort": 0.2}, "sca": {"iterations": 3}, "gradient-ascent": {"starts": 4, "iterations": 80}}


def reward(name, scenario, channels):
    observations = ChannelSampler(scenario, generator(0, "training")).observe(channels.astype("complex64")).observations
    return score(scenario, channels, agents.make(name, scenario, **OPTIONS.get(name, {})).act(observations)).reward


def as_linear_antennas(channels):
    ports = channels.reshape(len(channels), 3, 12, 1, 2)
    return np.concatenate([ports, 0 * ports], 3)


BY_HAND = {
    "rotatable": ({"polarization": "rotatable"}, {}, lambda G: U.conj().T @ G @ U),
    "switchable": ({"polarization": "switchable"}, {"phase_bits": 1}, lambda G: S.conj().T @ G @ S),
    "dual": ({"bs_polarization": "dual"}, {"bs_polarization": "linear", "antennas_z": 4}, as_linear_antennas),
    "loss": ({"insertion_loss_db": 1.5}, {}, lambda G: G * 10 ** (-3 / 20)),
}


@pytest.mark.parametrize("case", BY_HAND)
@pytest.mark.parametrize("name", ["multistart", "unrolled-gnn", "rzf", "wmmse"])
def test_each_kind_earns_what_its_equivalent_problem_does(name, case):
    fields, plain_fields, transform = BY_HAND[case]
    channels = sample_channels(SMALL, 8, 0).astype(complex)
    expected = reward(name, SMALL.replace(**plain_fields), transform(channels)).mean()
    assert reward(name, SMALL.replace(**fields), channels).mean() == pytest.approx(expected, rel=0.003)


CASES = [
    {"bs_polarization": "switchable", "user_polarization": "rotatable", "insertion_loss_db": 1},
    {"bs_polarization": "dual", "insertion_loss_db": 2, **EXACT_PILOTS},
    {"user_polarization": "circular", "harvest_threshold_dbm": [-30, -36, "none"], **EXACT_PILOTS},
]


@pytest.mark.parametrize("fields", CASES)
def test_the_solvers_agree_and_stay_under_the_bounds(fields):
    scenario = SMALL.replace(**fields)
    channels = sample_channels(scenario, 3, 0)
    best, (upper_bound, proven_infeasible) = reward("multistart", scenario, channels), bounds(scenario, channels, True)
    assert (best <= upper_bound).all() and (upper_bound < best + 10).all() and not proven_infeasible.any()
    share = 0.7 if "switchable" in fields.values() else 0.9  # Only the search tries other positions of the switches.
    for name in ("wmmse", "sca", "gradient-ascent"):
        assert share * best.mean() < reward(name, scenario, channels).mean() < best.mean() + 0.01, name


def test_the_bound_counts_the_pilots_cost():
    scenario = SMALL.replace(pilot_power_dbm=10)
    channels = sample_channels(scenario, 3, 0)
    assert bounds(scenario, channels).proven_infeasible.all() and not bounds(SMALL, channels).proven_infeasible.any()
    assert (reward("multistart", scenario, channels) <= bounds(scenario, channels, True).upper_bound).all()


def test_sdr_takes_a_dual_array():
    scenario = SMALL.replace(objective="transmit-power", polarization="slant", bs_polarization="dual")
    channels = sample_channels(scenario, 2, 0)
    np.testing.assert_allclose(reward("sdr", scenario, channels), reward("multistart", scenario, channels), atol=0.05)


@pytest.mark.parametrize("name", ["rzf", "wmmse", "multistart", "unrolled-gnn", "gradient-ascent"])
def test_one_round_sounding_is_refused(name):
    with pytest.raises(InputError, match=r"cannot choose its pilots.*use kalman"):
        agents.make(name, "tracking")


def test_the_reference_is_not_marked_as_made_for_its_plain_problem():
    assert "made for" not in str(evaluate({"best": agents.make("multistart", "pilots", effort=0.1)}, "pilots", 2))
