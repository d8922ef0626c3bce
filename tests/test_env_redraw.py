"""Giving a deep copy of an env a new `np_random` draws its future afresh."""

import copy

import gymnasium as gym
import numpy as np
import pytest

from polar_env import SEQUENTIAL_ID, InputError, Scenario, VaryScenario, channels_from_observation
from polar_env.data.traces import Traces
from polar_env.envs.forms.parallel import PolarParallelEnv

SMALL = {"num_users": 2, "antennas_x": 2, "antennas_z": 1}


def branch(env, seed):
    copied = copy.deepcopy(env)
    copied.np_random = np.random.default_rng(seed)
    return copied


def test_redrawn_slots_have_the_law_of_the_future_given_the_present():
    fields = {"rician_db": -100, "blockage_db": 20, "blocked_share": 0.4, "blocked_slots": 4, "slots": 12}
    scenario = Scenario.load("office", **SMALL, **fields, arrival_probability=0.25, estimation_nmse_db=-10)
    count = 1500
    traces = Traces(scenario, [12] * count)  # Each user's blockage in slot 2 differs from that in slot 7.
    traces._ahead = 8  # The present is then in the middle of a block.
    before = [traces.next_slot() for _ in range(3)][-1]
    traces.redraw(range(count))
    after = list(traces)
    assert len(after) == 9

    def scattering(slot):
        return slot.channels * np.where(slot.blocked, 10, 1)[..., None, None, None]

    power = np.mean(
        [abs(scattering(slot)) ** 2 for slot in Traces(scenario.replace(slots=4000), [12])], (0, 1, 3, 4, 5)
    )
    for lag in (1, 2, 9):
        slot, kept = after[lag - 1], 0.9**lag
        fresh = (scattering(slot) - kept * scattering(before)) / np.sqrt(power)[:, None, None, None]
        assert abs(fresh.mean(0)).max() < 0.1 * np.sqrt(1 - kept**2)
        assert np.mean(abs(fresh) ** 2) == pytest.approx(1 - kept**2, rel=0.06)
        memory = (1 - 1 / 4 - 0.4 / (0.6 * 4)) ** lag
        np.testing.assert_allclose(slot.blocked.mean(0), 0.4 + (before.blocked[0] - 0.4) * memory, atol=0.04)
        np.testing.assert_allclose((slot.arrivals > 0).mean(0), 0.25, atol=0.04)
        errors = channels_from_observation(scenario, slot.observations) - slot.channels
        assert abs(errors.mean(0)).max() < 0.1 * errors.std(0).max()


@pytest.mark.parametrize("count", [None, 2])
@pytest.mark.parametrize("name", ["Office", "Tracking", "OfficeNoisy-PerUser", "Indoor", "Pilots-PerUser"])
def test_a_copy_keeps_the_present_and_meets_another_future(name, count):
    name = f"PolarSWIPT-{name}-v0"
    env = gym.make(name, **SMALL) if count is None else gym.make_vec(name, count, **SMALL)
    action = np.full(env.action_space.shape, 0.3, np.float32)

    def played(env):
        """The present slot's reward, and the observation that follows."""
        observation, reward, terminated, _, _ = env.step(action)
        return reward, env.reset()[0] if terminated is True else observation

    env.reset(seed=0)
    for _ in range(3):
        played(env)
    envs = [branch(env, 0), branch(env, 1), branch(env, 1), copy.deepcopy(env), env]
    rewards, seen = zip(*map(played, envs), strict=True)
    np.testing.assert_array_equal(rewards, [rewards[-1]] * 5)
    assert [np.array_equal(seen[index], seen[index + 1]) for index in range(4)] == [False, True, False, True]
    assert not np.array_equal(seen[0], seen[-1])


def test_one_generator_gives_each_copy_its_own_future_and_the_envs_own_seed_replays_nothing():
    env = VaryScenario(gym.make("PolarSWIPT-Crowd-v0"), {"max_power_dbm": (20, 40)})
    env.reset(seed=0)
    rng, action = np.random.default_rng(0), np.zeros(env.action_space.shape)
    first, second = (branch(env, rng).step(action)[0] for _ in range(2))
    assert first[-1] == second[-1] and not np.array_equal(first, second)
    traces = Traces("crowd", [5])
    beginning = traces.next_slot().arrivals
    traces.redraw([5])
    assert not np.array_equal(traces.next_slot().arrivals, beginning)
    with pytest.raises(InputError, match="default_rng"):
        env.np_random = 3


def test_envs_that_began_apart_are_all_redrawn():
    envs = gym.make_vec(SEQUENTIAL_ID, 2, **SMALL)
    envs.reset(seed=[0, 1])
    envs.reset(options={"reset_mask": np.array([False, True])})
    redrawn, true = (each.step(np.zeros(envs.action_space.shape))[0] for each in (branch(envs, 0), envs))
    assert (redrawn[:, 0] != true[:, 0]).all()


def test_a_files_channels_stay_and_its_errors_and_arrivals_do_not():
    np.save("episodes.npy", 1e-3 * np.random.default_rng(0).normal(size=(3, 20, 2, 2, 2, 2)) + 0j)
    fields = {"slots": 20, "estimation_nmse_db": -10, "arrival_probability": 0.5, "buffer_slots": 100}
    env = gym.make(SEQUENTIAL_ID, channels="episodes.npy", **SMALL, **fields)
    env.reset(seed=0)
    other, queues = branch(env, 0), []
    for _ in range(20):
        true, redrawn = (each.step(np.zeros(env.action_space.shape))[0] for each in (env, other))
        np.testing.assert_array_equal(other.unwrapped.channels, env.unwrapped.channels)
        assert true[0] != redrawn[0]
        queues.append(true[-2:] - redrawn[-2:])
    assert np.any(queues)


def test_the_parallel_env_is_redrawn_too():
    env = PolarParallelEnv("office", **SMALL)
    env.reset(seed=0)
    actions = {agent: np.zeros(4) for agent in env.agents}
    redrawn, true = (each.step(actions) for each in (branch(env, 0), env))
    assert redrawn[1] == true[1] and not np.array_equal(redrawn[0]["user_0"], true[0]["user_0"])
