"""The score beyond the paper's problem, its precision, and the designs that it refuses."""

import numpy as np
import pytest
import torch
from helpers import DATA, literal_score, random_problem, solved_problem

import agents
from polar_env import (
    Design,
    InputError,
    Scenario,
    action_from_design,
    design_from_action,
    observation_from_channels,
    sample_channels,
    score,
    score_design,
)
from polar_env.model.encoding import action_size

PROBLEMS = sorted({key.split(".")[0] for key in np.load(DATA / "solved-problems.npz").files})


def random_actions(scenario, count, seed):
    return np.random.default_rng(seed).uniform(-1.2, 1.2, (count, action_size(scenario))).astype(np.float32)


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_stored_actions_earn_their_rewards(name, convert):
    scenario, known = solved_problem(name)
    outcome = score(scenario, convert(known["channels"]), convert(known["actions"]))
    np.testing.assert_allclose(outcome.reward, known["reward"], atol=1e-4)
    np.testing.assert_allclose(outcome.objective, known["objective"], atol=1e-4)
    np.testing.assert_array_equal(outcome.feasible, known["feasible"])


@pytest.mark.parametrize("seed", range(60))
def test_any_combination_matches_the_literal_formula(seed):
    scenario = random_problem(seed, extreme=seed % 2)
    channels, actions = sample_channels(scenario, 3, seed), random_actions(scenario, 3, seed)
    outcome = score(scenario, channels, actions)
    on_torch = score(scenario, torch.from_numpy(channels), torch.from_numpy(actions))
    decoded = score_design(scenario, channels, design_from_action(scenario, actions.astype(float)))
    encoded = score(scenario, channels, action_from_design(design_from_action(scenario, actions), scenario))
    for draw in range(3):
        reward, rates, harvested_w = literal_score(scenario, channels[draw], actions[draw])
        for other in (outcome, on_torch, decoded):
            assert float(other.reward[draw]) == pytest.approx(reward, abs=1e-3)
        assert encoded.reward[draw] == pytest.approx(reward, rel=1e-4, abs=1e-3)
        assert outcome.sum_rate[draw] == pytest.approx(rates.sum(), abs=1e-3)
        np.testing.assert_allclose(outcome.harvested_w[draw], harvested_w, rtol=1e-3, atol=1e-15)


@pytest.mark.parametrize(
    "fields",
    [
        {"objective": "min-rate", "rate_weight": [2, 0], "polarization": "amplitude-phase"},
        {"objective": "energy-efficiency", "receiver": "time-switching", "bs_polarization": "linear"},
        {"objective": "transmit-power", "harvest_threshold_dbm": [None, -20], "rate_threshold": [9, 0]},
    ],
)
def test_gradients_agree_with_finite_differences(fields):
    scenario = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1, **fields)
    channels = torch.from_numpy(sample_channels(scenario, 2, 0)).to(torch.complex128)
    actions = torch.tensor(0.7 * random_actions(scenario, 2, 0).astype(float), requires_grad=True)
    assert torch.autograd.gradcheck(lambda a: score(scenario, channels, a).reward, actions)


@pytest.mark.parametrize(
    "fields",
    [
        {"noise_dbm": -200, "decoder_noise_dbm": -200},
        {"noise_dbm": -120, "decoder_noise_dbm": -120, "rate_threshold": 40},
        {"max_power_dbm": 100},
        {"max_power_dbm": 55, "rate_threshold": 30, "num_users": 2, "antennas_x": 2, "antennas_z": 1},
        {"rate_threshold": 12, "rate_penalty": 1e6},
        {"harvest_threshold_dbm": -20, "harvest_penalty": 1e7},
        {"rate_weight": 1e5},
        {"user_gain_db": 80},
        {"phase_bits": 16, "max_power_dbm": 60},
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_deep_nulls_and_high_prices_are_scored_within_a_thousandth(fields, convert):
    scenario = Scenario.load("indoor", **fields)
    channels = sample_channels(scenario, 6, 0)
    actions = agents.make("zf", scenario).act(observation_from_channels(channels))
    expected = [literal_score(scenario, *pair)[0] for pair in zip(channels, actions, strict=True)]
    np.testing.assert_allclose(score(scenario, convert(channels), convert(actions)).reward, expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
def test_one_strong_draw_is_exact_and_leaves_its_batch_as_it_was(convert):
    scenario, channels = Scenario.load("indoor"), sample_channels("indoor", 4, 0)
    actions = agents.make("zf", scenario).act(observation_from_channels(channels))
    before = score(scenario, convert(channels), convert(actions))
    channels[2] *= 1e6
    after = score(scenario, convert(channels), convert(actions))
    assert float(after.reward[2]) == pytest.approx(literal_score(scenario, channels[2], actions[2])[0], abs=1e-6)
    np.testing.assert_array_equal(after.rates[[0, 1, 3]], before.rates[[0, 1, 3]])
    shared = score(scenario, convert(channels), convert(actions[2]))
    assert float(shared.reward[2]) == pytest.approx(float(after.reward[2])) and shared.transmit_w.shape == (4,)


def lone_link(split):
    """One user that receives 1 µW in all, and its rate and harvested power at this split."""
    channels = np.zeros((1, 1, 2, 2), complex)
    channels[0, 0, 0, 0] = (1e-6 - 1e-9) ** 0.5
    design = Design(np.ones((1, 1), complex), np.zeros((2, 2)), np.array([split]))
    return channels, design, np.log2(1 + split * 999 / (split + 1)), 0.8 * (1 - split) * 1e-6


@pytest.mark.parametrize(("excess", "feasible"), [(0, True), (0.9e-4, True), (1.1e-4, False), (5e-3, False)])
@pytest.mark.parametrize("threshold", ["rate", "harvest"])
def test_a_threshold_is_met_within_one_part_in_ten_thousand(threshold, excess, feasible):
    channels, design, rate, harvested_w = lone_link(0.5)
    fields = {"rate_threshold": 0, "harvest_threshold_dbm": None}
    if threshold == "rate":
        fields["rate_threshold"] = rate * (1 + excess)
    else:
        fields["harvest_threshold_dbm"] = 30 + 10 * np.log10(harvested_w * (1 + excess))
    scenario = Scenario(num_users=1, antennas_x=1, antennas_z=1, polarization="linear", **fields)
    assert score_design(scenario, channels, design).feasible == feasible


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"beams": np.full((4, 16), (10 / 64) ** 0.5)}, "sends 10 W, over the power budget of 1 W"),
        ({"beams": np.full((4, 16), (1.001 / 64) ** 0.5)}, "over the power budget"),
        ({"beams": np.zeros((16, 4))}, r"beams .* ends in \(4, 16\), got \(16, 4\)"),
        ({"splits": np.full(4, 1.01)}, "from 0 to 1"),
        ({"splits": np.full(4, -0.01)}, "from 0 to 1"),
        ({"splits": np.full(4, np.nan)}, "splits must be finite"),
        ({"splits": [0.5] * 4}, "must be an array"),
        ({"phases": np.full((20, 2), np.inf)}, "phases must be finite"),
        ({"phases": np.full((20, 2), 1j)}, "phases must be real"),
    ],
)
def test_an_illegal_design_is_refused(change, words):
    design = Design(np.full((4, 16), 0.1 + 0j), np.zeros((20, 2)), np.full(4, 0.5))._replace(**change)
    with pytest.raises(InputError, match=words):
        score_design("paper", sample_channels("paper", 1, 0)[0], design)


def test_a_design_below_the_budget_is_scored_as_it_stands():
    channels, design, _, _ = lone_link(1.0)
    scenario = Scenario(num_users=1, antennas_x=1, antennas_z=1, polarization="linear", objective="transmit-power")
    outcome = score_design(scenario, channels, design._replace(beams=0.1 * design.beams))
    assert (outcome.transmit_w, outcome.objective) == pytest.approx((0.01, 20))
    assert outcome.sum_rate == pytest.approx(np.log2(1 + 9.99 / 2))
    silent = score_design(scenario, channels, design._replace(beams=0 * design.beams))
    assert (silent.transmit_w, silent.objective) == pytest.approx((0, 40))


@pytest.mark.parametrize("tilt", [0, np.pi / 2, -0.3, 2.0, 4.0, 7.0])
def test_any_tilt_survives_encoding(tilt):
    scenario = Scenario.load("indoor", polarization="amplitude-phase")
    channels = sample_channels(scenario, 2, 0)
    design = design_from_action(scenario, random_actions(scenario, 2, 0))
    design.phases[:, ::3, 0] = 4 * tilt
    np.testing.assert_allclose(
        score(scenario, channels, action_from_design(design, scenario)).rates,
        score_design(scenario, channels, design).rates,
        atol=1e-4,
    )


def test_at_equal_gain_linear_gets_twice_the_papers_power():
    channels, actions = sample_channels("indoor", 3, 0), random_actions(Scenario(), 3, 0).clip(-1, 0.9)
    fair, papers = (
        score(Scenario.load("indoor", polarization="linear", noise_dbm=-200, **more), channels, actions).harvested_w
        for more in ({}, {"user_gain_db": None})
    )
    np.testing.assert_allclose(fair, 2 * papers, rtol=1e-5)
