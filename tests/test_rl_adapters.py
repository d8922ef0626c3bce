"""Users' policies and Stable-Baselines3's envs."""

import base64
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

import agents
from agents.rl.graph import GraphPolicy
from agents.rl.vec_env import PolarVecEnv
from polar_env import (
    ENV_ID,
    SEQUENTIAL_ID,
    Compact,
    InputError,
    Scenario,
    VaryScenario,
    evaluate,
    observation_from_channels,
    sample_channels,
)

OBSERVATIONS = observation_from_channels(sample_channels("indoor", 3, 0))


def test_the_vec_env_matches_the_native_one():
    env, native = PolarVecEnv(3, "indoor"), gym.make_vec(ENV_ID, num_envs=3, scenario="indoor")
    env.seed(5)
    observations, actions = env.reset(), native.action_space.sample()
    np.testing.assert_array_equal(observations, native.reset(seed=5)[0])
    following, rewards, ended, infos = env.step(actions)
    expected = native.step(actions)
    np.testing.assert_array_equal(following, expected[0])
    np.testing.assert_allclose(rewards, expected[1], rtol=1e-6)
    np.testing.assert_array_equal([info["terminal_observation"] for info in infos], observations)
    assert ended.all() and not infos[0]["TimeLimit.truncated"]
    assert [(info["episode"]["r"], info["episode"]["l"]) for info in infos] == [(reward, 1) for reward in expected[1]]
    channels = sample_channels(env.scenario, 3, 0)
    env.set_options([{"channels": draw} for draw in channels])
    env.reset()
    np.testing.assert_array_equal(env.get_attr("channels"), channels)


def test_a_sequential_vec_env_truncates_and_keeps_the_last_observation():
    env, native = PolarVecEnv(2, "office", slots=3), gym.make_vec(SEQUENTIAL_ID, 2, scenario="office", slots=3)
    env.seed(5)
    env.reset(), native.reset(seed=5)
    returns = 0
    for slot in range(3):
        actions = native.action_space.sample()
        (following, _, ended, infos), (last, rewards, *_) = env.step(actions), native.step(actions)
        returns += rewards
        assert [*ended, infos[1]["TimeLimit.truncated"], "episode" in infos[1]] == [slot == 2] * 4
    np.testing.assert_array_equal(infos[1]["terminal_observation"], last[1])
    assert (infos[1]["episode"]["r"], infos[1]["episode"]["l"]) == (pytest.approx(returns[1]), 3)
    assert not np.array_equal(following, last)


def test_each_envs_own_options_count():
    env, given = PolarVecEnv(3, "indoor", "compact"), sample_channels("indoor", 1, 0)[0]
    env.set_options([{}, {}, {"channels": given}])
    observations = env.reset()
    assert [np.array_equal(channels, given) for channels in env.get_attr("channels")] == [False, False, True]
    expected, _ = gym.make("PolarSWIPT-Indoor-Compact-v0").reset(options={"channels": given})
    np.testing.assert_allclose(observations[2], expected, atol=1e-5)
    env.set_options({"max_power_dbm": 20})
    env.reset()
    assert env.scenario.max_power_dbm == 20
    for options in ([{}, {}, {"max_power_dbm": 20}], [{"max_power_dbm": power} for power in (20, 20, 21)]):
        with pytest.raises(InputError, match="share one scenario"):
            env.set_options(options)


def test_attributes_and_methods_answer_for_one_env():
    env, single = PolarVecEnv(3, "indoor", "compact"), gym.make("PolarSWIPT-Indoor-Compact-v0", max_power_dbm=24)
    assert env.get_attr("action_space") == [env.action_space] * 3 and env.action_space.shape == (8,)
    assert env.env_method("get_wrapper_attr", "observation_space", indices=1) == [env.observation_space]
    env.set_attr("max_power_dbm", 24)
    env.reset()
    [(observation, info)] = env.env_method("reset", seed=0, indices=[1])
    np.testing.assert_allclose(observation, single.reset(seed=0)[0], atol=1e-5)
    assert info["rates"].shape == (4,)
    assert env.step(np.zeros((3, 8)))[1][1] == pytest.approx(single.step(np.zeros(8))[1], abs=1e-3)
    env.set_attr("scenario", "paper")
    assert env.get_attr("scenario", 0) == [Scenario()]
    for misuse, message in [
        (lambda: env.set_attr("scenario", "indoor", indices=0), "all of them or none"),
        (lambda: env.set_attr("scenario", "dense"), "num_users"),
        (lambda: env.set_attr("action_space", None), "fixed"),
        (lambda: env.set_attr("max_power_db", 3), "max_power_dbm"),
        (lambda: env.env_method("step", np.zeros(8), indices=[0]), "one object"),
    ]:
        with pytest.raises(InputError, match=message):
            misuse()


def test_stable_baselines_own_vec_envs_work():
    env = make_vec_env(f"polar_env:{ENV_ID}", 1, seed=4, vec_env_cls=SubprocVecEnv, wrapper_class=Compact)
    first = env.reset()
    _, rewards, _, infos = env.step(np.zeros((1, 8), np.float32))
    env.close()
    np.testing.assert_array_equal(first[0], Compact(gym.make(ENV_ID)).reset(seed=4)[0])
    np.testing.assert_allclose(rewards, [info["rzf_reward"] for info in infos], atol=1e-3)


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize(("form", "flat"), [("full", True), ("compact", True), ("per-user", True), ("per-user", False)])
def test_a_policy_earns_as_an_agent_what_it_earns_in_its_env(form, flat, batched):
    name = f"PolarSWIPT-Indoor-{form.title().replace('-', '')}-v0".replace("-Full", "")
    ranges = {"max_power_dbm": (20, 35)}
    env = VaryScenario(gym.make(name, **({} if flat else {"flat": False})), ranges)

    def policy(seen):
        if flat:
            return np.sin(seen[..., : env.action_space.shape[0]] + seen[..., -1:]) / 2
        return np.sin(seen["users"][..., :4] + seen["scenario"][..., None]) / 2

    reward = env.step(policy(env.reset(seed=0)[0]))[1]
    agent = agents.from_policy(policy, env.unwrapped.scenario, form, batched=batched, flat=flat, ranges=ranges)
    native = gym.make(ENV_ID, scenario=env.unwrapped.scenario)
    observation, _ = native.reset(options={"channels": env.unwrapped.channels})
    assert native.step(agent.act(observation))[1] == pytest.approx(reward, abs=1e-3)


def test_a_policy_with_memory_is_reset_before_each_episode():
    class Counting:
        def reset(self):
            slots.append(0)

        def __call__(self, observation):
            slots[-1] += 1
            return np.zeros(16)

    slots, scenario = [], Scenario.load("office", slots=3)
    evaluate({"mine": agents.from_policy(Counting(), scenario, "per-user")}, scenario, 2)
    assert slots[-2:] == [3, 3]


def test_a_bad_policy_is_named():
    for make, message in [
        (lambda: agents.from_policy(lambda _: np.zeros(8), "indoor", "per-user").act(OBSERVATIONS), r"shape \(16,\)"),
        (lambda: agents.from_policy(print, "indoor", "compact", flat=False), "no effect"),
        (lambda: agents.from_policy(print, "indoor", "peruser"), "did you mean 'per-user'"),
        (lambda: agents.from_policy("model.zip", "indoor"), "a function"),
        (lambda: agents.from_sb3("nothing", "indoor"), r"no saved .* at nothing.zip"),
        (lambda: agents.from_sb3(__file__, "indoor"), "is not a saved"),
    ]:
        with pytest.raises(InputError, match=message):
            make()


@pytest.mark.parametrize("form", ["full", "compact", "per-user"])
def test_a_users_model_acts_the_same_as_an_agent(form):
    env = VecNormalize(PolarVecEnv(8, "indoor", form), norm_reward=False)
    model = PPO("MlpPolicy", env, n_steps=4, batch_size=32, n_epochs=1, seed=0).learn(32)
    env.training = False
    env.seed(1)
    rewards, _ = evaluate_policy(model, env, 8, return_episode_rewards=True)
    model.save("model"), env.save("normalizer.pkl")
    for agent in (agents.from_sb3(model, "indoor"), agents.from_sb3("model.zip", "indoor", Path("normalizer.pkl"))):
        native = gym.make_vec(ENV_ID, num_envs=8, scenario="indoor")
        np.testing.assert_allclose(native.step(agent.act(native.reset(seed=1)[0]))[1], rewards, rtol=1e-4)
    with pytest.raises(InputError, match="shapes"):
        agents.from_sb3(model, "dense")
    with pytest.raises(InputError, match="trained under VecNormalize"):
        agents.from_sb3("model", "indoor")


@pytest.mark.parametrize(
    ("algorithm", "policy", "keywords"),
    [
        (SAC, "MlpPolicy", {"buffer_size": 8, "policy_kwargs": {"net_arch": [8], "activation_fn": torch.nn.ELU}}),
        (TD3, "MlpPolicy", {"buffer_size": 8, "policy_kwargs": {"net_arch": [8]}}),
        (PPO, "MlpPolicy", {"use_sde": True}),
        (PPO, "MultiInputPolicy", {}),
        (PPO, GraphPolicy, {"policy_kwargs": {"width": 8}}),
    ],
)
def test_a_saved_model_acts_as_it_did(algorithm, policy, keywords):
    env = gym.make("PolarSWIPT-Indoor-PerUser-v0", flat=policy != "MultiInputPolicy")
    model = algorithm(policy, env, seed=0, **keywords)
    model.save("model.v2")
    live, read = (agents.from_sb3(source, "indoor").act(OBSERVATIONS) for source in (model, "model.v2"))
    np.testing.assert_array_equal(read, live)


@pytest.mark.parametrize(
    ("algorithm", "form", "flat"),
    [
        (PPO, "compact", True),
        (SAC, "full", True),
        (SAC, "compact", True),
        (TD3, "per-user", True),
        (SAC, "per-user", False),
    ],
)
def test_a_model_does_not_act_without_the_normalizer_of_its_training(algorithm, form, flat):
    name = f"PolarSWIPT-Indoor-{form.title().replace('-', '')}-v0".replace("-Full", "")
    keywords = {"n_steps": 4, "batch_size": 4, "n_epochs": 1} if algorithm is PPO else {"buffer_size": 8}
    for normalises in (False, True):
        env = make_vec_env(lambda: gym.make(name, **({} if flat else {"flat": False})), seed=0)
        env = VecNormalize(env) if normalises else env
        model = algorithm("MlpPolicy" if flat else "MultiInputPolicy", env, policy_kwargs={"net_arch": [8]}, **keywords)
        model.learn(4).save("model")
        expected = agents.from_sb3(model, "indoor").act(OBSERVATIONS)
        for source in ("model.zip", algorithm.load("model")):
            if normalises:
                with pytest.raises(InputError, match="trained under VecNormalize"):
                    agents.from_sb3(source, "indoor")
                assert not np.allclose(agents.from_sb3(source, "indoor", False).act(OBSERVATIONS), expected)
            agent = agents.from_sb3(source, "indoor", env if normalises else None)
            np.testing.assert_array_equal(agent.act(OBSERVATIONS), expected)


class OwnExtractor(FlattenExtractor):
    pass


class Touching:
    def __reduce__(self):
        return Path.touch, (Path("touched"),)


def test_reading_a_saved_model_runs_no_code():
    keywords = {"features_extractor_class": OwnExtractor}
    PPO("MlpPolicy", PolarVecEnv(1, "indoor", "compact"), policy_kwargs=keywords).save("own")
    with pytest.raises(InputError, match="code of its own for features_extractor_class"):
        agents.from_sb3("own", "indoor")
    with zipfile.ZipFile("own.zip") as saved, zipfile.ZipFile("other.zip", "w") as other:
        entry = {":serialized:": base64.b64encode(pickle.dumps(Touching())).decode()}
        other.writestr("data", json.dumps(json.loads(saved.read("data")) | {"policy_class": entry}))
    Path("other.pkl").write_bytes(pickle.dumps(Touching()))
    model = PPO("MlpPolicy", PolarVecEnv(1, "indoor", "compact"))
    for arguments in (("other.zip", "indoor"), (model, "indoor", "other.pkl")):
        with pytest.raises(InputError, match="other"):
            agents.from_sb3(*arguments)
    assert not Path("touched").exists()


def test_the_graph_policy_treats_users_alike_and_serves_any_number():
    model = PPO(GraphPolicy, PolarVecEnv(4, "indoor", "per-user"), n_steps=16, n_epochs=1, seed=0).learn(64)
    channels, order = sample_channels("indoor", 1, 0)[0], [2, 0, 3, 1]
    env = gym.make("PolarSWIPT-Indoor-PerUser-v0")
    seen = np.array([env.reset(options={"channels": each})[0] for each in (channels, channels, channels[order])])
    first, again, permuted = model.predict(seen, deterministic=True)[0].reshape(3, 4, 4)
    np.testing.assert_allclose([again[order], permuted], [first[order]] * 2, atol=1e-6)
    assert first.std(0).min() > 1e-4
    assert evaluate({"mine": agents.from_sb3(model, "dense")}, "dense", 4).summary["reward"][0] > -100
