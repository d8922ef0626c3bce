"""Other RL libraries, run for real where they are installed."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TimeAwareObservation

from polar_env import ENV_ID, SEQUENTIAL_ID, InputError, PerUser, Scenario, VaryScenarioVector


@pytest.mark.parametrize("name, ends", [("PolarSWIPT-Indoor-v0", 3), ("PolarSWIPT-Office-PerUser-v0", 0)])
def test_torchrl_rolls_out(name, ends):
    torchrl = pytest.importorskip("torchrl.envs")
    env = torchrl.GymEnv(name)
    torchrl.check_env_specs(env)
    env.set_info_dict_reader(torchrl.default_info_dict_reader(["user_rewards"]))
    steps = env.rollout(3, break_when_any_done=False)["next"]
    assert steps["done"].sum() == ends
    assert steps["user_rewards"].sum(-1).numpy() == pytest.approx(steps["reward"][:, 0].numpy(), abs=1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for an author and other notes.
@pytest.mark.parametrize("name, slots", [(ENV_ID, 1), (SEQUENTIAL_ID, 3)])
def test_minari_records_infos_and_recovers_the_scenario(name, slots, monkeypatch, tmp_path):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    scenario = Scenario.load("indoor", slots=slots, num_users=2, rate_threshold=[1, 2])
    env = minari.DataCollector(gym.make(name, scenario=scenario), record_infos=True)
    env.reset(seed=0)
    costs = [env.step(env.action_space.sample())[4]["cost"] for _ in range(slots)]
    dataset = env.create_dataset("polar/random-v0")
    assert list(dataset[0].infos["cost"]) == [0, *costs]
    assert dataset.recover_environment().unwrapped.scenario == scenario


@pytest.mark.parametrize("mode", ["SameStep", "Disabled"])
@pytest.mark.parametrize(
    "name, fields, varies",
    [("Indoor-Compact", {}, False), ("Office-PerUser", {"slots": 2}, False), ("Indoor-PerUser", {}, True)],
)
def test_torchrl_meets_the_steps_of_a_vector_form(name, fields, varies, mode):
    torchrl = pytest.importorskip("torchrl.envs")

    def make():
        envs = gym.make_vec(f"PolarSWIPT-{name}-v0", 3, autoreset_mode=mode, **fields)
        return VaryScenarioVector(envs, {"max_power_dbm": (25, 35)}) if varies else envs

    wrapped, plain = torchrl.GymWrapper(make()), make()
    torchrl.check_env_specs(wrapped)
    wrapped.set_seed(0)
    steps = wrapped.rollout(5, break_when_any_done=False)
    plain.reset(seed=0)
    observations = plain.reset()[0]
    for step in steps.unbind(1):
        np.testing.assert_array_equal(step["observation"], observations)
        observations, rewards, terminated, truncated, info = plain.step(step["action"].numpy())
        np.testing.assert_allclose(step["next", "reward"][:, 0], rewards, rtol=1e-6)
        np.testing.assert_array_equal(step["next", "observation"], info.get("final_obs", observations))
        if (terminated | truncated).all():  # TorchRL resets them itself, in either mode.
            observations = plain.reset()[0]


@pytest.mark.parametrize(
    "name, fields, slots",
    [
        (SEQUENTIAL_ID, {}, 128),
        ("PolarSWIPT-Tracking-v0", {}, 64),
        ("PolarSWIPT-Office-v0", {"slots": 200}, 200),
        ("PolarSWIPT-Office-PerUser-v0", {"slots": 4}, 4),
    ],
)
def test_time_aware_observation_knows_the_episodes_length(name, fields, slots):
    def timed(env):
        return TimeAwareObservation(env, normalize_time=True)

    env, envs = timed(gym.make(name, **fields)), gym.make_vec(name, 2, "sync", wrappers=[timed], **fields)
    for each in (env, envs):
        each.reset(seed=0)
    steps = [env.step(env.action_space.sample()) for _ in range(slots)]
    assert [step[3] for step in steps].index(True) == slots - 1 and steps[-1][0][-1] == 1
    assert envs.step(envs.action_space.sample())[0][:, -1] == pytest.approx(1 / slots)
    native = gym.make_vec(name, 2, **fields)
    assert native.spec.max_episode_steps == gym.make_vec(native.spec).unwrapped.scenario.slots == slots
    for each in (env, gym.make_vec(native.spec)):
        each.unwrapped.slots = 300
        assert each.unwrapped.spec.max_episode_steps == 300
    assert gym.make_vec(each.unwrapped.spec).unwrapped.scenario.slots == 300
    with pytest.raises(InputError, match="set slots instead"):
        gym.make_vec(name, 2, max_episode_steps=3)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gym.make("PolarSWIPT-Indoor-Compact-v0"),
        lambda: PerUser(gym.make(SEQUENTIAL_ID), flat=False),
        lambda: gym.make_vec("PolarSWIPT-Indoor-PerUser-v0", 2),
    ],
)
def test_unwrapped_has_the_forms_spaces_where_tianshou_reads_them(make):
    env = make()
    bare, first_spec = env.unwrapped, env.spec
    assert (bare.observation_space, bare.action_space) == (env.observation_space, env.action_space)
    assert bare.reset(seed=0)[0] in env.observation_space
    bare.max_power_dbm = 20
    assert bare.step(bare.action_space.sample())[4]["transmit_w"] == pytest.approx(0.1)
    assert bare.channels.shape[-4:] == (4, 16, 2, 2) and bare.full_env.action_space.shape[-1] == 172
    assert bare.spec.kwargs["scenario"]["max_power_dbm"] == 20 and bare.spec.id == first_spec.id
