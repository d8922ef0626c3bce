"""The channel filter, against a literal Kalman filter and against the error of one that is told the dynamics."""

import numpy as np
import pytest
from scipy.linalg import block_diag

from agents.planning.filtering import ChannelFilter, subarrays
from agents.planning.kalman_filter import KalmanFilter, Measurement
from polar_env import Scenario, budgets, channels_from_observation, effective_channels
from polar_env.data.traces import Traces
from polar_env.model.estimation import pilots_of, posterior


def tracked(scenario, told=None):
    """The filter's squared errors, its claims and one slot's errors, over the channel's power: [3, slots, 8, K]."""
    tracker, rows = ChannelFilter(told or scenario), []
    for slot in Traces(scenario, range(8)):
        estimates = channels_from_observation(scenario, slot.observations)
        mean, claimed, _ = tracker.update(estimates)
        both = mean - slot.channels, posterior(scenario, estimates)[0] - slot.channels, slot.channels
        filtered, alone, power = (abs(np.array(both)) ** 2).mean((-3, -2, -1))
        rows.append(np.array([filtered, claimed, alone]) / power)
    return np.stack(rows, 1)


@pytest.mark.parametrize("blockage_db", [0, 10, 40])
@pytest.mark.parametrize(("correlation", "nmse_db"), [(0.99, -10), (0.9, -10), (0.99, 0), (0.999, -20)])
def test_it_is_near_the_steady_kalman_filter_and_knows_its_error(correlation, nmse_db, blockage_db):
    fields = {"fading_correlation": correlation, "estimation_nmse_db": nmse_db, "blockage_db": blockage_db}
    filtered, claimed, _ = tracked(Scenario.load("office", rician_db=-100, slots=64, **fields))[:, 24:].mean((1, 2, 3))
    best, noise = 1.0, 10 ** (nmse_db / 10)
    for _ in range(500):
        best = 1 / (1 / (correlation**2 * best + 1 - correlation**2) + 1 / noise)
    assert 0.95 * best < filtered < 1.25 * best
    assert claimed == pytest.approx(filtered, rel=0.2)


@pytest.mark.parametrize("antennas", [1, 4])
def test_it_does_no_harm_on_channels_that_are_faster_than_the_scenario_says(antennas):
    told = Scenario.load("office-noisy", slots=32, rician_db=-100, antennas_x=antennas, antennas_z=antennas)
    filtered, _, alone = tracked(told.replace(fading_correlation=0), told).mean((1, 2, 3))
    assert filtered < 1.1 * alone


def test_it_follows_a_jump_at_once():
    scenario = Scenario.load("office-noisy")
    before, after = Traces(scenario, [0]), Traces(scenario, [1]).next_slot()
    tracker = ChannelFilter(scenario)
    for slot in [*before, after]:
        estimates = channels_from_observation(scenario, slot.observations)
        mean = tracker.update(estimates).mean
    assert np.linalg.norm(mean - after.channels) < 1.05 * np.linalg.norm(estimates - after.channels)


def test_a_silent_user_can_come_back():
    scenario = Scenario.load("office-noisy")
    tracker, channels = ChannelFilter(scenario), Traces(scenario, [0]).next_slot().channels
    for scale in (1, 1, 0, 0, 1, 1, 0, 1):
        mean, variance, _ = tracker.update(scale * channels)
        np.testing.assert_allclose(mean, scale * channels, rtol=0.2, atol=1e-30)
        assert (variance >= 0).all() and (variance <= 0.1 * (abs(channels) ** 2).mean((2, 3, 4))).all()


@pytest.mark.parametrize("one_round", [False, True])
def test_its_steps_are_those_of_a_literal_dense_filter(one_round):
    rng, noise, drift, gain = np.random.default_rng(0), 0.3, 0.2, 2.0

    def normal(*shape):
        return rng.normal(size=shape) + 1j * rng.normal(size=shape)

    root = normal(6, 6)
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    correlation = root @ root.conj().T
    tracker, mean, covariance = KalmanFilter(correlation, np.array([gain]), drift), np.zeros((6, 1)), gain * correlation
    for slot in range(5):
        weights = normal(3, 2)
        matrix = block_diag(*weights) if one_round else np.eye(6)
        values = normal(len(matrix), 1)
        measurement = Measurement(values[None, None], np.array([noise]), weights[None, None] if one_round else None)
        if slot == 0:
            tracker.update(measurement)
        else:
            tracker.gain = np.array([gain])
            tracker.predict(np.array([drift]))
            tracker.correct(measurement)
            mean, covariance = (1 - drift) ** 0.5 * mean, (1 - drift) * covariance + drift * gain * correlation
        information = np.linalg.inv(covariance)
        covariance = np.linalg.inv(information + matrix.conj().T @ matrix / noise)
        mean = covariance @ (information @ mean + matrix.conj().T @ values / noise)
        np.testing.assert_allclose(tracker.mean[0, 0], mean, atol=1e-8)
        np.testing.assert_allclose(tracker.covariance[0, 0], covariance, atol=1e-8)


def sounded(scenario, directions, episodes=6):
    """Under random pilots, the last slot's error in h through other random phases, and the claim, over G's power."""
    rng, traces, tracker = (
        np.random.default_rng(0),
        Traces(scenario, range(episodes)),
        ChannelFilter(scenario, directions),
    )
    for _ in range(scenario.slots):
        pilots, phases = rng.uniform(0, 2 * np.pi, (2, episodes, scenario.num_antennas + scenario.num_users, 2))
        slot = traces.next_slot(pilot_phases=pilots)
        mean, claimed, _ = tracker.update(channels_from_observation(scenario, slot.observations.astype(float)), phases)
    error = (abs(effective_channels(scenario, mean - slot.channels, phases)) ** 2).mean(-1)
    power = (abs(slot.channels) ** 2).mean((2, 3, 4))
    return (error / power).mean(), (claimed / power).mean()


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"fading_correlation": 1},
        {"blockage_db": 6},
        {"bs_polarization": "dual"},
        {"user_polarization": "circular"},
        {"polarization": "rotatable"},
        {"sounding": "full", "bs_noise_dbm": -90},
        {"sounding": "full", "bs_noise_dbm": -90, "bs_polarization": "circular"},
    ],
    ids=str,
)
def test_under_pilots_it_knows_its_error_and_directions_lower_it(fields):
    scenario = Scenario.load("tracking", slots=20, **fields)
    (white, claimed), (sparse, sparse_claimed) = sounded(scenario, False), sounded(scenario, True)
    assert 0.5 * white < claimed < 1.6 * white and 0.5 * sparse < sparse_claimed < 1.6 * sparse
    assert sparse < 0.9 * white < 0.3


def test_four_orthogonal_rounds_give_the_least_squares_estimate():
    scenario = Scenario.load("tracking", fading_correlation=1, bs_noise_dbm=-190, antennas_x=6, num_users=2)
    tracker, channels = (
        ChannelFilter(scenario, directions=True),
        Traces(scenario, [0]).next_slot().channels.astype(complex),
    )
    for ends in np.ndindex(2, 2):
        phases = np.pi * np.repeat(ends, [24, 2])[None, :, None] * [0, 1]
        mean = tracker.update(pilots_of(scenario).projected(channels, phases)).mean
    assert np.linalg.norm(mean - channels) < 0.05 * np.linalg.norm(channels)


def test_subarrays_are_equal_rectangles():
    tiles = subarrays(Scenario(antennas_x=4, antennas_z=6), 5)
    assert tiles[:2].tolist() == [[0, 1, 6, 7], [2, 3, 8, 9]] and sorted(tiles.ravel()) == list(range(24))


def test_a_batch_in_pieces_is_the_same(monkeypatch):
    scenario = Scenario.load("tracking", slots=9)
    whole = sounded(scenario, True, 2)
    monkeypatch.setattr(budgets, "WORKING", 3 * 2**16)
    np.testing.assert_allclose(sounded(scenario, True, 2), whole, rtol=1e-6)


@pytest.mark.parametrize("doppler", [0.05, 0.5])
def test_a_doppler_shift_costs_it_almost_nothing(doppler):
    scenario = Scenario.load("office-noisy", slots=48)
    slots, errors = list(Traces(scenario, range(4))), []
    for turns in (np.ones(48), np.exp(1j * doppler * np.arange(48))):
        tracker = ChannelFilter(scenario)
        seen = (
            turn * channels_from_observation(scenario, slot.observations)
            for turn, slot in zip(turns, slots, strict=True)
        )
        means = np.array([tracker.update(each).mean for each in seen])
        errors.append(np.linalg.norm((means.T / turns).T - [slot.channels for slot in slots]) ** 2)
    assert errors[1] < 1.02 * errors[0]
