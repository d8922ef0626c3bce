"""The channel filter, against the error of a Kalman filter that is told the dynamics."""

import numpy as np
import pytest

from agents.planning.filtering import ChannelFilter
from polar_env import Scenario, channels_from_observation
from polar_env.data.traces import Traces
from polar_env.model.estimation import posterior


def tracked(scenario, told=None):
    """The filter's squared errors, its claims and one slot's errors, over the channel's power: [3, slots, 8, K]."""
    tracker, rows = ChannelFilter(told or scenario), []
    for slot in Traces(scenario, range(8)):
        estimates = channels_from_observation(scenario, slot.observations)
        mean, claimed = tracker.update(estimates)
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
        mean, _ = tracker.update(estimates)
    assert np.linalg.norm(mean - after.channels) < 1.05 * np.linalg.norm(estimates - after.channels)


def test_a_silent_user_can_come_back():
    scenario = Scenario.load("office-noisy")
    tracker, channels = ChannelFilter(scenario), Traces(scenario, [0]).next_slot().channels
    for scale in (1, 1, 0, 0, 1, 1, 0, 1):
        mean, variance = tracker.update(scale * channels)
        np.testing.assert_allclose(mean, scale * channels, rtol=0.2, atol=1e-30)
        assert (variance >= 0).all() and (variance <= 0.1 * (abs(channels) ** 2).mean((2, 3, 4))).all()
