import numpy as np
import pytest
from helpers import awkward, best_known, played, random_problem, random_scenario, solved_problem

import agents
from polar_env import InputError, Scenario, observation_from_channels, sample_channels, score
from polar_env.closed_forms.bounds import bounds
from polar_env.closed_forms.demand import reward_scale, surplus_bound
from polar_env.closed_forms.gain import gain_bound
from polar_env.closed_forms.split import user_rewards
from polar_env.model.link import effective_channels


def climbed(scenario, channels, action, rng):
    """The scores along a random climb on the whole action, which knows nothing of the closed forms."""
    for size in np.geomspace(0.5, 0.003, 25):
        tried = action + size * rng.normal(size=(40, *action.shape)) * (rng.random((40, *action.shape)) < 0.3)
        tried[0] = action
        outcome = score(scenario, channels, tried)
        action = tried[outcome.reward.argmax(0), np.arange(len(action))].clip(-1, 1)
        yield outcome


@pytest.mark.parametrize("seed", range(60))
def test_no_action_beats_the_bound_or_solves_an_infeasible_draw(seed):
    scenario = (random_problem if seed % 3 else random_scenario)(seed, extreme=seed % 4 == 0)
    channels, rng = awkward(sample_channels(scenario, 4, seed)), np.random.default_rng(seed)
    quick, priced = bounds(scenario, channels), bounds(scenario, channels, priced=True)
    assert (priced.upper_bound <= quick.upper_bound).all() and np.isfinite(quick.upper_bound).all()
    assert (priced.proven_infeasible >= quick.proven_infeasible).all()
    start = agents.make("rzf", scenario).act(observation_from_channels(channels))
    for outcome in climbed(scenario, channels, start, rng):
        assert (outcome.reward <= priced.upper_bound + 1e-9).all()
        assert not (outcome.feasible & priced.proven_infeasible).any()


@pytest.mark.parametrize(
    "name",
    [
        "amplitude-phase",
        "energy-efficiency",
        "min-rate",
        "mixed-users",
        "passive-linear",
        "time-switching",
        "transmit-power",
        "users-only",
    ],
)
def test_the_best_known_designs_lie_under_the_bound(name):
    scenario, known = solved_problem(name)
    upper_bound, proven_infeasible = bounds(scenario, known["channels"], priced=True)
    assert (known["reward"] < upper_bound).all() and (upper_bound < known["reward"] + 20).all()
    assert not (proven_infeasible & known["feasible"]).any()


@pytest.mark.parametrize("seed", range(30))
def test_no_polarization_beats_the_gain_bound(seed):
    scenario = random_problem(seed)
    channels = sample_channels(scenario, 3, seed).astype(complex)
    phases = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2000, 1, scenario.num_users + scenario.num_antennas, 2))
    gains = (abs(effective_channels(scenario, channels, phases)) ** 2).sum(-1).reshape(-1, 3, scenario.num_users).max(0)
    assert (gains <= gain_bound(scenario, channels) * (1 + 1e-12)).all()


@pytest.mark.parametrize("seed", range(20))
def test_a_users_surplus_is_bounded_closely_at_any_prices(seed):
    scenario, rng = random_problem(seed).replace(csi_uncertainty=0), np.random.default_rng(seed)
    users, weights = scenario.num_users, scenario.rate_weights
    alone_w = 10 ** rng.uniform(-8, -5, (1, users))
    x, y = 10 ** rng.uniform(-1, 1.3, (2, 1, users)) / alone_w
    levels = np.concatenate([np.linspace(0, 1, 30), np.geomspace(1e-4, 1, 20)])
    total, share, split = (grid.reshape(-1, 1) for grid in np.meshgrid(levels, levels, np.linspace(0, 1, 21)))
    total_w = total * alone_w
    reward = user_rewards(scenario, share * total_w, (1 - share) * total_w + scenario.noise_w, split)
    searched, bound = (reward - (x * share + y) * total_w).max(0), surplus_bound(scenario, weights, alone_w, x, y)[0]
    assert (searched <= bound + 1e-9).all()
    assert (bound - searched).mean() < 0.4 * reward_scale(scenario, weights)


def test_prices_bring_the_bound_within_four_of_the_best_known_on_table_one():
    known = best_known("paper")
    quick, priced = (
        bounds("paper", known["channels"], priced).upper_bound - known["reward"] for priced in (False, True)
    )
    assert priced.min() > 0 and priced.mean() < 4 < 15 < quick.mean()


def test_prices_see_that_two_users_cannot_both_have_the_transmitter():
    """On orthogonal channels the users share the power exactly: each needs 51% of it, and then 49.5%."""
    scenario = Scenario(
        num_users=2, antennas_x=2, antennas_z=1, polarization="linear", rate_threshold=0, harvest_threshold_dbm=-30
    )
    channels = np.zeros((2, 2, 2, 2, 2), complex)
    channels[..., 0, 0] = np.sqrt((1.25e-6 - 1e-9) / np.array([0.51, 0.495]))[:, None, None] * np.eye(2)
    assert bounds(scenario, channels).proven_infeasible.tolist() == [False, False]
    assert bounds(scenario, channels, priced=True).proven_infeasible.tolist() == [True, False]


@pytest.mark.parametrize(
    ("fields", "slack"),
    [
        ({}, 1e-3),
        ({"receiver": "time-switching"}, 1e-3),
        ({"objective": "transmit-power", "harvest_penalty": 100, "max_power_dbm": 36}, 0.51),
    ],
)
def test_the_bound_is_tight_for_one_user_on_the_papers_channel(fields, slack):
    scenario = Scenario(num_users=1, **fields)
    channels = sample_channels(scenario, 100, 0)
    upper_bound, proven_infeasible = bounds(scenario, channels)
    outcome = played(agents.make("rzf", scenario), scenario, channels)
    np.testing.assert_allclose(outcome.reward, upper_bound, atol=slack)
    assert 0 < proven_infeasible.mean() < 0.9
    assert not outcome.feasible[proven_infeasible].any()


def test_most_of_table_one_is_infeasible():
    assert bounds("paper", sample_channels("paper", 4000, 0)).proven_infeasible.mean() == pytest.approx(0.94, abs=0.015)


def test_the_bound_holds_where_the_harvester_needs_almost_nothing():
    scenario = Scenario(num_users=1, harvest_threshold_dbm=-200, harvest_penalty=1e6)
    channels = sample_channels(scenario, 50, 0)
    upper_bound = bounds(scenario, channels, priced=True).upper_bound
    assert (played(agents.make("rzf", scenario), scenario, channels).reward <= upper_bound).all()


def test_a_draws_bounds_do_not_depend_on_its_batch():
    channels = sample_channels("paper", 4, 0)
    together = bounds("paper", channels.reshape(2, 2, 4, 16, 2, 2), priced=True)
    assert bounds("paper", channels[3], priced=True).upper_bound == pytest.approx(together.upper_bound[1, 1])
    with pytest.raises(InputError, match="shape"):
        bounds("dense", channels)


@pytest.mark.parametrize("priced", [False, True])
def test_nothing_is_claimed_beyond_the_proofs(priced):
    scenario = Scenario(antenna_power_dbm=18)
    upper_bound, proven_infeasible = bounds(scenario, sample_channels(scenario, 3, 0), priced)
    assert upper_bound.tolist() == [np.inf] * 3 and proven_infeasible.tolist() == [False] * 3
