"""The planners plan for the end of an episode, and know which slot they are in."""

import gymnasium as gym
import numpy as np
import pytest

import agents
from polar_env import Scenario
from polar_env.data.rollout import Rollout
from polar_env.data.traces import Traces

NAMES = ["drift-plus-penalty", "price-gnn"]
SHORT = Scenario.load("office-noisy", slots=4, battery_slots=3)


def mean_reward(scenario, episodes, *policies):
    """With one agent for each slot."""
    rollout = Rollout(Traces(scenario, range(episodes)))
    return np.mean([rollout.step(agent.act(rollout.observe())).reward for agent in policies])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("preset", "fields", "episodes"),
    [
        ("office", {"slots": 24}, 8),
        ("office", {"slots": 24, "battery_slots": 300, "buffer_slots": 300}, 2),
        ("office", {"slots": 24, "battery_slots": 36, "blockage_db": 0}, 4),
        ("office", {"slots": 2, "battery_slots": 1, "buffer_slots": 1}, 32),
        ("crowd", {"slots": 12, "num_users": 6, "battery_slots": 6, "buffer_slots": 4}, 6),
    ],
    ids=str,
)
def test_no_switch_to_myopic_gains(name, preset, fields, episodes):
    scenario = Scenario.load(preset, **fields)
    slots, myopic = scenario.slots, agents.make("myopic", scenario)

    def switching(last):
        return mean_reward(scenario, episodes, *[agents.make(name, scenario)] * (slots - last), *[myopic] * last)

    assert max(switching(last) for last in {1, slots // 4, slots // 2, slots} - {0}) < switching(0) + 0.1


@pytest.mark.parametrize("name", NAMES)
def test_only_the_stationary_policy_leaves_energy_behind(name):
    scenario, left = Scenario.load("office", slots=24), []
    for stationary in (False, True):
        agent = agents.make(name, scenario, stationary=stationary)
        *_, last = Rollout(Traces(scenario, range(4))).play(agent.act)
        left.append(np.median(last.outcome.battery))
    assert left[0] < 1 and left[1] > 8


def test_the_stationary_drift_plus_penalty_has_no_memory():
    scenario = Scenario.load("office", slots=3)
    agent = agents.make("drift-plus-penalty", scenario, stationary=True)
    seen = Rollout(Traces(scenario, range(2))).observe() * np.float32(0.9)
    actions = agent.act(seen)
    for _ in range(4):
        np.testing.assert_array_equal(agent.act(seen[1]), actions[1])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_it_follows_a_vector_env_through_its_autoresets(name, mode):
    envs = gym.make_vec("PolarSWIPTSequential-v0", 3, scenario=SHORT, autoreset_mode=mode)
    untold, told = agents.make(name, SHORT), agents.make(name, SHORT)
    seen, _ = envs.reset(seed=0)
    for _ in range(3):
        told.reset()
        for _ in range(SHORT.slots):
            actions = untold.act(seen)
            np.testing.assert_array_equal(actions, told.act(seen))
            seen, *_ = envs.step(actions)
        if mode == "NextStep":
            seen, *_ = envs.step(untold.act(seen))


@pytest.mark.parametrize("name", NAMES)
def test_without_reset_it_begins_each_new_batch_afresh(name):
    untold = agents.make(name, SHORT)
    untold.act(Rollout(Traces(SHORT, range(5))).observe())
    for seeds in ([0], [1], [2, 3]):
        rollout, fresh = Rollout(Traces(SHORT, seeds)), agents.make(name, SHORT)
        for _ in range(SHORT.slots):
            seen = rollout.observe()
            actions = untold.act(seen)
            np.testing.assert_array_equal(actions, fresh.act(seen))
            rollout.step(actions)


def test_after_an_abandoned_episode_it_finds_its_count_again():
    agent = agents.make(NAMES[0], SHORT)
    mean_reward(SHORT, 2, agent, agent)
    mean_reward(SHORT, 2, *[agent] * 4)
    assert mean_reward(SHORT, 2, *[agent] * 4) == mean_reward(SHORT, 2, *[agents.make(NAMES[0], SHORT)] * 4)
