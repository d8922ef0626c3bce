import gymnasium as gym
import numpy as np
import pytest

from polar_env import ENV_ID, Scenario, channels_from_observation, sample_channels
from polar_env.data.sampler import STREAMS, ChannelSampler, generator


@pytest.mark.parametrize(("preset", "mean", "deviation"), [("paper", -88.9, 4.75), ("indoor", -65.6, 2.74)])
def test_gain_statistics(preset, mean, deviation):
    gains_db = 10 * np.log10((abs(sample_channels(Scenario.load(preset), 5000, 0)) ** 2).mean((2, 3, 4)))
    assert (gains_db.mean(), gains_db.std()) == pytest.approx((mean, deviation), abs=0.12)


def at_one_point(**fields):
    """Users at (1, 2, -2), 3 m away; the scenario, the steering vector and μ."""
    scenario = Scenario(x_range_m=(1, 1), y_range_m=(2, 2), z_range_m=(-2, -2), antennas_x=3, antennas_z=2, **fields)
    steering = np.array([np.exp(1j * np.pi * (ix - 2 * iz) / 3) for ix in range(3) for iz in range(2)])
    return scenario, steering, (299_792_458 / 6e9 / (4 * np.pi)) ** 2 / 27


LAMBDA = np.array([[1, 0.3**0.5], [0.3**0.5, 1]]) / 1.3**0.5


def test_kronecker_mean_and_scattering():
    scenario, steering, gain = at_one_point(rician_db=10 * np.log10(3))
    fading = sample_channels(scenario, 5000, 1) / np.sqrt(gain) / LAMBDA
    np.testing.assert_allclose(fading, np.broadcast_to(fading[..., :1, :1], fading.shape), atol=1e-5)
    scattered = (fading[..., 0, 0] - 0.75**0.5 * steering).reshape(-1, 6) / 0.5
    assert abs(scattered.mean(0)).max() < 0.03
    np.testing.assert_allclose(scattered.T @ scattered.conj() / 20000, np.eye(6), atol=0.03)
    assert abs((scattered**2).mean()) < 0.02
    assert (abs(scattered) ** 4).mean() == pytest.approx(2, abs=0.05)


def test_depolarized_line_of_sight_is_a_uniform_roll():
    scenario, steering, gain = at_one_point(rician_db=100, channel="depolarized")
    rolls = sample_channels(scenario, 500, 1) / np.sqrt(gain) / steering[:, None, None]
    angle = np.arctan2(rolls[:, :, :1, 1, 0].real, rolls[:, :, :1, 0, 0].real)
    expected = np.stack([np.cos(angle), -np.sin(angle), np.sin(angle), np.cos(angle)], -1).reshape(500, 4, 1, 2, 2)
    assert abs(rolls - expected).max() < 1e-3
    assert abs(np.exp(1j * angle).mean()) < 0.06


def test_depolarized_scattering_has_four_independent_entries():
    scenario, _, gain = at_one_point(rician_db=-100, channel="depolarized", inverse_xpd=0)
    channels = sample_channels(scenario, 3000, 1) / np.sqrt(gain)
    products = channels @ channels.conj().mT  # The roll cancels, and at υ = 0 two unit entries are left.
    assert abs(products[..., 0, 1]).max() < 1e-4
    powers = np.stack([products[..., 0, 0].real.ravel(), products[..., 1, 1].real.ravel()])
    np.testing.assert_allclose(np.cov(powers), np.eye(2), atol=0.05)


@pytest.mark.parametrize("preset", ["paper", "indoor"])
def test_draws_depend_on_neither_batches_nor_other_fields(preset):
    scenario = Scenario.load(preset)
    other = scenario.replace(max_power_dbm=5, rate_penalty=0, polarization="linear", estimation_nmse_db=-10)
    whole = ChannelSampler(other, generator(3, "training")).draw(37)
    sampler = ChannelSampler(other, generator(3, "training"))
    pieces = [sampler.draw(count) for count in (1, 7, 29)]
    np.testing.assert_array_equal(whole.channels, sample_channels(scenario, 37, 3))
    for field in ("channels", "observations"):
        np.testing.assert_array_equal(
            np.concatenate([getattr(piece, field) for piece in pieces]), getattr(whole, field)
        )


def test_streams_of_one_seed_share_no_draw():
    env = gym.make_vec(ENV_ID, num_envs=50)
    env.reset(seed=0)
    draws = np.concatenate([env.unwrapped.channels, *(sample_channels(Scenario(), 50, 0, name) for name in STREAMS)])
    assert len(np.unique(draws[:, 0, 0, 0, 0])) == len(draws)


def test_estimates_have_the_stated_error_and_hide_the_true_gain():
    scenario = Scenario.load("indoor", estimation_nmse_db=-10)
    draws = ChannelSampler(scenario, generator(0, "training")).draw(1000)
    estimate = channels_from_observation(scenario, draws.observations)
    truth_w = (abs(draws.channels) ** 2).sum((2, 3, 4))
    assert ((abs(estimate - draws.channels) ** 2).sum((2, 3, 4)) / truth_w).mean() == pytest.approx(0.1, rel=0.02)
    assert ((abs(estimate) ** 2).sum((2, 3, 4)) / truth_w).std() > 0.03
