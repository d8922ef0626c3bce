"""More kinds of antenna, insertion loss and given positions, and the plain problem that stands for them."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import DATA, literal_score, random_hardware

import agents
from agents.experiments.commands.channels import ChannelsCommand
from agents.experiments.flags import parse
from agents.training.hints import scenario_words
from polar_env import (
    ENV_ID,
    SEQUENTIAL_ID,
    InputError,
    Scenario,
    design_from_action,
    evaluate,
    sample_channels,
    score,
    score_design,
)
from polar_env.data.traces import Traces
from polar_env.model.dynamics import observe, play_slot, storage_from_observation
from polar_env.model.encoding import action_size
from polar_env.model.equivalent import equivalent_problem
from polar_env.model.support import POLARIZATION_KINDS, STANDARD_FIELDS, Support

HARDWARE = [
    {"polarization": "rotatable", "phase_bits": 3},
    {"polarization": "switchable", "insertion_loss_db": 1},
    {"user_polarization": "switchable"},
    {"bs_polarization": "dual", "insertion_loss_db": 2},
]
POINTS = ((1.0, 2.0, -1.0), (-3.0, 4.0, -2.5))


def random_actions(scenario, count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, action_size(scenario))).astype(np.float32)


@pytest.mark.parametrize("name", ["pilots", "pilots-fixed", "pilots-one-end", "rotatable", "switchable", "dual"])
def test_scores_are_those_of_another_implementation(name):
    with np.load(DATA / "hardware-scores.npz") as saved:
        known = {key.split(".")[1]: saved[key] for key in saved.files if key.split(".")[0] == name}
    scenario = Scenario.load(str(known["scenario"]), **json.loads(str(known["overrides"])))
    channels, actions = known["channels"], known["actions"]
    outcome = score(scenario, channels, actions)
    np.testing.assert_allclose(outcome.rates, known["rates"], atol=1e-4)
    np.testing.assert_allclose(outcome.harvested_w, known["harvested_w"], rtol=1e-4)
    envs, env = gym.make_vec(ENV_ID, 2, scenario=scenario), gym.make(ENV_ID, scenario=scenario)
    slots = gym.make_vec(SEQUENTIAL_ID, 2, scenario=scenario, slots=2)
    envs.reset(options={"channels": channels})
    env.reset(options={"channels": channels[0]})
    slots.reset(options={"channels": np.stack([channels, channels], 1)})
    in_torch = score(scenario, torch.tensor(channels), torch.tensor(actions)).reward
    for rewards in (outcome.reward, in_torch, envs.step(actions)[1], slots.step(actions)[1], [env.step(actions[0])[1]]):
        np.testing.assert_allclose(rewards, known["reward"][: len(rewards)], atol=1e-3)


@pytest.mark.parametrize("seed", range(40))
def test_the_score_is_the_literal_one(seed):
    scenario = random_hardware(seed).replace(antenna_power_dbm=20 if seed % 4 == 0 else None)
    channels, action = sample_channels(scenario, 1, seed)[0], random_actions(scenario, 1, seed)[0]
    env = gym.make(ENV_ID, scenario=scenario)
    env.reset(options={"channels": channels})
    in_torch = score(scenario, torch.tensor(channels), torch.tensor(action)).reward.item()
    expected = literal_score(scenario, channels, action)[0]
    assert [score(scenario, channels, action).reward, in_torch, env.step(action)[1]] == pytest.approx(
        [expected] * 3, abs=1e-3
    )


@pytest.mark.parametrize("seed", range(60))
def test_the_plain_problem_has_the_same_rewards(seed):
    scenario = random_hardware(seed)
    if seed % 2:
        scenario = scenario.replace(slots=4, battery_slots=0.5, buffer_slots=1, arrival_probability=0.5)
    problem, rng = equivalent_problem(scenario), np.random.default_rng(seed)
    plain, channels = problem.scenario, sample_channels(scenario, 6, seed).astype(complex)
    assert not Support(*STANDARD_FIELDS, "receiver", polarization=POLARIZATION_KINDS).lacks(plain)
    design = design_from_action(plain, random_actions(plain, 6, seed).astype(float))
    theirs, ours = (
        score_design(plain, problem.channels(channels), design),
        score_design(scenario, channels, problem.design(design)),
    )
    np.testing.assert_allclose(score(scenario, channels, problem.action(design)).reward, ours.reward, atol=1e-3)
    unequal = theirs.harvest_gaps @ (problem.harvest_penalties - plain.harvest_penalty)
    np.testing.assert_allclose(theirs.reward - unequal, ours.reward, atol=1e-9)
    np.testing.assert_allclose(problem.channels(torch.tensor(channels)), problem.channels(channels))
    assert (unequal >= 0).all()
    if len(set(scenario.harvest_thresholds_w) - {0}) > 1 and scenario.pilot_power_dbm:
        return
    assert not unequal.any()
    if scenario.sequential:
        shares, after = rng.random((6, 2 * scenario.num_users)), []
        for each, draws, choice in (
            (plain, problem.channels(channels), design),
            (scenario, channels, problem.design(design)),
        ):
            slot = play_slot(each, storage_from_observation(each, shares), draws, choice)
            after.append(observe(each, slot.reward[:, None], slot.storage))
        np.testing.assert_allclose(*after, atol=1e-9)


def test_a_plain_scenario_stands_for_itself():
    scenario, channels = Scenario.load("office-noisy", phase_bits=1), sample_channels("indoor", 1)
    assert equivalent_problem(scenario).scenario is scenario
    assert equivalent_problem(scenario).channels(channels) is channels


def test_the_errors_variance_follows_the_channel():
    problem = equivalent_problem(Scenario(bs_polarization="dual", user_polarization="rotatable", insertion_loss_db=3))
    errors = np.random.default_rng(0).normal(size=(200, 4, 16, 2, 2, 2)) @ [1, 1j]
    assert problem.channels(errors)[..., 0, :].var() == pytest.approx(problem.variance(2.0), rel=0.02)


@pytest.mark.parametrize("fields", HARDWARE, ids=str)
def test_the_forms_play_the_plain_problem(fields):
    scenario = Scenario.load("indoor", **fields)
    problem, channels = equivalent_problem(scenario), sample_channels(scenario, 4, 0)
    for form in ("Compact", "PerUser"):
        name = f"PolarSWIPT-Indoor-{form}-v0"
        ours, plain, single = (
            gym.make_vec(name, 4, **fields),
            gym.make_vec(name, 4, scenario=problem.scenario),
            gym.make(name, **fields),
        )
        seen = ours.reset(options={"channels": channels})[0]
        np.testing.assert_allclose(seen, plain.reset(options={"channels": problem.channels(channels)})[0], atol=2e-3)
        single.reset(options={"channels": channels[0]})
        actions = np.random.default_rng(0).uniform(-0.3, 0.3, ours.action_space.shape)
        _, rewards, *_, info = ours.step(actions)
        np.testing.assert_allclose(rewards, plain.step(actions)[1], atol=2e-3)
        assert single.step(actions[0])[1] == pytest.approx(rewards[0], abs=2e-3)
        if form == "Compact":  # What the form expects of its own design is what the antennas then do.
            ours.reset(options={"channels": channels})
            np.testing.assert_allclose(ours.step(0 * actions)[1], info["rzf_reward"], atol=2e-3)


def test_a_dual_array_trains_renders_and_keeps_its_designs():
    scenario = Scenario.load("indoor", bs_polarization="dual", num_users=2, antennas_z=1)
    agents.train("gnn", scenario, out="run", iterations=1, batch_size=4, validation_episodes=4)
    agent = agents.make("gnn", scenario, checkpoint="run")
    with pytest.raises(InputError, match="bs_polarization"):
        agents.make("gnn", scenario.replace(bs_polarization=None), checkpoint="run")
    results = evaluate({"gnn": agent}, scenario, 6, keep_designs="npz")
    results.save("out", figures=False)
    again = evaluate({"file": "out/designs-gnn.npz"}, scenario, 6)
    np.testing.assert_allclose(again.summary["reward"], results.summary["reward"], atol=1e-3)
    env = gym.make(ENV_ID, scenario=scenario, render_mode="rgb_array").unwrapped
    env.step(agent.act(env.reset(seed=0)[0]))
    assert env.render().shape == (600, 960, 3)


def test_positions_take_the_place_of_the_box():
    scenario = Scenario.load("indoor", num_users=2, user_positions_m=POINTS, rician_db=100)
    assert str(scenario) == f"indoor, num_users=2, rician_db=100.0, user_positions_m={POINTS}"
    distances = np.linalg.norm(POINTS, axis=1)
    gains = (scenario.wavelength_m / 4 / np.pi) ** 2 * distances**-2.2
    traces = Traces(scenario.replace(slots=2), [0, 1])
    np.testing.assert_array_equal(traces.positions_m, [POINTS] * 2)
    for channels in (sample_channels(scenario, 2, 0), traces.next_slot().channels):
        np.testing.assert_allclose((abs(channels) ** 2).mean((2, 3, 4)), [gains / 2] * 2, rtol=1e-3)
        turns = np.angle((channels[:, :, 4] * channels[:, :, 0].conj()).sum((2, 3)))
        np.testing.assert_allclose(turns, [np.pi * np.array(POINTS)[:, 0] / distances] * 2, atol=1e-3)
        assert not np.allclose(channels[0], channels[1], atol=1e-6)


def test_positions_are_a_keyword_a_flag_and_a_toml_key(tmp_path):
    scenario = Scenario.load("indoor", num_users=2, user_positions_m=np.array(POINTS))
    (tmp_path / "s.toml").write_text('preset = "indoor"\nnum_users = 2\nuser_positions_m = [[1, 2, -1], [-3, 4, -2.5]]')
    assert Scenario.load(tmp_path / "s.toml") == scenario == Scenario.stored(json.loads(scenario.model_dump_json()))
    start = ["--scenario", "indoor", "--num-users", "2", "--user-positions-m"]
    typed = (["1,2,-1", "-3,4,-2.5"], ["1,2,-1; -3,4,-2.5"], ["[[1, 2, -1], [-3, 4, -2.5]]"])
    for words in (*([*start, *each] for each in typed), scenario_words(scenario)):
        assert parse("", "", ChannelsCommand, [*words, "--out", "x.npy"]).load_scenario() == scenario


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"polarization": "dual"}, "bs_polarization alone"),
        ({"user_polarization": "dual"}, "bs_polarization alone"),
        ({"polarization": "switchable", "phase_bits": 3}, "no effect on a switchable"),
        ({"polarization": "slant", "bs_polarization": "dual", "insertion_loss_db": 1}, "no effect with a fixed"),
        ({"user_positions_m": POINTS}, "2 points, but num_users = 4"),
        ({"user_positions_m": "1 2 3 4"}, "three numbers"),
        ({"user_positions_m": POINTS * 2, "x_range_m": (0, 1)}, "no effect with user_positions_m"),
    ],
)
def test_what_cannot_hold_is_refused(fields, words):
    with pytest.raises(InputError, match=words):
        Scenario(**fields)


@pytest.mark.parametrize("fields", HARDWARE, ids=str)
def test_the_price_form_earns_the_same_from_strong_pilots_as_on_the_plain_problem(fields):
    scenario = Scenario.load("office", slots=2, pilot_power_dbm=-25, bs_noise_dbm=-170, **fields)
    problem, channels = equivalent_problem(scenario), sample_channels(scenario, 2, 0)
    rewards = []
    for each, draws in ((scenario, channels), (problem.scenario, problem.channels(channels))):
        env = gym.make("PolarSWIPT-Office-Compact-v0", scenario=each)
        env.reset(seed=0, options={"channels": draws})
        rewards.append(sum(env.step(-np.ones(8))[1] for _ in range(2)))
    assert rewards[0] == pytest.approx(rewards[1], rel=0.02) and rewards[0] > 20
