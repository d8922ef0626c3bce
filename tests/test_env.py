import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from helpers import awkward, literal_score, random_scenario
from stable_baselines3.common.env_checker import check_env as sb3_check_env

import agents
from polar_env import ENV_ID, SEQUENTIAL_ID, Compact, CompactVector, InputError, Scenario, sample_channels, score
from polar_env.envs.quick_score import quick_score
from polar_env.envs.render.panels import beam_patterns
from polar_env.model.encoding import action_size


@pytest.mark.parametrize("compact", [False, True])
def test_both_checkers_pass_without_a_warning(compact):
    env = gym.make(ENV_ID, scenario="indoor")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        if compact:
            warnings.filterwarnings("ignore", ".*different from the unwrapped version")
        check_env(Compact(env) if compact else env.unwrapped, skip_render_check=compact)
        sb3_check_env(Compact(env) if compact else env)


def test_an_episode():
    env = gym.make(ENV_ID, scenario="indoor", num_users=6)
    first, _ = env.reset(seed=0)
    kept, action = first.copy(), env.action_space.sample()
    first[:] = 0
    env.unwrapped.channels[:] = 0
    last, reward, terminated, truncated, info = env.step(action)
    expected, rates, _ = literal_score(env.unwrapped.scenario, env.unwrapped.channels, action)
    assert (terminated, truncated, type(reward), type(info["feasible"])) == (True, False, float, bool)
    assert (reward, info["sum_rate"]) == pytest.approx((expected, rates.sum()), rel=1e-4)
    assert reward == pytest.approx(info["sum_rate"] - 10 * info["rate_shortfall"] - 50 * info["harvest_shortfall"])
    np.testing.assert_array_equal(last, kept)


@pytest.mark.parametrize("compact", [False, True])
def test_single_and_vector_envs_meet_and_score_the_same_draws(compact):
    fields = {"scenario": "indoor", "estimation_nmse_db": -20}
    single, vector = gym.make(ENV_ID, **fields), gym.make_vec(ENV_ID, num_envs=5, **fields)
    if compact:
        single, vector = Compact(single), CompactVector(vector)
    observations, _ = vector.reset(seed=7)
    for turn in range(4):
        actions = vector.action_space.sample()
        following, rewards, terminated, truncated, info = vector.step(actions)
        assert terminated.all() and not truncated.any() and info["_final_obs"].all()
        np.testing.assert_array_equal(info["final_obs"], observations)
        for row in range(5):
            observation, _ = single.reset(seed=7 if turn == row == 0 else None)
            np.testing.assert_allclose(observation, observations[row], atol=1e-6)
            _, reward, _, _, one = single.step(actions[row])
            assert reward == pytest.approx(rewards[row], rel=1e-5)
            np.testing.assert_allclose(one["rates"], info["final_info"]["rates"][row], atol=1e-4)
        observations = following


def test_misuse_is_named_and_loses_nothing():
    env = gym.make(ENV_ID).unwrapped
    action = env.action_space.sample()
    with pytest.raises(ResetNeeded, match="reset"):
        env.step(action)
    env.reset(seed=0)
    for bad, words in [
        (action * np.nan, "NaN"),
        (action[1:], r"shape \(172,\)"),
        (None, "NoneType"),
        (action * 1j, "real"),
    ]:
        with pytest.raises(InputError, match=words):
            env.step(bad)
    for options, words in [
        ({"channels": np.zeros((4, 16))}, "shape"),
        ({"channels": np.full((4, 16, 2, 2), np.inf)}, "finite"),
        ({"arrivals": 1}, SEQUENTIAL_ID),
        (np.zeros(1) + 1, "dictionary"),
        ({"chanels": 1}, "did you mean 'channels'"),
    ]:
        with pytest.raises(InputError, match=words):
            env.reset(options=options)
    assert np.isfinite(env.step(action)[1])
    with pytest.raises(ResetNeeded, match="one step"):
        env.step(action)
    with pytest.raises(InputError, match="num_envs"):
        gym.make_vec(ENV_ID, num_envs=10**7)


def test_stepping_and_the_unrolled_agent_import_no_torch():
    code = (
        "import sys, gymnasium as gym, agents; env = gym.make('polar_env:PolarSWIPT-v0');"
        "env.step(agents.make('unrolled-gnn').act(env.reset(seed=0)[0])); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_zero_compact_action_is_rzf_whatever_the_users_order():
    scenario, env = Scenario.load("indoor"), Compact(gym.make(ENV_ID, scenario="indoor"))
    channels, order = sample_channels(scenario, 1, 0)[0], [2, 0, 3, 1]
    full, _ = env.env.reset(options={"channels": channels})
    rzf = env.env.step(agents.make("rzf", scenario).act(full))[1]
    features, _ = env.reset(options={"channels": channels})
    _, reward, _, _, info = env.step(np.zeros(8))
    assert (reward, info["rzf_reward"]) == pytest.approx((rzf, rzf), abs=1e-3)
    assert (np.diff(features[:4]) <= 0).all()
    action, rates = np.linspace(-0.5, 0.5, 8), []
    for users in (channels, channels[order]):
        np.testing.assert_allclose(env.reset(options={"channels": users})[0], features, atol=1e-5)
        rates.append(env.step(action)[4]["rates"])
    np.testing.assert_allclose(rates[0][order], rates[1], atol=1e-3)


@pytest.mark.parametrize(
    "fields",
    [{}, {"num_users": 1, "antennas_x": 1, "antennas_z": 1}, {"num_users": 20, "polarization": "linear"}],
)
def test_frames_before_and_after_the_step(fields):
    env = gym.make(ENV_ID, render_mode="rgb_array", **fields)
    env.reset(seed=0)
    before = env.render()
    env.step(env.action_space.sample())
    after = env.render()
    env.reset(options={"channels": env.unwrapped.channels})
    env.step(np.zeros(env.action_space.shape))
    assert before.shape == after.shape == env.render().shape == (600, 960, 3) and after.dtype == np.uint8
    assert (before != after).mean() > 0.01


def test_a_beam_pattern_peaks_toward_its_user():
    scenario = Scenario(num_users=1, antennas_x=8, antennas_z=8)
    beam = np.exp(1j * np.pi * (0.5 * np.arange(8)[:, None] - 0.25 * np.arange(8))).reshape(1, 64)
    pattern = beam_patterns(scenario, beam, np.ones((64, 2)))[0]
    assert np.array(np.unravel_index(pattern.argmax(), pattern.shape)) * 2 / pattern.shape - 1 == pytest.approx(
        [0.5, -0.25]
    )


def test_video_window_and_vector_frames_need_no_screen():
    recorder = gym.wrappers.RecordVideo(gym.make(ENV_ID, render_mode="rgb_array"), "video", lambda _: True)
    for env in (recorder, gym.make(ENV_ID, render_mode="human")):
        env.reset(seed=0)
        env.step(env.action_space.sample())
        env.close()
    assert next(Path("video").glob("*.mp4")).stat().st_size > 1000
    vector = gym.make_vec(ENV_ID, num_envs=2, render_mode="rgb_array")
    vector.reset(seed=0)
    vector.step(vector.action_space.sample())
    first, second = vector.render()
    assert (first != second).any()


@pytest.mark.parametrize("seed", range(60))
def test_the_compiled_score_is_the_score(seed):
    scenario, rng = random_scenario(seed, extreme=seed % 4 == 0), np.random.default_rng(seed)
    kinds = [None, "adaptive", "amplitude-phase", "linear", "circular", "slant"]
    scenario = scenario.varied(
        bs_polarization=kinds[rng.integers(6)],
        user_polarization=kinds[rng.integers(6)],
        phase_bits=[None, 1, 3][seed % 3],
        user_gain_db=[None, -3][rng.integers(2)],
        objective=rng.choice(["sum-rate", "min-rate", "energy-efficiency", "transmit-power"]),
    )
    channels = awkward(sample_channels(scenario, 3, seed))
    actions = rng.uniform(-1.2, 1.2, (len(channels), action_size(scenario))).astype(np.float32)
    actions[1], actions[2] = 0, np.round(4 * actions[2]) / 4  # Silence, and phases halfway between two steps.
    exact = score(scenario, channels.astype(complex), actions)
    for name, expected in exact._asdict().items():
        for rows in (slice(None), 2):
            found = getattr(quick_score(scenario, None, channels[rows], actions[rows]), name)
            np.testing.assert_allclose(
                found, expected[rows], 1e-6, 1e-18 if name == "harvested_w" else 1e-6, err_msg=name
            )


@pytest.mark.parametrize("name", [ENV_ID, SEQUENTIAL_ID])
def test_an_array_too_large_for_the_compiled_score(name):
    env = gym.make(name, num_users=2, antennas_x=20, antennas_z=20).unwrapped
    env.reset(seed=0)
    channels, action = env.channels, env.action_space.sample()
    np.testing.assert_allclose(
        env.step(action)[4]["rates"], literal_score(env.scenario, channels, action)[1], atol=1e-4
    )


def coloured(image):
    """How many pixels have the first user's blue."""
    return int((abs(image.astype(int) - [31, 119, 180]).max(-1) < 20).sum())


def test_a_frame_shows_batteries_and_queues_and_nothing_of_earlier_frames():
    fields = {"harvest_threshold_dbm": [-30, None], "rate_threshold": [1, 0], "objective": "energy-efficiency"}
    env = gym.make(SEQUENTIAL_ID, render_mode="rgb_array", num_users=2, user_polarization="amplitude-phase", **fields)
    env.reset(seed=0)
    frames = [env.render()]
    for steps in (20, 60):
        for _ in range(steps):
            env.step(np.full(env.action_space.shape, 0.5))
        frames.append(env.render())
    assert frames[0].shape == (800, 960, 3)
    for half in (slice(0, 480), slice(480, 960)):
        before, early, late = (coloured(image[620:, half]) for image in frames)
        assert 0 == before < early < late
    env.reset(seed=0)
    np.testing.assert_array_equal(env.render(), frames[0])
