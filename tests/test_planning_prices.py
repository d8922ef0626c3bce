"""The prices that planners give the search, and the Lagrange multipliers that price-gnn learns from."""

import numpy as np
import pytest

from agents.optimiser import Prices, Search
from agents.planning.experience import DISCOUNT, TRACE, price_targets
from agents.planning.multipliers import LinkPowers, lagrange_multipliers
from agents.planning.prices import fitted_prices, slot_prices
from agents.planning.reserves import DATA, ENERGY, Reserves, price_unit
from polar_env import Design, Scenario, action_from_design, sample_channels, score
from polar_env.model.dynamics import Storage, play_slot, settle_slot
from polar_env.model.equivalent import equivalent_problem

MIXED = {"harvest_threshold_dbm": [-30, None, -35, -28], "rate_threshold": [1, 3, 0, 2], "rate_weight": [1, 2, 0, 0.5]}
VARIANTS = [{}, MIXED, MIXED | {"battery_slots": 0}, {"buffer_slots": 0, "arrival_probability": 0.5}]


def random_storage(scenario, count, rng):
    batteries, queues = rng.random((2, count, scenario.num_users))
    longest = scenario.rate_thresholds * (scenario.buffer_slots + 1 / scenario.arrival_probability)
    return Storage(batteries**3 * scenario.battery_slots, queues**0.3 * longest)


def priced_value(prices, rates, harvests):
    """The formula in the docstring of `Prices`."""
    unsent = prices.rate_prices * np.maximum(prices.rate_levels - rates[..., None], 0)
    unfed = prices.harvest_prices * np.maximum(prices.harvest_levels - harvests[..., None], 0)
    return (prices.rate_worth * rates).sum(1) - (unsent + unfed).sum((1, 2))


@pytest.mark.parametrize("fields", VARIANTS)
@pytest.mark.parametrize("fitted", [False, True])
def test_prices_are_the_reward_plus_the_worth_of_what_is_left(fields, fitted):
    scenario, rng = Scenario.load("office", **fields), np.random.default_rng(0)
    storage, channels = random_storage(scenario, 200, rng), sample_channels(scenario, 200, 0)
    energy, data = rng.uniform(0, 45, (200, 4)), rng.uniform(0, 9, (200, 4))
    prices = slot_prices(scenario, storage, energy, data)
    if fitted:
        flat = np.stack([energy, data], 1)
        prices = fitted_prices(scenario, Reserves.of(scenario, storage), channels, lambda fill: flat + 0 * fill)
    silent, differences = score(scenario, channels, np.zeros((200, 172))), []
    for largest in (0, 1, 5, 30):
        rates, harvests = rng.uniform(0, largest, (2, 200, 4))
        harvested_w = harvests * scenario.harvest_thresholds_w
        outcome = silent._replace(rates=rates, harvested_w=harvested_w, objective=rates @ scenario.rate_weights)
        slot = settle_slot(scenario, storage, outcome)
        truth = slot.reward + (energy * slot.battery - data * slot.queue).sum(1)
        differences.append(truth - priced_value(prices, rates, harvests))
    np.testing.assert_allclose(np.ptp(differences, axis=0), 0, atol=1e-9)


@pytest.mark.parametrize("fields", [{}, MIXED, {"objective": "min-rate", "battery_slots": 0}], ids=str)
def test_under_pilots_the_prices_are_for_the_plain_problem(fields):
    scenario = Scenario.load("office", pilot_power_dbm=-25, coherence_symbols=64, insertion_loss_db=1, **fields)
    problem, rng = equivalent_problem(scenario), np.random.default_rng(0)
    storage, channels = random_storage(scenario, 200, rng), sample_channels(scenario, 200, 0)
    energy, data = rng.uniform(0, 45, (200, 4)), rng.uniform(0, 9, (200, 4))
    prices, differences = slot_prices(scenario, storage, energy, data), []
    np.testing.assert_array_equal(prices.rate_worth[0], problem.scenario.rate_weights)
    for scale in (0, 1, 3, 30):
        actions = rng.uniform(-1, 1, (200, 172))
        slot = play_slot(scenario, storage, scale * channels, actions)
        plain = score(problem.scenario, problem.channels(scale * channels), actions)
        harvests = plain.harvested_w / np.maximum(problem.scenario.harvest_thresholds_w, 1e-30)
        value = plain.objective + priced_value(prices._replace(rate_worth=0), plain.rates, harvests)
        differences.append(slot.reward + (energy * slot.battery - data * slot.queue).sum(1) - value)
    np.testing.assert_allclose(np.ptp(differences, axis=0), 0, atol=1e-3)


def test_without_storage_the_prices_are_the_one_step_reward():
    scenario = Scenario.load("office", battery_slots=0, buffer_slots=0, **MIXED)
    storage, ones = Storage(np.zeros((1, 4)), scenario.rate_thresholds[None]), np.ones((1, 4))
    np.testing.assert_allclose(slot_prices(scenario, storage, ones, ones).hinges(), Prices.of(scenario).hinges())


def test_prices_beyond_the_penalties_are_held_to_them():
    storage = Storage(np.full((1, 4), 0.5), np.full((1, 4), 10.5))
    prices = slot_prices("office", storage, np.full((1, 4), 1e3), np.full((1, 4), -1.0))
    assert prices.harvest_prices[0, 0].tolist() == [0, 50] and prices.rate_prices[0, 0].tolist() == [10, 0]


def test_two_slopes_meet_a_quadratic_value_at_both_kinks():
    scenario, battery = Scenario.load("office", max_power_dbm=60), np.array([[3.0, 9, 15, 20]])
    reserves = Reserves.of(scenario, Storage(battery, np.ones((1, 4))))
    prices = fitted_prices(scenario, reserves, sample_channels(scenario, 1, 0), lambda fill: 8 * (1 - fill))
    for levels, falls, held in zip(prices.harvest_levels[0], prices.harvest_prices[0], battery[0], strict=True):
        for supply in (0, *levels):
            lack = 21 - held - supply
            assert falls @ np.maximum(levels - supply, 0) == pytest.approx(8 * lack**2 / 40)


def test_two_slopes_that_are_nearly_the_same_become_one():
    scenario = Scenario.load("office")
    reserves = Reserves.of(scenario, Storage(np.zeros((1, 4)), np.ones((1, 4))))
    prices = fitted_prices(scenario, reserves, sample_channels(scenario, 1, 0), lambda fill: 0 * fill + [48, 40, 0, 0])
    np.testing.assert_allclose(prices.harvest_prices[0, :2], [[0, 50], [10, 40]])


def test_a_reserve_is_priced_only_as_far_as_the_remaining_slots_can_use_it():
    """Three more slots take at most 3 from a battery, and 3 bursts of 2 from a buffer's room."""
    scenario = Scenario.load("office", max_power_dbm=60, arrival_probability=0.5)
    reserves = Reserves.of(scenario, Storage(np.array([[0.5, 2, 4, 20]]), np.array([[11.0, 8, 4, 0]])))
    prices = fitted_prices(scenario, reserves, sample_channels(scenario, 1, 0), lambda fill: 6 + 0 * fill, 3)
    np.testing.assert_allclose(prices.harvest_levels[0, :, 1], [3.5, 2, 0, 0], atol=1e-12)
    np.testing.assert_allclose(prices.rate_levels[0, :, 1], [7, 4, 0, 0], atol=1e-12)
    # Filling a reserve from x to D is worth the integral of 6·(1 - u²) with u = x/D, which is D·(4 - 6u + 2u³).
    energy = (prices.harvest_levels * prices.harvest_prices).sum(-1)[0]
    np.testing.assert_allclose(energy[:2], [50 * 0.5 + 12, 3 * (2 + 2 / 27)])
    data = (prices.rate_levels * prices.rate_prices).sum(-1)[0]
    np.testing.assert_allclose(data[:2], [10 * 1 + 24, 6 * (2 + 2 / 27)])


@pytest.mark.parametrize(
    ("fields", "unit"),
    [
        ({"rate_weight": [1, 2, 3, 6]}, 3),
        ({"objective": "min-rate"}, 1 / 4),
        ({"objective": "transmit-power"}, 10 * np.log10(2) / 4),
    ],
)
def test_the_unit_of_a_price_follows_the_objective(fields, unit):
    assert price_unit(Scenario.load("office", **fields)) == pytest.approx(unit)


@pytest.mark.parametrize("objective", ["sum-rate", "transmit-power"])
def test_lagrange_multipliers_on_kinks_match_one_user_in_closed_form(objective):
    """One antenna and one user, who harvests just enough and, where power is saved, decodes just enough."""
    scenario = Scenario.load("office", num_users=1, antennas_x=1, antennas_z=1, polarization="linear")
    scenario = scenario.varied(objective=objective, noise_dbm=-200, decoder_noise_dbm=-35)
    gain, noise, needed_w, rate = 1e-5, scenario.decoder_noise_w, 0.6 * 1e-6 / 0.8, 2.0
    saves = objective == "transmit-power"
    received_w = needed_w + noise * (2**rate - 1) if saves else gain
    design = Design(np.full((1, 1, 1), (received_w / gain) ** 0.5 + 0j), np.zeros((1, 2, 2)), np.ones((1, 1)))
    actions = action_from_design(design._replace(splits=design.splits - needed_w / received_w), scenario)
    channels = np.full((1, 1, 1, 2, 2), gain**0.5 + 0j)
    reserves = Reserves.of(scenario, Storage(np.full((1, 1), 0.4), np.full((1, 1), 10 + rate if saves else 1.0)))
    powers = LinkPowers.of(scenario, channels, actions)
    multipliers, is_kept = lagrange_multipliers(scenario, powers, reserves, np.zeros((1, 2, 1)))
    per_watt = 10 / np.log(10) / received_w if saves else 1 / np.log(2) / (noise + received_w - needed_w)
    expected = per_watt * 1e-6 / 0.8, saves * per_watt * noise * 2**rate * np.log(2)
    np.testing.assert_allclose(multipliers[0, :, 0], expected, rtol=0.02)
    assert not is_kept.any()


@pytest.mark.parametrize("side", [ENERGY, DATA])
def test_lagrange_multipliers_are_the_slopes_of_the_best_value(side):
    scenario = Scenario.load("office", num_users=2, polarization="slant", max_power_dbm=33, rate_threshold=4)
    if side == DATA:
        scenario = scenario.replace(objective="transmit-power")
    channels, search, kept = sample_channels(scenario, 64, 0), Search(scenario), np.full((64, 2, 2), 0.05)

    def best(more):
        batteries, queues = np.full((64, 2), 0.2), np.full((64, 2), 47.0)
        batteries[:, 0] += more * (side == ENERGY)
        queues[:, 0] -= more * (side == DATA)
        storage = Storage(batteries, queues)
        design = search.solve(channels, slot_prices(scenario, storage, kept[:, 0], kept[:, 1]))
        actions = action_from_design(design, scenario)
        slot = play_slot(scenario, storage, channels, actions)
        return slot.reward + 0.05 * (slot.battery - slot.queue).sum(1), storage, actions

    _, storage, actions = best(0.0)
    multipliers, _ = lagrange_multipliers(
        scenario, LinkPowers.of(scenario, channels, actions), Reserves.of(scenario, storage), kept
    )
    slopes = (best(0.15)[0] - best(-0.15)[0]) / 0.3
    assert np.median(slopes) > 0.1
    assert np.median(abs(multipliers[:, side, 0] / slopes - 1)) < 0.15


def test_targets_follow_a_unit_until_it_is_used_or_lost():
    multipliers, is_kept = np.array([9.0, 2, 3, 0, 4, 5]), np.array([True, True, True, False, True, True])
    last = DISCOUNT * 5
    second = DISCOUNT * (1 - TRACE) * 3
    expected = [
        DISCOUNT * ((1 - TRACE) * 2 + TRACE * second),
        second,
        0,
        DISCOUNT * ((1 - TRACE) * 4 + TRACE * last),
        last,
    ]
    np.testing.assert_allclose(price_targets(multipliers, is_kept), expected)
