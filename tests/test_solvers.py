import itertools

import cvxpy
import numpy as np
import pytest
import torch
from helpers import best_known, played, solved_problem
from scipy.optimize import differential_evolution

import agents
from polar_env import (
    InputError,
    Scenario,
    design_from_action,
    effective_channels,
    evaluate,
    sample_channels,
    score,
    score_design,
)
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.model.encoding import action_size


@pytest.mark.parametrize(("preset", "gap"), [("paper", 0.1), ("paper-rate", 0.01), ("indoor", 0.08), ("dense", 0.4)])
def test_multistart_reaches_the_best_known(preset, gap):
    scenario, known = Scenario.load(preset), best_known(preset)
    outcome = played(agents.make("multistart", scenario), scenario, known["channels"])
    assert outcome.reward.mean() >= known["reward"].mean() - gap
    assert outcome.feasible[known["feasible"]].all()


def test_multistart_finds_one_users_optimum():
    scenario = Scenario.load("indoor", num_users=1)
    channels = sample_channels(scenario, 10, 0)
    # For each user phase, every antenna can add its two ports in phase, and the beam is matched.
    q = np.stack([np.ones(3600), np.exp(2j * np.pi * np.arange(3600) / 3600)])
    received_w = (abs(channels[:, 0] @ q).sum(2) ** 2 / 2).sum(1).max(1).astype(float)
    split = 1 - 1e-6 / 0.8 / (received_w + 1e-9)
    expected = np.log2(1 + split * received_w / (split * 1e-9 + 1e-9))
    np.testing.assert_allclose(
        played(agents.make("multistart", scenario), scenario, channels).reward, expected, atol=1e-3
    )


@pytest.mark.parametrize("fields", [{}, {"csi_uncertainty": 0.1}, {"harvest_threshold_dbm": -33}, {"antennas_x": 1}])
def test_multistart_matches_a_global_search_of_the_whole_action(fields):
    scenario = Scenario.load(
        "indoor", **{"num_users": 2, "antennas_x": 2, "antennas_z": 1, "harvest_threshold_dbm": -40} | fields
    )
    channels = sample_channels(scenario, 2, 5)
    for draw, reward in zip(
        channels, played(agents.make("multistart", scenario), scenario, channels).reward, strict=True
    ):
        found = differential_evolution(
            lambda actions, draw=draw: -score(scenario, draw[None], actions.T).reward,
            [(-1, 1)] * action_size(scenario),
            popsize=5,
            maxiter=700,
            tol=1e-5,
            recombination=0.95,
            seed=0,
            polish=False,
            vectorized=True,
            updating="deferred",
        )
        assert reward >= -found.fun - 0.01


def test_multistart_finds_the_best_coarse_phases():
    scenario = Scenario.load("indoor", num_users=1, antennas_x=2, antennas_z=2, phase_bits=2, harvest_penalty=0)
    channels = sample_channels(scenario, 20, 0)
    grid = np.array(list(itertools.product([1, 1j, -1, -1j], repeat=5)))
    e, q = (np.stack([np.ones_like(part), part], -1) for part in (grid[:, :4], grid[:, 4]))
    received_w = (abs(np.einsum("gni,dnij,gj->dgn", e, channels[:, 0], q)) ** 2).sum(-1).max(1) / 2
    rewards = played(agents.make("multistart", scenario), scenario, channels).reward
    assert rewards.mean() == pytest.approx(np.log2(1 + received_w / 2e-9).mean(), abs=0.01)


def textbook_wmmse(h, power, noise, iterations):
    """The sum-rate of the N × N iteration on channels h [K, N], begun from regularised zero-forcing."""
    users, antennas = h.shape
    beams = np.linalg.solve(np.eye(antennas) + power / (users * noise) * h.T @ h.conj(), h.T)
    beams *= np.sqrt(power / users) / np.linalg.norm(beams, axis=0)
    for step in range(iterations + 1):
        y = h.conj() @ beams
        u = np.diag(y) / ((abs(y) ** 2).sum(1) + noise)
        w = 1 / (1 - (u.conj() * np.diag(y)).real)
        if step < iterations:
            covariance = sum(
                w[k] * abs(u[k]) ** 2 * (np.outer(h[k], h[k].conj()) + noise / power * np.eye(antennas))
                for k in range(users)
            )
            beams = np.linalg.solve(covariance, h.T * (u * w))
            beams *= np.sqrt(power) / np.linalg.norm(beams)
    return np.log2(w).sum()


@pytest.mark.parametrize(("users", "iterations"), [(3, 1), (4, 5), (6, 100)])
def test_wmmse_matches_the_textbook_on_rayleigh_channels(users, iterations):
    scenario = Scenario(num_users=users, antennas_z=1, polarization="linear", rate_penalty=0, harvest_penalty=0)
    channels = np.zeros((5, users, 4, 2, 2), np.complex64)
    channels[..., 0, 0] = 1e-4 * np.random.default_rng(0).normal(size=(5, users, 4, 2)) @ [1, 1j]
    expected = [textbook_wmmse(draw[..., 0, 0].astype(complex), 1, 2e-9, iterations) for draw in channels]
    outcome = played(agents.make("wmmse", scenario, iterations=iterations), scenario, channels)
    np.testing.assert_allclose(outcome.sum_rate, expected, rtol=1e-4)


@pytest.mark.parametrize("preset", ["paper", "paper-rate", "indoor", "dense"])
def test_wmmse_improves_on_rzf(preset):
    scenario, channels = Scenario.load(preset), best_known(preset)["channels"]
    wmmse, rzf = (played(agents.make(name, scenario), scenario, channels).reward.mean() for name in ("wmmse", "rzf"))
    assert wmmse > rzf


def test_sca_comes_near_the_best_known():
    scenario, known = Scenario.load("indoor"), best_known("indoor")
    outcome = played(agents.make("sca", scenario), scenario, known["channels"][:3])
    assert outcome.feasible.all()
    assert outcome.reward.mean() > 0.98 * known["reward"][:3].mean()


def test_sca_counts_a_failure_and_keeps_its_last_good_design(monkeypatch):
    def fail(*arguments, **keywords):
        raise cvxpy.SolverError

    monkeypatch.setattr(cvxpy.Problem, "solve", fail)
    summary = evaluate({name: agents.make(name, "indoor") for name in ("sca", "rzf")}, "indoor", 3).summary
    assert summary["solver_failures"].tolist() == [6, 0]
    assert summary["reward"][0] >= summary["reward"][1] - 1e-3


@pytest.mark.parametrize("name", ["rzf", "wmmse", "sca", "gradient-ascent"])
@pytest.mark.parametrize("shape", [(2, 3, 16, 2, 2), (2, 12, 16, 2, 2), (2, 4, 15, 2, 2), (4, 16, 2, 2)])
def test_solve_refuses_channels_of_another_shape(name, shape):
    with pytest.raises(InputError, match="channels must have shape"):
        agents.make(name, "indoor").solve(np.ones(shape, complex))


def test_gradient_ascent_comes_near_the_best_known():
    scenario, known = Scenario.load("indoor"), best_known("indoor")
    outcome = played(agents.make("gradient-ascent", scenario, starts=4, iterations=200), scenario, known["channels"])
    assert outcome.reward.mean() > 0.997 * known["reward"].mean()
    assert outcome.feasible[known["feasible"]].all()


def test_gradient_ascent_finds_the_known_least_power():
    scenario, known = solved_problem("transmit-power-circular")
    outcome = played(agents.make("gradient-ascent", scenario, starts=1, iterations=250), scenario, known["channels"])
    assert outcome.reward.mean() == pytest.approx(12.72, abs=0.1)


def test_gradient_ascent_finds_one_users_optimum_under_an_antenna_limit():
    """Every antenna then sends its limit, in phase at the user, which is not along the channel."""
    scenario = Scenario.load("indoor", num_users=1, polarization="linear", antenna_power_dbm=10, harvest_penalty=0)
    channels = sample_channels(scenario, 4, 0)
    received_w = 2 * 0.01 * abs(channels[:, 0, :, 0, 0]).sum(1) ** 2
    outcome = played(agents.make("gradient-ascent", scenario, starts=1, iterations=300), scenario, channels)
    np.testing.assert_allclose(outcome.reward, np.log2(1 + received_w / 2e-9), atol=0.1)


def test_gradient_ascent_plans_for_an_estimation_error():
    scenario = Scenario.load("indoor", estimation_nmse_db=-10)
    draws = ChannelSampler(scenario, generator(0, "training")).draw(16)
    planning, trusting = (
        score(
            scenario,
            draws.channels,
            agents.make("gradient-ascent", believed, starts=1, iterations=80).act(draws.observations),
        ).reward.mean()
        for believed in (scenario, scenario.replace(estimation_nmse_db=None))
    )
    assert planning > trusting + 10


@pytest.mark.parametrize("problem", ["transmit-power", "amplitude-phase", "mixed-users"])
def test_refining_keeps_a_design_that_it_cannot_improve(problem):
    scenario, known = solved_problem(problem)
    agent = agents.make("gradient-ascent", scenario, iterations=3)
    with torch.no_grad():
        design = agent.refine(known["channels"], design_from_action(scenario, known["actions"]))
    assert (score_design(scenario, known["channels"], design).reward > known["reward"] - 1e-3).all()
    with pytest.raises(InputError, match="the designs' beams must have shape"):
        agent.refine(known["channels"][:1], design)


def test_refining_fits_the_best_unlimited_designs_to_an_antenna_limit():
    scenario, known = Scenario.load("indoor", antenna_power_dbm=18), best_known("indoor")
    design = agents.make("gradient-ascent", scenario).refine(
        known["channels"], design_from_action("indoor", known["actions"])
    )
    assert score_design(scenario, known["channels"], design).reward.mean() > 0.975 * known["reward"].mean()


def test_gradient_ascent_meets_thresholds_that_are_dear():
    scenario = Scenario.load("indoor", num_users=8, harvest_threshold_dbm=-31)
    agent = agents.make("gradient-ascent", scenario, starts=2)
    assert played(agent, scenario, sample_channels(scenario, 8, 0)).feasible.mean() >= 0.75


def test_wmmse_turns_the_polarizations_to_feed_the_harvesters():
    scenario = Scenario.load("indoor", max_power_dbm=24)
    channels = sample_channels(scenario, 16, 0)
    wmmse, best = (played(agents.make(name, scenario), scenario, channels) for name in ("wmmse", "unrolled-gnn"))
    assert wmmse.reward.mean() > best.reward.mean() - 10


@pytest.mark.parametrize("name", ["mrt", "zf", "rzf"])
def test_channel_inversion_gives_every_user_the_same_signal(name):
    channels = sample_channels("indoor", 3, 0).astype(complex)
    channels[0, 3] = 0
    beams, phases, _ = agents.make(name, "indoor", powers="inversion").solve(channels)
    signals_w = abs(np.vecdot(effective_channels("indoor", channels, phases), beams)) ** 2
    np.testing.assert_allclose(signals_w, signals_w[:, :1] * channels.any((2, 3, 4)))
    np.testing.assert_allclose((abs(beams) ** 2).sum((1, 2)), 1)
