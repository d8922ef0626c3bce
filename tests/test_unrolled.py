import numpy as np
import pandas as pd
import pytest
import torch
from helpers import best_known, played

import agents
from agents.training.checkpoint import load
from agents.unrolled.agent import UnrolledOptions, UnrolledSolver
from polar_env import (
    Scenario,
    channels_from_observation,
    evaluate,
    observation_from_channels,
    sample_channels,
    score_design,
)


@pytest.mark.parametrize(("preset", "gap"), [("paper", 0.1), ("paper-rate", 0.03), ("indoor", 0.3), ("dense", 1.0)])
def test_near_the_best_known(preset, gap):
    scenario, known = Scenario.load(preset), best_known(preset)
    outcome = played(agents.make("unrolled-gnn", scenario), scenario, known["channels"])
    assert outcome.reward.mean() >= known["reward"].mean() - gap
    assert outcome.feasible[known["feasible"]].all()


@pytest.mark.parametrize(
    "fields",
    [
        {"num_users": 3, "antennas_x": 2},
        {"num_users": 8, "antennas_x": 8},
        {"num_users": 8},
        {"csi_uncertainty": 0.05},
        {"polarization": "circular"},
        {"harvester": "logistic"},
        {"phase_bits": 2},
    ],
    ids=str,
)
def test_near_multistart_on_other_sizes_and_options(fields):
    scenario = Scenario.load("indoor", **fields)
    channels = sample_channels(scenario, 64, 1, "evaluation")
    ours, theirs = (
        played(agents.make(name, scenario), scenario, channels).reward.mean() for name in ("unrolled-gnn", "multistart")
    )
    assert ours >= 0.99 * theirs


def test_symmetries_from_one_start():
    scenario, rng = Scenario.load("indoor", num_users=5), np.random.default_rng(0)
    agent = agents.make("unrolled-gnn", scenario, starts=1, layers=6)
    channels = sample_channels(scenario, 3, 0).astype(complex)
    users, antennas, turns = rng.permutation(5), rng.permutation(16), np.exp(2j * np.pi * rng.random(5))
    design, permuted = agent.solve(channels), agent.solve(channels[:, users][:, :, antennas])
    np.testing.assert_allclose(permuted.beams, design.beams[:, users][:, :, antennas], atol=1e-5)
    np.testing.assert_allclose(permuted.phases, design.phases[:, [*antennas, *(16 + users)]], atol=1e-4)
    np.testing.assert_allclose(permuted.splits, design.splits[:, users], atol=1e-5)
    turned = agent.solve(channels * turns[:, None, None, None])
    np.testing.assert_allclose(turned.beams, design.beams * turns[:, None], atol=1e-5)
    np.testing.assert_allclose(turned.phases, design.phases, atol=1e-4)
    np.testing.assert_allclose(turned.splits, design.splits, atol=1e-5)


@pytest.mark.parametrize(
    ("preset", "fields"),
    [
        ("indoor", {}),
        ("paper", {}),
        ("indoor", {"phase_bits": 2, "harvester": "logistic", "estimation_nmse_db": -20}),
    ],
)
def test_torch_and_numpy_find_the_same_designs(preset, fields):
    scenario = Scenario.load(preset, **fields)
    channels = channels_from_observation(
        scenario, observation_from_channels(sample_channels(scenario, 3, 0)).astype(float)
    )
    weights, rewards = load("unrolled-gnn", scenario, None).tensors, []
    for convert in (np.asarray, torch.tensor):
        solver = UnrolledSolver(scenario, UnrolledOptions(), {name: convert(array) for name, array in weights.items()})
        rewards.append(score_design(scenario, convert(channels), solver.solve(convert(channels))).reward)
    np.testing.assert_allclose(*rewards, atol=0.01)


def test_a_short_training_improves_the_reward():
    recipe = {"validation_episodes": 16, "learning_rate": 0.005, "batch_size": 16}
    for iterations in (1, 40):
        agents.train("unrolled-gnn", "dense", str(iterations), from_scratch=True, iterations=iterations, **recipe)
    before, after = (pd.read_csv(f"{run}/curve.csv")["validation_reward"].item() for run in (1, 40))
    assert after > before + 0.3


def test_it_plans_for_an_estimation_error_and_fine_tunes_on_the_true_reward():
    scenario = Scenario.load("indoor", estimation_nmse_db=-15)
    tuned = agents.train("unrolled-gnn", scenario, "run", iterations=5, validation_episodes=16)
    entrants = {
        "tuned": agents.make("unrolled-gnn", scenario, checkpoint=tuned),
        "trusting": agents.make("multistart", scenario, effort=0.1),
    }
    assert evaluate(entrants, scenario, 48).summary["gap_to_best_low"][1] > 0
    assert pd.read_csv("run/curve.csv")["iteration"].tolist() == [0, 5]
