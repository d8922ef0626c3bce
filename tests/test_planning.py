"""`myopic`, `drift-plus-penalty` and `price-gnn` as users run them."""

import subprocess
import sys

import numpy as np
import pytest
from helpers import awkward

import agents
from agents.planning.curves import default_curves
from agents.planning.filtering import ChannelFilter
from agents.planning.spread import _far
from agents.planning.tuning import tune_drift_plus_penalty
from polar_env import (
    InputError,
    Scenario,
    channels_from_observation,
    evaluate,
    observation_from_channels,
    register_objective,
    sample_channels,
)
from polar_env.data.rollout import Rollout
from polar_env.data.traces import Traces
from polar_env.envs.spaces import action_space
from polar_env.model.dynamics import Storage, initial_storage, observe, play_slot

NAMES = ["myopic", "drift-plus-penalty", "price-gnn"]
MIXED = {"harvest_threshold_dbm": [-30, None, -35, -28], "rate_threshold": [1, 3, 0, 2], "rate_weight": [1, 2, 0, 0.5]}


def rewards(name, scenario, episodes, **options):
    """Each episode's reward a slot."""
    agent = agents.make(name, scenario, threads=1, **options)
    return np.mean([step.outcome.reward for step in Rollout(Traces(scenario, range(episodes))).play(agent.act)], 0)


def test_each_agent_beats_the_simpler_one_on_office():
    myopic, drift, learned = (rewards(name, "office", 32).mean() for name in NAMES)
    endless_drift, endless_learned = (rewards(name, "office", 32, stationary=True).mean() for name in NAMES[1:])
    assert myopic + 10 < endless_drift < endless_learned - 0.3
    assert endless_learned < drift < learned - 0.1


@pytest.mark.parametrize(
    "fields",
    [
        MIXED,
        {"objective": "min-rate"},
        {"objective": "energy-efficiency"},
        {"objective": "transmit-power"},
        {"harvester": "logistic"},
        {"receiver": "time-switching"},
        {
            "battery_slots": 0,
            "num_users": 6,
            "antennas_x": 1,
            "harvest_penalty": 0,
            "arrival_probability": 0.25,
            "rate_threshold": 3,
            "buffer_slots": 4,
        },
    ],
    ids=str,
)
def test_planning_pays_away_from_the_presets(fields):
    scenario = Scenario.load("office", slots=40, **fields)
    myopic, drift, learned = (rewards(name, scenario, 6).mean() for name in NAMES)
    assert min(drift, learned) > myopic + 1


def test_more_rounds_of_the_search_earn_more():
    scenario = Scenario.load("office", slots=8, battery_slots=0)
    quick, slow = (rewards("myopic", scenario, 8, rounds=rounds) for rounds in (1, 4))
    assert (slow > quick - 0.02).all() and slow.mean() > quick.mean()


def test_filtering_pays_under_an_estimation_error():
    scenario = Scenario.load("office-noisy", slots=32)
    for name in NAMES[1:]:
        assert rewards(name, scenario, 6).mean() > rewards(name, scenario, 6, filter=False).mean() + 3


@pytest.mark.parametrize(("name", "options"), [("myopic", {}), (NAMES[1], {"filter": False}), (NAMES[2], {})])
def test_planners_allow_for_the_estimation_error(name, options):
    """They beat the same planner that takes the channel's mean for the truth."""
    scenario = Scenario.load("office-noisy", slots=8, fading_correlation=0.5, battery_slots=0)
    trusting, tracker = agents.make(name, scenario.replace(estimation_nmse_db=None)), ChannelFilter(scenario)

    def on_the_mean(seen):
        estimates = channels_from_observation(scenario, seen)
        mean = (tracker if name == "price-gnn" else ChannelFilter(scenario)).update(estimates).mean
        return trusting.act(np.c_[observation_from_channels(mean), seen[:, -8:]])

    trusted = np.mean([step.outcome.reward for step in Rollout(Traces(scenario, range(8))).play(on_the_mean)])
    assert rewards(name, scenario, 8, **options).mean() > trusted + 1


@pytest.mark.parametrize("threshold_dbm", [-23, -24, -25])
def test_planners_lead_where_the_harvester_saturates(threshold_dbm):
    """The harvester's ceiling is -24 dBm."""
    scenario = Scenario.load("office", harvester="logistic", max_power_dbm=40, slots=32)
    scenario = scenario.replace(harvest_threshold_dbm=threshold_dbm)
    rzf, myopic, drift, learned = (rewards(name, scenario, 6).mean() for name in ["rzf", *NAMES])
    assert min(drift, learned) > max(rzf, myopic) - 0.1
    # Myopic wastes a battery, which rzf does not, so it has to lead only where there is none.
    rzf, myopic = (rewards(name, scenario.replace(battery_slots=0), 6).mean() for name in ["rzf", "myopic"])
    assert myopic > rzf - 0.1


def test_myopic_earns_the_most_in_the_slot_and_stores_the_least():
    scenario, storage = Scenario.load("office"), Storage(np.full((32, 4), 2.0), np.ones((32, 4)))
    channels = sample_channels(scenario, 32, 0)
    seen = observe(scenario, observation_from_channels(channels), storage)
    myopic, *others = (play_slot(scenario, storage, channels, agents.make(n, scenario).act(seen)) for n in NAMES)
    for other in others:
        assert (myopic.reward > other.reward).all() and (myopic.battery.sum(1) < other.battery.sum(1)).all()


def test_without_storage_all_three_solve_the_one_step_problem():
    scenario = Scenario.load("office", battery_slots=0, buffer_slots=0, slots=3, **MIXED)
    one_step = agents.make("myopic", scenario.one_step())
    for name in NAMES:
        for slot, actions, _ in Rollout(Traces(scenario, range(2))).play(agents.make(name, scenario).act):
            np.testing.assert_allclose(actions, one_step.act(slot.observations), atol=1e-3)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("name", NAMES)
def test_valid_actions_on_awkward_episodes(name, seed):
    scenario = _far(np.random.default_rng(seed))
    agent, storage = agents.make(name, scenario), initial_storage(scenario, (5,))
    channels = awkward(sample_channels(scenario, 1, seed))
    for slot in range(3):
        storage, now = storage.after_arrivals(scenario.rate_thresholds), np.roll(channels, slot, 0)
        with np.errstate(divide="raise", invalid="raise"):
            actions = agent.act(observe(scenario, observation_from_channels(now), storage))
        assert all(action in action_space(scenario) for action in actions)
        storage = play_slot(scenario, storage, now, actions).storage


def test_a_users_own_objective():
    register_objective("planning-root", lambda scenario, rates, harvested_w, transmit_w: ((rates + 0.1) ** 0.5).sum(-1))
    scenario = Scenario.load("office", objective="planning-root", slots=24, num_users=2, max_power_dbm=27)
    myopic, drift, learned = (rewards(name, scenario, 3).mean() for name in NAMES)
    assert min(drift, learned) > myopic


@pytest.mark.parametrize("name", NAMES[1:])
def test_memory_is_each_episodes_own_and_reset_clears_it(name):
    scenario = Scenario.load("office-noisy", slots=4)
    agent, storage = agents.make(name, scenario), initial_storage(scenario, (3,))
    seen = [observe(scenario, slot.observations, storage) for slot in Traces(scenario, range(3))]
    together = np.array([agent.act(each) for each in seen])
    with pytest.raises(InputError, match=r"batch of 3 episodes.*reset\(\)"):
        agent.act(observe(scenario, seen[0][1, :516], Storage(np.ones(4), np.ones(4))))
    agent.reset()
    np.testing.assert_allclose([agent.act(each[1]) for each in seen], together[:, 1], atol=0.02)
    agent.reset()
    assert abs(agent.act(seen[-1]) - together[-1]).max() > 0.1


def test_evaluation_does_not_depend_on_the_batch():
    scenario = Scenario.load("office-noisy", slots=6)
    made = {name: agents.make(name, scenario) for name in NAMES}
    whole, cut = (evaluate(made, scenario, episodes=5, chunk_size=size).summary["reward"] for size in (5, 2))
    np.testing.assert_allclose(whole, cut, rtol=2e-3)


def test_default_prices_scale_with_the_reward_and_with_scarcity():
    office = default_curves(Scenario.load("office"))
    scaled = default_curves(Scenario.load("office", rate_weight=7, rate_penalty=70, harvest_penalty=350))
    np.testing.assert_allclose(scaled, office * [7, 7, 7, 1])
    prices = [default_curves(Scenario.load("office", max_power_dbm=dbm))[0, :3].sum() for dbm in (27, 30, 36, 42)]
    assert prices == sorted(prices, reverse=True)


def test_tuning_mends_poor_curves():
    scenario = Scenario.load("office", slots=32, num_users=2, max_power_dbm=27, battery_slots=10, buffer_slots=0)
    poor = {"energy_floor": 0.2, "energy_slope": 0.5, "energy_surge": 1.0}
    tuned = tune_drift_plus_penalty(scenario, iterations=10, pairs=8, threads=1, **poor)
    before, after = (rewards("drift-plus-penalty", scenario, 16, **options).mean() for options in (poor, tuned))
    assert after > before + 1


def test_bad_requests_are_named():
    office, no_battery = Scenario.load("office"), Scenario.load("office", battery_slots=0)
    for call, words in [
        (lambda: agents.make("price-gnn", office, filter=False), "filter=false has no effect"),
        (lambda: agents.make("price-gnn", "indoor", stationary=True), "stationary=true has no effect"),
        (lambda: agents.make("myopic", "office-noisy", filter=False), "unknown field 'filter'"),
        (lambda: agents.make("drift-plus-penalty", no_battery, energy_slope=1), "energy_slope has no effect"),
        (lambda: agents.make("drift-plus-penalty", office, data_floor=-1), "data_floor"),
        (lambda: agents.make("myopic", office).act(np.zeros(516)), r"shape \(524,\)"),
        (lambda: agents.make("myopic", office).act(np.full(524, np.nan)), "finite"),
        (lambda: agents.train("price-gnn", "indoor", "run"), "nothing to learn"),
        (lambda: tune_drift_plus_penalty("indoor"), "nothing to tune"),
        (lambda: tune_drift_plus_penalty(office, iterations=0), "1 or more"),
    ]:
        with pytest.raises(InputError, match=words):
            call()


def test_acting_imports_no_torch():
    code = """
import sys, numpy, agents
agents.make("price-gnn", "office").act(numpy.zeros(524))
assert "torch" not in sys.modules
"""
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
