import copy
import math
import tracemalloc
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from helpers import DATA
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import polar_env
from polar_env import ENV_ID, SEQUENTIAL_ID, Fading, InputError, Scenario, sample_channels, score
from polar_env.data.rollout import Rollout
from polar_env.data.traces import Traces, episode_seeds
from polar_env.model.dynamics import Storage, initial_storage, observe, play_slot, storage_from_observation

SMALL = {"num_users": 3, "antennas_x": 2, "antennas_z": 1}


def whole(scenario, seeds, **given):
    """Each field of the slots, as [episodes, slots, ...]."""
    return [np.stack(field, 1) for field in zip(*Traces(scenario, seeds, **given), strict=True)]


def random_actions(env, count, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, (count, *env.action_space.shape)).astype(np.float32)


@pytest.mark.parametrize("preset", ["office", "office-noisy", "crowd"])
def test_both_checkers_pass_without_a_warning(preset):
    env = gym.make(SEQUENTIAL_ID, scenario=preset, slots=6)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped, skip_render_check=preset != "office")
        sb3_check_env(env)


def test_an_episode_scored_by_another_implementation():
    known = dict(np.load(DATA / "episode.npz"))
    fields = {"battery_slots": 3, "buffer_slots": 2, "rate_threshold": [6, 4, 1], "arrival_probability": 0.5}
    env = gym.make(SEQUENTIAL_ID, num_users=3, slots=8, **fields)
    observation, _ = env.reset(options={"channels": known["channels"], "arrivals": known["arrivals"]})
    battery, queue = np.full(3, 1.5), np.zeros(3)
    for slot, action in enumerate(known["actions"]):
        shown = np.r_[battery / 3, (queue + known["arrivals"][slot]) / [24, 16, 4]]
        np.testing.assert_allclose(observation[-6:], shown, atol=1e-4)
        observation, reward, terminated, truncated, info = env.step(action)
        battery, queue = known["battery"][slot], known["queue"][slot]
        assert (terminated, truncated) == (False, slot == 7) and observation in env.observation_space
        assert [reward, *info["battery"], *info["queue"]] == pytest.approx(
            [known["reward"][slot], *battery, *queue], abs=1e-3
        )
        assert reward == pytest.approx(info["objective"] - 10 * info["dropped"].sum() - 50 * info["outage"].sum())
        assert info["cost"] == pytest.approx(info["dropped"].sum() + info["outage"].sum())
        assert info["feasible"] == (info["cost"] < 1e-4)
    with pytest.raises(ResetNeeded, match="last slot"):
        env.step(action)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"objective": "energy-efficiency", "receiver": "time-switching", "harvester": "logistic"},
        {"objective": "min-rate", "harvest_threshold_dbm": [None, -30, -40], "rate_threshold": [1, 0, 3]},
        {"objective": "transmit-power", "bs_polarization": "amplitude-phase", "phase_bits": 2, "channel": "kronecker"},
    ],
)
def test_with_no_storage_each_slot_has_the_one_step_reward(fields):
    env = gym.make(SEQUENTIAL_ID, slots=4, battery_slots=0, buffer_slots=0, **SMALL, **fields).unwrapped
    env.reset(seed=1)
    for action in random_actions(env, 4):
        expected = score(env.scenario.one_step(), env.channels, action)
        observation, reward, _, _, info = env.step(action)
        assert (reward, info["feasible"]) == (pytest.approx(expected.reward, abs=1e-4), expected.feasible)
        assert info["user_rewards"].sum() == pytest.approx(reward) and observation in env.observation_space


@pytest.mark.parametrize("channel", ["kronecker", "depolarized"])
def test_every_slot_is_distributed_as_a_one_step_draw(channel):
    place = {"x_range_m": (1, 1), "y_range_m": (2, 2), "z_range_m": (-1, -1)}
    scenario = Scenario.load("office", channel=channel, blockage_db=0, slots=12, **SMALL | {"num_users": 40}, **place)
    channels, drawn = whole(scenario, range(100))[0], sample_channels(scenario, 100, seed=0)

    def moments(samples):  # Second moments, and the fourth that a shared roll sets.
        rows = samples.reshape(-1, 8) * 2e3
        return np.r_[rows.mean(0), (rows.T @ rows.conj()).ravel() / len(rows)], (abs(rows) ** 4).mean(0)

    for slot in (0, 11):
        (second, fourth), (expected_second, expected_fourth) = moments(channels[:, slot]), moments(drawn)
        np.testing.assert_allclose(second, expected_second, atol=0.08 * abs(expected_second).max())
        np.testing.assert_allclose(fourth, expected_fourth, rtol=0.2)


@pytest.mark.parametrize("channel", ["kronecker", "depolarized"])
def test_scattering_decorrelates_as_c_to_the_lag_and_the_rest_stays(channel):
    scenario = Scenario.load("office", channel=channel, blockage_db=0, slots=150, path_loss_exponent=0)
    channels = whole(scenario, range(12))[0].astype(complex)
    for lag in (1, 5, 30):  # Half of the power is scattered.
        found = (channels[:, lag:] * channels[:, :-lag].conj()).mean() / (abs(channels) ** 2).mean()
        assert found == pytest.approx(0.5 + 0.5 * 0.9**lag, abs=0.01)
    frozen = whole(scenario.replace(fading_correlation=1), range(2))[0]
    np.testing.assert_array_equal(frozen[:, 0], frozen[:, -1])


def test_blockages_arrivals_and_estimation_errors_match_theory():
    fields = {"blocked_share": 0.3, "blocked_slots": 4, "arrival_probability": 0.25, "antennas_z": 1, "slots": 80}
    scenario = Scenario.load("crowd", estimation_nmse_db=-10, **fields)
    channels, observations, arrivals, blocked = whole(scenario, range(100))
    assert (blocked.mean(), blocked[:, 0].mean()) == (pytest.approx(0.3, abs=0.01), pytest.approx(0.3, abs=0.04))
    assert blocked[:, :-1].sum() / (blocked[:, :-1] & ~blocked[:, 1:]).sum() == pytest.approx(4, rel=0.04)
    assert set(arrivals.ravel()) == {0, 8} and arrivals.mean() == pytest.approx(2, rel=0.02)
    assert arrivals[blocked].mean() == pytest.approx(2, rel=0.04)

    clear, _, same_arrivals, _ = whole(scenario.replace(blockage_db=0, estimation_nmse_db=None), range(100))
    loss = np.where(blocked, 1 / math.sqrt(10), 1)[..., None, None, None]
    np.testing.assert_allclose(channels, clear * loss, rtol=1e-6)
    np.testing.assert_array_equal(arrivals, same_arrivals)

    errors = polar_env.channels_from_observation(scenario, observations) - channels
    errors /= np.sqrt((abs(channels) ** 2).mean((-3, -2, -1), keepdims=True))
    assert (abs(errors) ** 2).mean() == pytest.approx(0.1, rel=0.01)
    assert abs((errors[:, 1:] * errors[:, :-1].conj()).mean()) < 1e-3


def test_an_episode_depends_on_neither_its_batch_nor_its_length():
    scenario, seeds = Scenario.load("office-noisy", slots=70), episode_seeds(np.random.default_rng(0), 40)
    for batch, alone, short in zip(
        whole(scenario, seeds), whole(scenario, seeds[7:8]), whole(scenario.replace(slots=5), seeds[6:8]), strict=True
    ):
        np.testing.assert_array_equal(batch[7], alone[0])
        np.testing.assert_array_equal(batch[7, :5], short[1])


def test_a_seed_gives_the_same_traces_whatever_the_agent_does_and_to_the_vector_env():
    fields = {"scenario": "office-noisy", "slots": 3, "arrival_probability": 0.5} | SMALL
    single, idle = gym.make(SEQUENTIAL_ID, **fields), gym.make(SEQUENTIAL_ID, **fields)
    vector = gym.make_vec(SEQUENTIAL_ID, 2, **fields)
    steps = [(vector.reset(seed=3)[0], np.zeros(2))]
    actions = random_actions(vector, 7)
    steps += [vector.step(action)[:2] for action in actions]
    for episode in range(4):
        start, row, seed = 4 * (episode // 2), episode % 2, 3 if episode == 0 else None
        np.testing.assert_array_equal(single.reset(seed=seed)[0], steps[start][0][row])
        assert steps[start][1][row] == 0
        idle.reset(seed=seed)
        for slot in range(start, start + 3):
            observation, reward, _, _, info = single.step(actions[slot, row])
            np.testing.assert_allclose(observation, steps[slot + 1][0][row], atol=1e-5)
            assert reward == pytest.approx(steps[slot + 1][1][row], abs=1e-4)
            other, _, _, _, other_info = idle.step(0 * actions[slot, row])
            np.testing.assert_array_equal(observation[:-6], other[:-6])
            arrived = [
                storage_from_observation(single.unwrapped.scenario, seen).queue - after["queue"]
                for seen, after in ((observation, info), (other, other_info))
            ]
            np.testing.assert_allclose(*arrived, atol=1e-4)


def test_the_gradient_through_a_rollout_matches_finite_differences():
    scenario = Scenario.load("office", slots=5, battery_slots=3, buffer_slots=2, max_power_dbm=36, **SMALL)
    channels, _, arrivals, _ = (torch.tensor(field) for field in whole(scenario, [0, 1]))
    actions = torch.tensor(np.random.default_rng(0).uniform(-0.9, 0.9, (5, 2, 25)))

    def last_slot(first_action):
        storage = initial_storage(scenario, (2,), like=first_action)
        for slot, action in enumerate([first_action, *actions[1:2]]):
            storage = storage.after_arrivals(arrivals[:, slot])
            outcome = play_slot(scenario, storage, channels[:, slot].to(torch.complex128), action)
            storage = outcome.storage
        return torch.cat([outcome.reward[:, None], observe(scenario, torch.zeros(2, 1).double(), storage)], 1)

    first = actions[0].clone().requires_grad_()
    assert torch.autograd.gradcheck(last_slot, first, atol=1e-5, fast_mode=True)
    for output in (0, slice(2, 5), slice(5, 8)):  # A later reward, battery and queue each feel the first action.
        assert torch.autograd.grad(last_slot(first)[:, output].sum(), first)[0].abs().max() > 1e-3
    storage = Storage(np.ones((2, 3)), np.full((2, 3), 2.5))
    on_numpy = play_slot(scenario, storage, channels[:, 0].numpy(), actions[0].numpy())
    on_torch = play_slot(scenario, Storage(*map(torch.tensor, storage)), channels[:, 0], actions[0])
    for ours, theirs in zip(on_numpy, on_torch, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_a_long_episode_needs_no_more_memory():
    def peak_bytes(slots):
        env = gym.make(SEQUENTIAL_ID, slots=slots, render_mode="rgb_array")
        action = env.action_space.sample()
        tracemalloc.start()
        env.reset(seed=0)
        for _ in range(min(slots, 600)):
            env.step(action)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    assert peak_bytes(10_000) < 1.15 * peak_bytes(200)


def test_a_file_with_a_time_axis_plays_like_the_reset_option():
    scenario = Scenario.load("office", slots=70, **SMALL)
    episodes = whole(scenario, [0, 1, 2])[0]
    np.save("episodes.npy", episodes)
    from_file, met = gym.make(SEQUENTIAL_ID, scenario=scenario, channels="episodes.npy"), set()
    given = gym.make(SEQUENTIAL_ID, scenario=scenario)
    for seed in range(12):
        from_file.reset(seed=seed)
        met.add(index := [(from_file.unwrapped.channels == each[0]).all() for each in episodes].index(True))
    given.reset(seed=seed, options={"channels": episodes[index]})
    for action in random_actions(given, 70):
        ours, theirs = from_file.step(action), given.step(action)
        np.testing.assert_array_equal(ours[0], theirs[0])
        assert ours[1:4] == theirs[1:4]
    np.testing.assert_array_equal(from_file.unwrapped.channels, episodes[index, -1])
    assert met == {0, 1, 2}
    with pytest.raises(InputError, match="opened for another size"):
        from_file.reset(options={"slots": 5})
    with pytest.raises(InputError, match="blockage_db has no effect"):
        gym.make(SEQUENTIAL_ID, scenario=scenario, channels="episodes.npy", blockage_db=3)


def test_a_users_channel_model_fades_as_it_says_or_is_refused():
    def draws(scenario, rng, count):
        return np.zeros((count, *scenario.channel_shape))

    def fading(scenario, rng):
        scattering = np.full((3, 1, 2, 2), 1e-3j if scenario.rician_db == 0 else np.nan)
        return Fading(np.full((3, 2, 2, 2), 2e-3), scattering, antenna_mixing=np.tile([[1, 0], [0.6, 0.8]], (3, 1, 1)))

    polar_env.register_channel("whole-draws", draws)
    polar_env.register_channel("in-time", draws, fading=fading)
    with pytest.raises(InputError, match=r"'whole-draws'.*fading="):
        gym.make(SEQUENTIAL_ID, channel="whole-draws")
    scenario = Scenario.load("office", channel="in-time", blockage_db=0, fading_correlation=0.5, **SMALL)
    w = (whole(scenario, range(30))[0][..., 0, 0] - 2e-3) * 1e3
    found = (abs(w) ** 2).mean(), (w[..., 0] * w[..., 1].conj()).mean(), (w[:, 1:] * w[:, :-1].conj()).mean()
    assert (*found, (w * w).mean()) == pytest.approx((1, 0.6, 0.5, 0), abs=0.04)
    with pytest.raises(InputError, match="scattering of the channel 'in-time' must be finite"):
        Traces(scenario.replace(rician_db=1), [0])


def test_misuse_is_named_and_loses_nothing():
    with pytest.raises(InputError, match=SEQUENTIAL_ID):
        gym.make(ENV_ID, scenario="office")
    with pytest.raises(InputError, match=SEQUENTIAL_ID):
        gym.make_vec(ENV_ID, 2, slots=4)
    with pytest.raises(InputError, match=f"for {ENV_ID}"):
        gym.make(SEQUENTIAL_ID, scenario="indoor")
    env = gym.make(SEQUENTIAL_ID, slots=4, **SMALL).unwrapped
    env.reset(seed=0)
    action, twin = env.action_space.sample(), copy.deepcopy(env)
    for options, words in [
        ({"channels": np.zeros((5, 3, 2, 2, 2))}, "5 slots.*'slots': 5"),
        ({"channels": np.zeros((3, 2, 2, 2))}, r"shape \(4, 3, 2, 2, 2\)"),
        ({"arrivals": -np.ones((4, 3))}, "0 or more"),
        ({"arrivals": np.full((4, 3), np.nan)}, "finite"),
        ({"arivals": 1}, "did you mean 'arrivals'"),
        ({"slots": 1}, ENV_ID),
    ]:
        with pytest.raises(InputError, match=words):
            env.reset(options=options)
    with pytest.raises(InputError, match="NaN"):
        env.step(action * np.nan)
    for _ in range(3):
        observation, reward, _, _, info = env.step(action)
        np.testing.assert_equal((observation, reward, False, False, info), twin.step(action))
        for values in (observation, *(each for each in info.values() if isinstance(each, np.ndarray))):
            values[:] = 7  # What the env returns is the caller's.


def test_a_rollout_in_torch_and_in_numpy_is_the_slots_played_by_hand():
    scenario = polar_env.Scenario.load("crowd", slots=6, battery_slots=2, buffer_slots=1)
    actions = np.random.default_rng(0).uniform(-1, 1, (2, 452)).astype(np.float32)
    storage, expected = initial_storage(scenario, (2,)), []
    for slot in Traces(scenario, [3, 4]):
        outcome = play_slot(scenario, storage.after_arrivals(slot.arrivals), slot.channels, actions)
        storage = outcome.storage
        expected.append(outcome.reward)
    design = polar_env.design_from_action(scenario, actions)
    played = [step.outcome.reward for step in Rollout(Traces(scenario, [3, 4])).play(lambda seen: design)]
    np.testing.assert_allclose(played, expected, atol=1e-3)
    tensor = torch.tensor(actions[[1, 1, 0]], requires_grad=True)
    steps = Rollout(Traces(scenario, [3, 4]), like=tensor, rows=np.array([1, 1, 0])).play(lambda seen: tensor)
    rewards = torch.stack([step.outcome.reward for step in steps])
    np.testing.assert_allclose(rewards.detach(), np.array(expected)[:, [1, 1, 0]], atol=1e-3)
    assert torch.autograd.grad(rewards.sum(), tensor)[0].abs().sum() > 0
