import numpy as np
import pytest
from helpers import played, random_scenario

import agents
from agents.optimiser.prices import Reception, worths
from polar_env import Scenario, design_from_action, observation_from_channels, sample_channels
from polar_env.closed_forms.beams import BeamFamily
from polar_env.closed_forms.bounds import bounds
from polar_env.closed_forms.split import best_split, least_signal_w, needed_input_w, user_rewards
from polar_env.model.score import effective_channels, rates_and_harvest


def powers(seed):
    rng = np.random.default_rng(seed)
    return 10 ** rng.uniform(-10, -4.5, 100), 1e-9 + 10 ** rng.uniform(-11, -5.5, 100)


@pytest.mark.parametrize("seed", range(30))
def test_no_split_on_a_fine_grid_beats_the_best(seed):
    scenario, (signal_w, background_w) = random_scenario(seed), powers(seed)
    splits = best_split(scenario, signal_w, background_w)
    grid = np.concatenate([np.linspace(0, 1, 2001), np.geomspace(1e-6, 1, 500), 1 - np.geomspace(1e-6, 1, 500)])
    searched = user_rewards(scenario, signal_w, background_w, grid[:, None]).max(0)
    assert ((splits >= 0) & (splits <= 1)).all()
    tolerance = 1e-9 if scenario.harvester == "linear" else 1e-4
    assert (user_rewards(scenario, signal_w, background_w, splits) >= searched - tolerance).all()


@pytest.mark.parametrize("fields", [{}, {"csi_uncertainty": 0.1}, {"harvester": "logistic"}])
def test_the_least_signal_meets_both_thresholds_exactly(fields):
    scenario, (_, background_w) = Scenario.load("indoor", **fields), powers(0)
    signal_w = least_signal_w(scenario, background_w, np.ones(100), needed_input_w(scenario))
    split = 1 - needed_input_w(scenario) / (signal_w + background_w)
    rates, harvested_w = rates_and_harvest(scenario, signal_w, background_w, split)
    np.testing.assert_allclose(rates, 1, rtol=1e-6)
    np.testing.assert_allclose(harvested_w, 1e-6, rtol=1e-6)


@pytest.mark.parametrize("fields", [{}, {"csi_uncertainty": 0.1}, {"harvest_penalty": 1}, {"harvest_penalty": 0}])
def test_worths_are_the_rewards_derivatives(fields):
    scenario = Scenario.load("indoor", **fields)
    signal_w, background_w = (power[:, None] for power in powers(1))
    here, step_w = Reception.of(scenario, signal_w, background_w), 1e-7 * np.minimum(signal_w, background_w)
    worth = worths(scenario, here, sharpness=1e6)
    for slope, moved in ((worth.signal, (step_w, 0)), (worth.interference, (0, step_w))):
        there = Reception.of(scenario, signal_w + moved[0], background_w + moved[1])
        np.testing.assert_allclose((slope * step_w)[:, 0], there.reward - here.reward, rtol=1e-3, atol=1e-12)


def test_the_family_matches_the_n_by_n_formula_and_its_gradient():
    rng = np.random.default_rng(0)
    rows, weights, emphasis = rng.normal(size=(3, 5, 2)) @ [1, 1j], np.array([2.0, -0.02, 0.5]), rng.random(3)
    family = BeamFamily.of(rows, weights)
    beams = np.linalg.solve(np.eye(5) + rows.conj().T * weights @ rows, rows.conj().T)
    np.testing.assert_allclose(family.directions(rows), beams.T, atol=1e-12)
    np.testing.assert_allclose(family.unit_gains_w(), abs(rows @ (beams / np.linalg.norm(beams, axis=0))) ** 2)

    def objective(x):
        others = [np.eye(5) + x.conj().T * (weights * (np.arange(3) != k)) @ x for k in range(3)]
        return emphasis @ np.log([(x[k] @ np.linalg.solve(others[k], x[k].conj())).real for k in range(3)])

    step = 1e-7 * rng.normal(size=(3, 5, 2)) @ [1, 1j]
    predicted = 2 * np.vdot(family.ascent(rows, emphasis), step).real
    assert objective(rows + step) - objective(rows) == pytest.approx(predicted, rel=1e-4)


@pytest.mark.parametrize("name", ["mrt", "zf", "rzf"])
def test_linear_precoders_follow_their_definitions(name):
    scenario = Scenario.load("indoor", max_power_dbm=10)
    channels = sample_channels(scenario, 1, 0)[0].astype(complex)
    design = design_from_action(scenario, agents.make(name, scenario).act(observation_from_channels(channels)))
    e = np.ones((16, 2))
    for _ in range(4):
        ports = np.einsum("ni,knij->knj", e.conj(), channels)
        q = np.stack([np.ones(4), np.sign((ports[..., 0] * ports[..., 1].conj()).sum(1))], 1)
        ports = np.einsum("knij,kj->kni", channels, q) / np.linalg.norm(channels.reshape(4, -1), axis=1)[:, None, None]
        e = np.stack([np.ones(16), np.sign((ports[..., 0].conj() * ports[..., 1]).sum(0))], 1)
    h = np.einsum("ni,knij,kj->nk", e.conj(), channels, q) / np.sqrt(2)
    beams = {
        "mrt": h,
        "zf": h @ np.linalg.inv(h.conj().T @ h),
        "rzf": np.linalg.solve(np.eye(16) + 0.01 / (4 * 2e-9) * h @ h.conj().T, h),
    }[name]
    beams = beams / np.linalg.norm(beams, axis=0) * np.sqrt(0.01 / 4)
    received = abs(effective_channels(scenario, channels, design.phases).conj() @ design.beams.T)
    np.testing.assert_allclose(received, abs(h.conj().T @ beams), atol=1e-4 * received.max())


@pytest.mark.parametrize("seed", range(40))
def test_no_action_beats_the_bound_or_solves_an_infeasible_draw(seed):
    scenario = random_scenario(seed, extreme=seed % 4 == 0)
    channels = sample_channels(scenario, 16, seed)
    upper_bound, proven_infeasible = bounds(scenario, channels)
    for agent in (agents.make("random", scenario), agents.make("multistart", scenario, effort=0.03)):
        outcome = played(agent, scenario, channels)
        assert (outcome.reward <= upper_bound + 1e-9).all()
        assert not (outcome.feasible & proven_infeasible).any()


def test_the_bound_is_tight_for_one_user_on_the_papers_channel():
    scenario = Scenario(num_users=1)
    channels = sample_channels(scenario, 100, 0)
    upper_bound, proven_infeasible = bounds(scenario, channels)
    outcome = played(agents.make("rzf", scenario), scenario, channels)
    np.testing.assert_allclose(outcome.reward, upper_bound, atol=1e-3)
    assert 0.2 < proven_infeasible.mean() < 0.9
    assert not outcome.feasible[proven_infeasible].any()


def test_most_of_table_one_is_infeasible():
    assert bounds(Scenario(), sample_channels(Scenario(), 4000, 0)).proven_infeasible.mean() == pytest.approx(
        0.94, abs=0.015
    )


def test_the_bound_holds_where_the_harvester_needs_almost_nothing():
    scenario = Scenario(num_users=1, harvest_threshold_dbm=-200, harvest_penalty=1e6)
    channels = sample_channels(scenario, 50, 0)
    assert (
        played(agents.make("rzf", scenario), scenario, channels).reward <= bounds(scenario, channels).upper_bound
    ).all()
