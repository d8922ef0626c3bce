"""What RL libraries expect of both envs."""

import copy
import json
import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as vector_wrappers

import polar_env
from polar_env import ENV_ID, PRESETS, SEQUENTIAL_ID, InputError, Scenario, VaryScenario, VaryScenarioVector, score

SMALL = {"num_users": 3, "antennas_x": 2, "antennas_z": 1, "estimation_nmse_db": -10}
ARGUMENTS = {ENV_ID: SMALL | {"scenario": "indoor"}, SEQUENTIAL_ID: SMALL | {"scenario": "office", "slots": 3}}
both_envs = pytest.mark.parametrize("name", list(ARGUMENTS))


def make(name, **arguments):
    return gym.make(name, **ARGUMENTS[name] | arguments)


def make_vec(name, count, **arguments):
    return gym.make_vec(name, count, **ARGUMENTS[name] | arguments)


def action_for(env, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, env.action_space.shape).astype(np.float32)


@both_envs
@pytest.mark.parametrize("objective", ["sum-rate", "min-rate", "energy-efficiency", "transmit-power"])
def test_info_has_each_users_costs_and_rewards_and_the_same_keys_after_a_reset(name, objective):
    thresholds = {"rate_threshold": [9, 0, 2], "harvest_threshold_dbm": [None, -10, -20]}
    weights = {} if objective == "transmit-power" else {"rate_weight": [1, 0, 3]}
    storage = {"battery_slots": 0, "buffer_slots": 0} if name == SEQUENTIAL_ID else {}
    env = make(name, objective=objective, **thresholds, **weights, **storage)
    _, first = env.reset(seed=0)
    _, reward, _, _, info = env.step(action_for(env))
    kinds = [{key: (type(value), np.shape(value)) for key, value in each.items()} for each in (first, info)]
    assert kinds[0] == kinds[1]
    rate_gaps = np.maximum([9, 0, 2] - info["rates"], 0)
    harvest_gaps = np.r_[0, np.maximum(1 - info["harvested_w"][1:] / [1e-4, 1e-5], 0)]
    np.testing.assert_allclose([info["rate_shortfalls"], info["harvest_shortfalls"]], [rate_gaps, harvest_gaps])
    np.testing.assert_allclose(info["user_costs"], rate_gaps + harvest_gaps)
    assert info["cost"] == pytest.approx(info["user_costs"].sum()) and info["cost"] > 1
    shares = {
        "sum-rate": info["rates"] * [1, 0, 3],
        "energy-efficiency": info["rates"] * [1, 0, 3] / (info["transmit_w"] / 0.35 + 1),
        "min-rate": min(info["rates"][0], info["rates"][2] / 3) / 3,
        "transmit-power": -10 * np.log10(info["transmit_w"]) / 3,
    }[objective]
    np.testing.assert_allclose(info["user_rewards"], shares - 10 * rate_gaps - 50 * harvest_gaps, atol=1e-9)
    assert info["user_rewards"].sum() == pytest.approx(reward)


@both_envs
@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_the_vector_env_does_what_gymnasiums_own_does(name, mode):
    native = make_vec(name, 3, autoreset_mode=mode)
    sync = make_vec(name, 3, vectorization_mode="sync", vector_kwargs={"autoreset_mode": mode})
    assert native.metadata["autoreset_mode"] is mode

    def same_reset(seed, mask=None):
        ours, theirs = (
            env.reset(seed=seed, options=None if mask is None else {"reset_mask": np.array(mask)})
            for env in (native, sync)
        )
        np.testing.assert_allclose(ours[0], theirs[0], atol=1e-5)
        np.testing.assert_equal(ours[1], theirs[1])

    same_reset([5, 9, 2])
    resets = {1: (None, [False, True, False]), 2: ([1, 8, None], [True, False, True]), 6: (40, [False, True, True])}
    for turn in range(12):
        if turn in resets:
            same_reset(*resets[turn])
        actions = action_for(native, turn)
        ours, theirs = native.step(actions), sync.step(actions)
        for index in range(4):
            np.testing.assert_allclose(ours[index], theirs[index], atol=1e-4)
        ended = ours[2] | ours[3]
        if mode is AutoresetMode.SAME_STEP and ended.any():
            np.testing.assert_array_equal(ours[4]["_final_obs"], ended)
            np.testing.assert_allclose(ours[4]["final_obs"][ended], np.stack(theirs[4]["final_obs"][ended]), atol=1e-5)
            final = [step[4]["final_info"] for step in (ours, theirs)]
            np.testing.assert_array_equal(final[0]["_cost"], final[1]["_cost"])
            np.testing.assert_allclose(final[0]["rates"][ended], final[1]["rates"][ended], atol=1e-4)
        else:
            assert ours[4].keys() == theirs[4].keys()
            np.testing.assert_allclose(ours[4]["user_rewards"], theirs[4]["user_rewards"], atol=1e-4)
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(ResetNeeded, match="reset_mask"):
                native.step(actions)
            same_reset(None, ended)


@both_envs
def test_gymnasiums_vector_wrappers_work(name):
    arguments = {"autoreset_mode": "NextStep"} if name == ENV_ID else {}
    envs = vector_wrappers.RecordEpisodeStatistics(make_vec(name, 2, **arguments))
    wrapped = vector_wrappers.DictInfoToList(vector_wrappers.NormalizeObservation(vector_wrappers.ClipAction(envs)))
    wrapped.reset(seed=0)
    slots = envs.unwrapped.scenario.slots
    steps = [wrapped.step(action_for(envs, turn)) for turn in range(2 * slots + 1)]
    assert steps[-1][4][1]["episode"]["l"] == slots and (steps[slots][1] == 0).all()
    assert steps[-1][4][1]["episode"]["r"] == pytest.approx(sum(step[1][1] for step in steps[-slots:]))


def test_a_mask_takes_its_rows_of_the_given_channels_and_bad_vector_input_is_named():
    envs = make_vec(ENV_ID, 3)
    mask = np.array([False, True, False])
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": mask})
    envs.reset(seed=0)
    before, given = envs.channels, polar_env.sample_channels(envs.scenario, 3, seed=1)
    envs.reset(options={"reset_mask": mask, "channels": given})
    np.testing.assert_array_equal(envs.channels, [before[0], given[1], before[2]])
    for arguments, words in [
        ({"seed": [1, 2]}, "each of the 3 envs"),
        ({"seed": -1}, "0 or more"),
        ({"options": {"reset_mask": [0, 1, 0]}}, "booleans"),
        ({"options": {"reset_mask": mask, "max_power_dbm": 20}}, "share one scenario"),
    ]:
        with pytest.raises(InputError, match=words):
            envs.reset(**arguments)
    with pytest.raises(InputError, match="autoreset_mode"):
        make_vec(ENV_ID, 2, autoreset_mode="next")


def blocks_of_draws(scenario, rng, count, blocks_amplitude=1e-3):
    return blocks_amplitude * (
        rng.normal(size=(count, *scenario.channel_shape)) + 1j * rng.normal(size=(count, 1, 1, 1, 1))
    )


@pytest.mark.parametrize("count", [None, 2])
@pytest.mark.parametrize("name, channel", [(ENV_ID, "depolarized"), (ENV_ID, "blocks"), (SEQUENTIAL_ID, "kronecker")])
def test_restoring_the_generators_state_replays_the_draws(name, channel, count):
    polar_env.register_channel("blocks", blocks_of_draws)
    env, untouched, other = (
        make(name, channel=channel) if count is None else make_vec(name, count, channel=channel) for _ in range(3)
    )

    def following(env):
        return [env.reset()[0] for _ in range(7)]

    for each in (env, untouched):
        each.reset(seed=0)
        following(each)
    rng, clone = env.np_random, pickle.loads(pickle.dumps(untouched.unwrapped))
    state, saved = json.loads(json.dumps(rng.bit_generator.state)), copy.deepcopy(rng)
    expected = following(env)
    assert len({each.tobytes() for each in expected}) == 7
    np.testing.assert_array_equal([following(clone), following(untouched)], [expected, expected])
    rng.bit_generator.state = other.np_random.bit_generator.state = state
    np.testing.assert_array_equal([following(env), following(other)], [expected, expected])
    env.unwrapped.np_random = saved
    np.testing.assert_array_equal(following(env), expected)


def test_seeds_give_the_released_numbers():
    env = gym.make(ENV_ID, scenario="indoor", estimation_nmse_db=-10)
    env.reset(seed=4)
    observation = [env.reset()[0] for _ in range(30)][-1]
    assert [*observation[:2], env.step(action_for(env))[1]] == pytest.approx(
        [-0.181995, 0.555702, -191.207224], rel=1e-5
    )


@both_envs
def test_reset_options_hold_for_one_episode_and_leave_the_draws_alone(name):
    env, plain, louder = make(name), make(name), make(name, max_power_dbm=45, rate_threshold=[1, 2, 3])
    action = action_for(env)
    for episode in range(8):
        changed = episode in (3, 4, 6)
        env.reset(
            seed=0 if episode == 0 else None,
            options={"max_power_dbm": 45, "rate_threshold": [1, 2, 3]} if changed else {},
        )
        for each in (plain, louder):
            each.reset(seed=0 if episode == 0 else None)
        expected = louder if changed else plain
        assert env.unwrapped.scenario == expected.unwrapped.scenario
        np.testing.assert_equal(env.step(action), expected.step(action))
    for options, words in [
        ({"num_users": 2}, "num_users would change"),
        ({"objective": "transmit-power"}, "objective would change"),
        ({"max_power": 3}, "did you mean 'max_power_dbm'"),
        ({"max_power_dbm": 1e3}, "max_power_dbm"),
        ({"rician_db": 3, "channels": 0}, "rician_db has no effect"),
    ]:
        with pytest.raises(InputError, match=words):
            env.reset(options=options)


@both_envs
@pytest.mark.parametrize("count", [None, 2])
def test_an_assignment_takes_effect_or_is_refused(name, count):
    fields = {"max_power_dbm": 40, "rician_db": 20}
    env, fresh = (make(name, **each) if count is None else make_vec(name, count, **each) for each in ({}, fields))
    native, action = env.unwrapped, action_for(env)
    for each in (env, fresh):
        for episode in range(3):
            each.reset(seed=0 if episode == 0 else None)
    channels = native.channels
    native.scenario = native.scenario.replace(rician_db=20)
    native.max_power_dbm = 40
    expected = score(fresh.unwrapped.scenario, channels, action).rates
    np.testing.assert_allclose(env.step(action)[4]["rates"], expected, atol=1e-5)
    fresh.step(action)
    np.testing.assert_array_equal(env.reset()[0], fresh.reset()[0])
    remade = gym.make(native.spec) if count is None else gym.make_vec(native.spec)
    assert remade.unwrapped.scenario == fresh.unwrapped.scenario
    native.render_mode = "rgb_array"
    assert np.ndim(env.render()) == (3 if count is None else 4)
    other_kind = native.scenario.replace(slots=1 if name == SEQUENTIAL_ID else 4)
    for attribute, value in [("scenario", "dense"), ("scenario", other_kind), ("num_users", 5), ("render_mode", "x")]:
        with pytest.raises(InputError):
            setattr(native, attribute, value)
    for attribute in ("channels", *(("num_envs", "autoreset_mode") if count else ())):
        with pytest.raises(AttributeError):
            setattr(native, attribute, None)
    assert native.scenario == fresh.unwrapped.scenario


def test_a_plugins_field_can_be_assigned_and_a_field_that_a_file_makes_idle_cannot():
    polar_env.register_channel("blocks", blocks_of_draws)
    env = make(ENV_ID, channel="blocks")
    env.reset(seed=0)
    before = env.unwrapped.channels
    env.set_wrapper_attr("blocks_amplitude", 2e-3)
    env.reset(seed=0)
    np.testing.assert_allclose(env.unwrapped.channels, 2 * before)
    np.save("draws.npy", before)
    from_file = make(ENV_ID, channels="draws.npy").unwrapped
    for attribute, value in [("rician_db", 3), ("scenario", from_file.scenario.replace(rician_db=3))]:
        with pytest.raises(InputError, match="rician_db has no effect"):
            setattr(from_file, attribute, value)


@both_envs
def test_varied_fields_are_in_force_and_in_the_observation(name):
    ranges = {"max_power_dbm": (20, 40), "phase_bits": (1, 3)}
    env, drawn = VaryScenario(make(name), ranges), []
    for episode in range(30):
        observation, _ = env.reset(seed=0 if episode == 0 else None)
        scenario = env.unwrapped.scenario
        drawn.append((scenario.max_power_dbm, scenario.phase_bits))
        stepped, _, _, _, info = env.step(action_for(env))
        assert 10 * np.log10(info["transmit_w"]) + 30 == pytest.approx(scenario.max_power_dbm)
        for each in (observation, stepped):
            assert each[-2:] * [10, 1] + [30, 2] == pytest.approx(drawn[-1]) and each in env.observation_space
    powers, bits = zip(*drawn, strict=True)
    assert set(bits) == {1, 2, 3} and 20 < min(powers) < 25 and 35 < max(powers) < 40
    remade = gym.make(EnvSpec.from_json(env.spec.to_json()))
    np.testing.assert_array_equal(remade.reset(seed=1)[0], env.reset(seed=1)[0])

    envs = VaryScenarioVector(make_vec(name, 2, autoreset_mode="SameStep"), {"max_power_dbm": (20, 40)})
    first, _ = envs.reset(seed=0)
    for _ in range(envs.unwrapped.scenario.slots):
        observations, _, _, _, info = envs.step(action_for(envs))
    np.testing.assert_allclose(10 * np.log10(info["transmit_w"]), 10 * first[:, -1], atol=1e-4)
    assert (info["final_obs"][:, -1] == first[:, -1]).all() and (observations[:, -1] != first[:, -1]).all()
    for bad, words in [({"num_users": (2, 4)}, "spaces"), ({"rician_db": (3, 1)}, "lower first"), ({}, "empty")]:
        with pytest.raises(InputError, match=words):
            VaryScenario(make(name), bad)


@pytest.mark.parametrize("preset", PRESETS)
def test_each_preset_and_form_has_an_id(preset):
    word, users = preset.title().replace("-", ""), Scenario.load(preset).num_users
    sizes = []
    for form in [""] if preset == "tracking" else ["", "Compact-", "PerUser-"]:
        name = f"PolarSWIPT-{word}-{form}v0"
        env, envs = gym.make(name), gym.make_vec(name, 2)
        assert env.unwrapped.scenario == envs.unwrapped.scenario == Scenario.load(preset)
        assert (env.observation_space, env.action_space) == (envs.single_observation_space, envs.single_action_space)
        assert gym.make(EnvSpec.from_json(env.spec.to_json())).action_space == env.action_space
        sizes.append(env.action_space.shape[0] / users)
    assert sizes[0] > 30 and max(sizes[1:], default=0) < 8


@both_envs
def test_a_spec_goes_to_json_and_back(name):
    scenario = make(name, rate_threshold=[1, 2, 3], harvest_threshold_dbm=[None, -30, -35]).unwrapped.scenario
    shape = (2, scenario.slots) if scenario.sequential else (2,)
    np.save("draws.npy", np.full((*shape, *scenario.channel_shape), 1e-4 + 0j))
    for channels in (Path("draws.npy"), polar_env.ChannelFile("draws.npy", scenario, gain_db=-6)):
        env = gym.make(name, scenario=scenario, channels=channels, rate_weight=np.array([1.0, 2, 3]))
        remade = gym.make(EnvSpec.from_json(env.spec.to_json()))
        assert remade.unwrapped.scenario == scenario.replace(rate_weight=[1, 2, 3])
        np.testing.assert_array_equal(remade.reset(seed=0)[0], env.reset(seed=0)[0])


@both_envs
def test_torchrl_is_told_to_skip_frames_itself(name):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'"):
        make(name, frameskip=1)
