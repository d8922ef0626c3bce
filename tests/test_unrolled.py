import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import DATA, best_known, played

import agents
from agents.optimiser.guide import ONE, REGRET, Guide
from agents.optimiser.rounds import BEFORE, INITIAL_PAID, INITIAL_VALUE, STEPS
from agents.optimiser.search import new_trace
from agents.train_by_name import recipe_of
from agents.training.checkpoint import load
from agents.unrolled.agent import UnrolledOptions, UnrolledSolver
from agents.unrolled.learner import UnrolledLearner
from agents.unrolled.losses import advice_on
from polar_env import Scenario, evaluate, sample_channels


def shipped():
    return load("unrolled-gnn", Scenario(), None).tensors


def traced(agent, channels):
    trace = new_trace(channels.shape[1], len(channels))
    agent.search.solve(channels.astype(complex), trace=trace)
    return trace


@pytest.mark.parametrize(("preset", "gap"), [("paper", 0.1), ("paper-rate", 0.02), ("indoor", 0.06), ("dense", 0.6)])
def test_near_the_best_known(preset, gap):
    scenario, known = Scenario.load(preset), best_known(preset)
    outcome = played(agents.make("unrolled-gnn", scenario), scenario, known["channels"])
    assert outcome.reward.mean() >= known["reward"].mean() - gap
    assert outcome.feasible[known["feasible"]].all()


@pytest.mark.parametrize(
    "fields",
    [
        {"num_users": 3, "antennas_x": 2},
        {"num_users": 9, "antennas_x": 8},
        {"csi_uncertainty": 0.05},
        {"polarization": "circular"},
        {"harvester": "logistic"},
        {"phase_bits": 2},
        {"estimation_nmse_db": -15},
    ],
    ids=str,
)
def test_near_multistart_on_other_sizes_and_options(fields):
    scenario = Scenario.load("indoor", **fields)
    channels = sample_channels(scenario, 64, 1, "evaluation")
    rivals = {name: agents.make(name, scenario) for name in ("unrolled-gnn", "multistart")}
    ours, theirs = evaluate(rivals, scenario, len(channels)).summary["reward"]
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


def test_the_guide_is_the_literal_graph_network_and_the_compiled_search_follows_it():
    scenario = Scenario.load("indoor", harvest_threshold_dbm=-24)
    agent = agents.make("unrolled-gnn", scenario, starts=4, threads=1)
    trace, guide = traced(agent, sample_channels(scenario, 40, 0)), agent.search.rule.guide
    features, overlaps = (np.moveaxis(seen[:, 0, BEFORE], -1, 1) for seen in (trace.features, trace.overlaps))

    def literal(overlaps):
        own = np.maximum(guide.read @ features, 0)
        messages, mean = own @ overlaps, np.broadcast_to(own.mean(-1, keepdims=True), own.shape)
        hidden = np.maximum(guide.mix @ np.concatenate([own, messages / (1 + messages), mean], -2), 0)
        return guide.direct @ features + guide.write @ hidden

    advice = literal(overlaps)
    on_torch = advice_on(Guide(*map(torch.tensor, guide)), trace, BEFORE)[:, :, :, 0].permute(2, 3, 0, 1)
    np.testing.assert_allclose(on_torch, advice, atol=1e-9)
    thresholds = np.moveaxis(agent.search.randoms.thresholds[0, :5], -1, 0)
    chosen = np.moveaxis(trace.choices[:, 0, :5], -1, 1)
    np.testing.assert_array_equal(chosen, advice[:, :, :5] > thresholds)
    assert abs(advice - literal(0 * overlaps)).max() > 0.05  # The messages matter.


def test_a_short_training_improves_the_opening_and_teaches_the_guide_when_to_stop():
    scenario = Scenario.load("dense", num_users=6, antennas_z=2)
    recipe = recipe_of("unrolled-gnn", scenario, iterations=40, learning_rate=0.04, batch_size=8)
    learner, channels = (
        UnrolledLearner(scenario, recipe, "cpu", None, None),
        sample_channels(scenario, 200, 1, "evaluation"),
    )
    learner.network["guide_direct"].data[REGRET, ONE] = 6.0

    def opened_reward_and_rounds():
        search = UnrolledSolver(scenario, UnrolledOptions(threads=1), learner.weights()).search
        trace = new_trace(6, len(channels), search.effort.most_rounds)
        search.solve(channels.astype(complex), trace=trace)
        results = trace.results[:, :, :, 0]
        return np.median(results[:, 0, INITIAL_VALUE] - results[:, 0, INITIAL_PAID]), (results[..., STEPS, 0] > 0).sum()

    reward_before, rounds_before = opened_reward_and_rounds()
    for iteration in range(1, 41):
        learner.advance(iteration)
    reward, rounds = opened_reward_and_rounds()
    assert reward > reward_before + 0.1 and rounds < 0.5 * rounds_before


def test_it_fine_tunes_under_an_estimation_error():
    scenario = Scenario.load("indoor", estimation_nmse_db=-15)
    tuned = agents.train("unrolled-gnn", scenario, "run", iterations=2, validation_episodes=16)
    rivals = {
        "tuned": agents.make("unrolled-gnn", scenario, checkpoint=tuned),
        "trusting": agents.make("multistart", "indoor"),
    }
    assert evaluate(rivals, scenario, 48).summary["gap_to_best_low"][1] > 5
    assert pd.read_csv("run/curve.csv")["iteration"].tolist() == [0, 2]


@pytest.mark.parametrize(("preset", "released"), [("paper", -13.538), ("indoor", 40.026), ("dense", 80.531)])
def test_version_1_weights_earn_no_less_than_they_did(preset, released):
    agent = agents.make("unrolled-gnn", preset, checkpoint=DATA / "formats" / "unrolled-v1.safetensors")
    assert evaluate({"old": agent}, preset, 200).summary["reward"].item() >= released
    ours = UnrolledSolver(Scenario.load(preset), UnrolledOptions(), shipped())
    assert not np.allclose(agent.search.rule.phase_rule.write, ours.search.rule.phase_rule.write)


def test_a_version_1_run_resumes():
    shutil.copytree(DATA / "formats" / "unrolled-run-v1", "run")
    scenario = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1, harvest_threshold_dbm=-40)
    recipe = {"iterations": 4, "validate_every": 2, "validation_episodes": 4, "batch_size": 4, "from_scratch": True}
    weights = agents.train("unrolled-gnn", scenario, "run", **recipe)
    assert pd.read_csv("run/curve.csv")["iteration"].tolist() == [2, 4]
    assert evaluate({"resumed": agents.make("unrolled-gnn", scenario, checkpoint=weights)}, scenario, 8).failures == {}


@pytest.mark.parametrize("fields", [{}, {"bs_polarization": "dual", "insertion_loss_db": 1}])
def test_it_trains_under_pilots_and_on_other_antennas(fields):
    scenario = Scenario.load("pilots", num_users=2, **fields)
    agents.train("unrolled-gnn", scenario, "run", iterations=2, batch_size=2, validation_episodes=8)
    curve = np.genfromtxt("run/curve.csv", delimiter=",", names=True)
    assert curve["iteration"][-1] == 2 and curve["validation_reward"][-1] > 0
