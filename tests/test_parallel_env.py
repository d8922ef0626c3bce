"""The PettingZoo env."""

import gymnasium as gym
import numpy as np
import pytest
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test
from pettingzoo.utils import parallel_to_aec

from polar_env import InputError
from polar_env.envs.forms.parallel import PolarParallelEnv

CASES = [{"scenario": "indoor"}, {"scenario": "office", "slots": 4, "reward": "own", "flat": False}]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("arguments", CASES, ids=str)
def test_pettingzoos_own_tests_pass(arguments):
    parallel_api_test(PolarParallelEnv(**arguments), 10)
    parallel_seed_test(lambda: PolarParallelEnv(**arguments), 10)


def test_it_converts_to_a_turn_based_env():
    api_test(parallel_to_aec(PolarParallelEnv("office", slots=3)), 6)


@pytest.mark.parametrize("reward", ["team", "own"])
def test_each_agent_is_one_user_of_the_per_user_form(reward):
    env, whole = PolarParallelEnv("indoor", reward), gym.make("PolarSWIPT-Indoor-PerUser-v0", flat=False)
    observations, blocks = env.reset(seed=2)[0], whole.reset(seed=2)[0]
    np.testing.assert_array_equal(observations["user_2"], np.append(blocks["users"][2], blocks["pairs"][2]))
    actions = np.random.default_rng(0).uniform(-0.5, 0.5, (4, 4))
    with pytest.raises(InputError, match="user_1"):
        env.step({"user_0": actions[0]})
    _, rewards, _, _, infos = env.step({f"user_{user}": actions[user] for user in (3, 1, 0, 2)})
    _, total, _, _, info = whole.step(actions)
    assert sum(rewards.values()) == pytest.approx(total * (4 if reward == "team" else 1))
    assert [own["rates"] for own in infos.values()] == info["rates"].tolist()
    assert env.agents == []
