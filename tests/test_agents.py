"""Properties that every agent must have."""

import numpy as np
import pytest
from helpers import awkward, played, random_scenario

import agents
from agents.base import BatchedAgent
from polar_env import (
    InputError,
    Scenario,
    design_from_action,
    observation_from_channels,
    sample_channels,
    score,
)
from polar_env.envs.spaces import action_space

QUICK = {
    "multistart": {"effort": 0.03},
    "wmmse": {"iterations": 30},
    "sca": {"iterations": 2},
    "gradient-ascent": {"starts": 2, "iterations": 10},
}
NEEDS = {"sca": {"harvester": "linear"}, "sdr": {"objective": "transmit-power", "polarization": "circular"}}
ONE_STEP = {"iterations": 1, "batch_size": 8, "validation_episodes": 4}


def any_agent(name, scenario):
    options = QUICK.get(name, {})
    if name in ("ppo", "sac", "td3"):
        options = {"checkpoint": agents.train(name, scenario, name, episodes_per_iteration=16, updates=1, **ONE_STEP)}
    elif name in ("gnn", "dnn"):
        options = {"checkpoint": agents.train(name, scenario, name, **ONE_STEP)}
    return agents.make(name, scenario, **options)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("name", agents.AGENTS)
def test_valid_actions_on_awkward_channels(name, seed):
    scenario = random_scenario(seed + 100 * len(name), extreme=seed % 2)
    scenario = scenario.varied(**NEEDS.get(name, {}))
    channels = awkward(sample_channels(scenario, 2, seed))
    actions = any_agent(name, scenario).act(observation_from_channels(channels))
    assert all(action in action_space(scenario) for action in actions)
    outcome, design = score(scenario, channels, actions), design_from_action(scenario, actions)
    assert all(np.isfinite(field).all() for field in outcome)
    assert (outcome.rates >= 0).all()
    assert ((abs(design.beams) ** 2).sum((1, 2)) <= 10 ** (scenario.max_power_dbm / 10 - 3) * (1 + 1e-5)).all()
    np.testing.assert_allclose(outcome.sum_rate, outcome.rates.sum(1))


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("name", ["unrolled-gnn", "multistart", "wmmse"])
def test_never_worse_than_rzf(name, seed):
    scenario = random_scenario(seed, extreme=seed % 3 == 0)
    channels = awkward(sample_channels(scenario, 4, seed))
    theirs = played(agents.make("rzf", scenario), scenario, channels).reward
    assert (played(any_agent(name, scenario), scenario, channels).reward >= theirs - 2e-3 * (1 + abs(theirs))).all()


@pytest.mark.parametrize("name", agents.AGENTS)
def test_alone_and_in_a_batch_agree(name):
    scenario = Scenario.load("indoor", **NEEDS.get(name, {}))
    observations = observation_from_channels(sample_channels(scenario, 3, 0))
    together = agents.make(name, scenario, **QUICK.get(name, {})).act(observations)
    again = agents.make(name, scenario, **QUICK.get(name, {}))
    np.testing.assert_allclose([again.act(observation) for observation in observations], together, atol=1e-4)


@pytest.mark.parametrize("name", ["rzf", "wmmse", "sca", "multistart", "unrolled-gnn"])
def test_coarse_phases_are_chosen_before_the_beams(name):
    scenario = Scenario.load("indoor", phase_bits=2)
    channels = sample_channels(scenario, 3, 0)
    actions = any_agent(name, scenario).act(observation_from_channels(channels))
    quarters = actions[:, 128:168] * 2
    np.testing.assert_allclose(quarters, quarters.round(), atol=1e-5)
    assert score(scenario, channels, actions).sum_rate.mean() > 30


def test_bad_requests_are_named():
    for call, words in [
        (lambda: agents.make("rfz"), "did you mean"),
        (lambda: agents.make("rzf", effort=2), "rzf: unknown field 'effort'"),
        (lambda: agents.make("rzf").act(np.zeros(5)), r"shape \(516,\)"),
        (lambda: agents.make("rzf").act(np.full(516, np.nan)), "finite"),
        (lambda: agents.make("sca", Scenario(harvester="logistic")), "does not handle harvester=logistic"),
        (lambda: agents.make("sca", Scenario(num_users=200)), "up to"),
        (lambda: agents.make("gnn", device="abacus"), "device 'abacus'"),
        (lambda: agents.train("gnn", Scenario(num_users=256), "run"), "batch_size must be at most 5"),
        (lambda: agents.train("dnn", Scenario(num_users=64, antennas_x=256), "run"), "up to 16384"),
        (lambda: agents.train("ppo", Scenario(antennas_x=1024), "run", form="full"), "use the compact form"),
        (lambda: agents.train("rzf", "paper", "run"), "no weights"),
    ]:
        with pytest.raises(InputError, match=words):
            call()


@pytest.mark.parametrize(
    ("reads_storage", "draw_bytes", "pieces"),
    [(False, 2**22, [(2, 516), (1, 516)]), (True, None, [(3, 524)])],
)
def test_act_gives_an_agent_the_pieces_that_it_asks_for(reads_storage, draw_bytes, pieces):
    seen = []

    class Echo(BatchedAgent):
        def bytes_per_draw(self):
            return draw_bytes

        def act_on_batch(self, observations):
            seen.append(observations.shape)
            return observations[:, :172]

    agent, observations = Echo(Scenario.load("office")), np.random.default_rng(0).random((3, 524), np.float32)
    agent.reads_storage = reads_storage
    np.testing.assert_array_equal(agent.act(observations), observations[:, :172])
    assert agent.act(observations[:0]).shape == (0, 172)
    assert seen == pieces
    if reads_storage:
        with pytest.raises(InputError, match=r"shape \(524,\)"):
            agent.act(observations[0, :516])
    else:
        assert agent.act(observations[0, :516]).shape == (172,)
