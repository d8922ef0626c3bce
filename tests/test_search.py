"""The search that `multistart`, `unrolled-gnn` and the planners share."""

import copy
import json

import numpy as np
import pytest
import torch
from helpers import DATA, awkward, played, random_problem

import agents
import polar_env
from agents.optimiser import Prices, Search
from agents.optimiser.augmented_lagrangian import MOST_BONUS
from agents.optimiser.constants import constant_rule
from agents.optimiser.initialisation import PhaseRule
from agents.optimiser.rounds import INITIAL_PAID, INITIAL_VALUE, MERIT, STEPS
from agents.optimiser.search import new_trace, quick_effort
from agents.unrolled.losses import initial_rewards
from polar_env import (
    InputError,
    Scenario,
    action_from_design,
    observation_from_channels,
    sample_channels,
    score,
    score_design,
)

with np.load(DATA / "hard-problems.npz") as saved:
    HARD = {
        name: {key.split(".")[1]: saved[key] for key in saved.files if key.startswith(f"{name}.")}
        for name in {key.split(".")[0] for key in saved.files}
    }


def draws(scenario, count, seed=0):
    return sample_channels(scenario, count, seed).astype(complex)


@pytest.mark.parametrize("name", sorted(HARD))
@pytest.mark.parametrize(("agent", "most"), [("multistart", 0.01), ("unrolled-gnn", 0.02)])
def test_near_the_best_known_designs_of_another_implementation(agent, most, name):
    known = HARD[name]
    scenario = Scenario.load(str(known["scenario"]), **json.loads(str(known["overrides"])))
    actions = agents.make(agent, scenario).act(observation_from_channels(known.get("estimates", known["channels"])))
    outcome = score(scenario, known["channels"], actions)
    size = (2 * known.get("objective", known["reward"]) - known["reward"]).mean()
    assert (known["reward"] - outcome.reward).mean() / size < most
    assert outcome.feasible[known.get("feasible", [])].all()


@pytest.mark.parametrize("seed", range(12))
def test_compiled_and_numpy_take_the_same_steps(seed):
    scenario = random_problem(seed) if seed else Scenario.load("indoor", phase_bits=2)
    # On a tiny array, users held on a coarse grid leave no gradient but rounding noise, which a first step scales up.
    bits = 4 if scenario.phase_bits and seed else scenario.phase_bits
    scenario = scenario.varied(phase_bits=bits, estimation_nmse_db=-15 if seed % 4 == 0 else None)
    effort = quick_effort(scenario)._replace(starts=1 + seed % 2, inner_steps=3, outer_iterations=2, tolerance=-1.0)
    search, channels = Search(scenario, effort=effort, threads=1), draws(scenario, 1, seed)
    error = 0.03 * (abs(channels) ** 2).mean((2, 3, 4)) if seed % 4 == 0 else None
    traces = [new_trace(scenario.num_users) for _ in range(2)]
    designs = [
        search.solve(channels, None, error, trace=t, compiled=c) for t, c in zip(traces, (True, False), strict=True)
    ]
    np.testing.assert_allclose(traces[0].results, traces[1].results, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(
        *(score_design(scenario, channels, each).reward for each in designs), rtol=1e-3, atol=1e-3
    )


@pytest.mark.parametrize(
    "fields", [{}, {"objective": "energy-efficiency", "receiver": "time-switching"}, {"harvester": "logistic"}]
)
def test_torch_opens_a_start_as_the_compiled_search_does_and_has_its_gradient(fields):
    scenario = Scenario.load("indoor", num_users=3, **fields)
    rule = constant_rule(0.2, 4)
    rule.guide.direct[:] = 0  # The first lane then makes no choice.
    search, channels, trace = Search(scenario, rule, threads=1), draws(scenario, 1), new_trace(3)
    search.solve(channels, trace=trace)
    write = torch.tensor(rule.phase_rule.write, requires_grad=True)

    def reward(write):
        phase_rule = PhaseRule(*map(torch.tensor, rule.phase_rule))._replace(write=write)
        value, paid = initial_rewards(
            search.scaling, search.scaling.batch(channels, None, None), phase_rule, np.zeros((1, 3)), False
        )
        return (value - paid).sum()

    value, paid = trace.results[0, 0, [INITIAL_VALUE, INITIAL_PAID], 0, 0]
    assert reward(write).item() == pytest.approx(value - paid, rel=1e-8)
    nudge = 1e-6 * torch.randn(write.shape, dtype=write.dtype, generator=torch.Generator().manual_seed(0))
    (gradient,) = torch.autograd.grad(reward(write), write)
    assert (gradient * nudge).sum().item() == pytest.approx(
        (reward(write + nudge) - reward(write - nudge)).item() / 2, rel=1e-2
    )


@pytest.mark.parametrize("seed", [*range(30), 120, 168])
def test_the_reward_that_it_sees_is_the_score(seed):
    """The last two have several users on one antenna, where rounding once passed for saved power."""
    scenario = random_problem(seed)
    search, channels = agents.make("multistart", scenario, effort=0.3, threads=1).search, draws(scenario, 3, seed)
    trace = new_trace(scenario.num_users, 3, search.effort.most_rounds)
    trace.results[:] = -np.inf
    outcome = score(scenario, channels, action_from_design(search.solve(channels, trace=trace), scenario))
    excess = trace.results[:, :, MERIT].max((1, 2, 3)) - outcome.reward
    size = abs(outcome.objective) + outcome.objective - outcome.reward
    bonus = np.minimum(search.scaling.setting.feasibility_bonus, MOST_BONUS * size)
    np.testing.assert_allclose(np.minimum(abs(excess), abs(excess - bonus)), 0, atol=2e-3)


def test_any_number_of_threads_gives_the_same_actions_and_copies_work():
    observations = observation_from_channels(awkward(sample_channels("dense", 9, 0)))
    one, three = (agents.make("unrolled-gnn", "dense", threads=count) for count in (1, 3))
    np.testing.assert_array_equal(one.act(observations), three.act(observations))
    np.testing.assert_array_equal(one.act(observations[::-1])[::-1], copy.deepcopy(three).act(observations))
    assert three.threads == 3 and three.act(observations[:0]).shape == (0, 452)


@pytest.mark.parametrize("name", ["multistart", "unrolled-gnn"])
def test_hard_draws_get_more_effort(name):
    """The same agent meets channels on which harvesting is easy, and then the same ones 6 dB weaker."""
    search, channels = agents.make(name, "indoor", threads=1).search, draws("indoor", 24)
    rounds, rewards = [], []
    for gain in (1.0, 0.5):
        trace = new_trace(4, len(channels), search.effort.most_rounds)
        rewards.append(score_design("indoor", gain * channels, search.solve(gain * channels, trace=trace)).reward)
        rounds.append((trace.results[:, :, STEPS, 0, 0] > 0).sum(1).mean())
    assert rounds[0] < 2 * search.effort.least_rounds and rounds[1] > 1.3 * rounds[0]
    search.effort = search.effort._replace(most_rounds=1)
    assert rewards[1].mean() > score_design("indoor", 0.5 * channels, search.solve(0.5 * channels)).reward.mean() + 0.05


def test_two_levels_of_prices_on_one_user_meet_a_grid_search():
    scenario = Scenario.load("indoor", num_users=1, polarization="circular")
    channels, rng = draws(scenario, 40), np.random.default_rng(0)
    prices = Prices(rng.uniform(0, 2, (40, 1)), *(rng.uniform(0, top, (40, 1, 2)) for top in (14, 2, 12, 2)))
    design = Search(scenario, effort=quick_effort(scenario)._replace(tolerance=1e-5)).solve(channels, prices)

    def value(splits):
        got = score_design(scenario, channels, design._replace(splits=splits))
        short = np.maximum(prices.rate_levels - got.rates[..., None], 0) * prices.rate_prices
        unfilled = np.maximum(prices.harvest_levels - got.harvested_w[..., None] / 1e-6, 0) * prices.harvest_prices
        return (prices.rate_worth * got.rates - (short + unfilled).sum(-1))[:, 0]

    best = np.max([value(np.full((40, 1), split)) for split in np.linspace(0, 1, 400) ** 2], 0)
    assert (value(design.splits) >= best - 0.02).all()


def test_a_users_objective_is_what_it_maximises():
    def copied(scenario, rates, harvested_w, transmit_w):
        return rates.sum(-1)

    def energy(scenario, rates, harvested_w, transmit_w):
        return harvested_w.sum(-1) * 1e6

    def broken(scenario, rates, harvested_w, transmit_w):
        return rates.sum(-1) * (np.nan if len(rates) < 64 else 1)

    for function in (copied, energy, broken):
        polar_env.register_objective(f"search-{function.__name__}", function)
    channels, scenario = sample_channels("indoor", 3, 0), Scenario.load("indoor", objective="search-copied")
    ours, theirs = (
        played(agents.make("unrolled-gnn", each), scenario, channels).reward for each in (scenario, "indoor")
    )
    np.testing.assert_allclose(ours, theirs, atol=0.1)

    # With nothing else at stake, one beam along the top eigenvector harvests the most.
    scenario = Scenario.load(
        "indoor", objective="search-energy", polarization="slant", rate_penalty=0, harvest_penalty=0
    )
    most_w = np.linalg.norm(channels.sum((3, 4)) / 2**0.5, 2, axis=(1, 2)) ** 2
    got = played(agents.make("multistart", scenario, effort=0.2), scenario, channels).reward
    np.testing.assert_allclose(got, 0.8e6 * (most_w + 4e-9), rtol=2e-3)
    with pytest.raises(InputError, match="search-broken"):
        agents.make("unrolled-gnn", Scenario(objective="search-broken")).act(observation_from_channels(channels))
