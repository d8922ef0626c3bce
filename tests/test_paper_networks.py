"""`gnn` and `dnn` on the problems that the paper does not pose."""

import numpy as np
import pytest
import torch
from helpers import played

import agents
from agents.paper.networks import Dnn, Gnn
from agents.training.spread import draw_scenario
from agents.training.weights_file import Checkpoint
from polar_env import Scenario, observation_from_channels, sample_channels
from polar_env.model.encoding import action_size

SMALL = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1)
RECIPE = {"iterations": 2, "validation_episodes": 4, "batch_size": 4}


@pytest.mark.parametrize("seed", range(12))
def test_any_combination_trains_and_acts(seed):
    name, scenario = ("gnn", "dnn")[seed % 2], draw_scenario(np.random.default_rng(100 + seed))
    scenario = scenario.replace(slots=3, battery_slots=2) if seed % 3 == 0 else scenario
    agents.train(name, scenario, "run", **RECIPE)
    agent, observations = agents.make(name, scenario, checkpoint="run"), sample_channels(scenario, 3, 0)
    stored = np.full((3, 2 * scenario.num_users * scenario.sequential), 0.5)
    actions = agent.act(np.hstack([observation_from_channels(observations), stored]))
    assert actions.shape == (3, action_size(scenario)) and abs(actions).max() <= 1 and agent.checkpoint_notes == []


def test_the_gnn_serves_the_user_that_counts():
    """Its users share one set of weights, so it can tell which is which only from what it is told."""
    scenario = SMALL.replace(rate_weight=(1, 0), rate_threshold=0, harvest_threshold_dbm=None)
    agents.train("gnn", scenario, "run", iterations=60, batch_size=16, validation_episodes=16)
    for weights in ((1, 0), (0, 1)):
        case = scenario.replace(rate_weight=weights)
        rates = played(agents.make("gnn", case, checkpoint="run"), case, sample_channels(case, 100, 0)).rates.mean(0)
        assert rates @ weights > 10 * (rates @ weights[::-1])


@pytest.mark.parametrize("network_class", [Gnn, Dnn])
def test_each_threshold_weight_battery_and_queue_reaches_the_action(network_class):
    def action(stored=(0.5, 0.5, 0.5, 0.5), **fields):
        torch.manual_seed(0)
        network = network_class(SMALL.replace(slots=2, **fields), parts=("demands", "storage"))
        for parameter in network.parts.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
        return tuple(network(torch.cat([torch.randn(34), torch.tensor(stored)])[None])[0].tolist())

    changes = [{}, {"rate_threshold": (1, 2)}, {"rate_weight": (1, 2)}]
    changes += [{"harvest_threshold_dbm": (-30, dbm)} for dbm in (-35, None)]
    changes += [{"stored": stored.tolist()} for stored in 0.5 + np.eye(4) / 2]
    assert len({action(**change) for change in changes}) == len(changes)


def test_one_users_channel_reaches_anothers_beam_through_messages():
    network, observations = Gnn(SMALL), torch.randn(1, 34, requires_grad=True)
    for part in (network.station, *(layer.station_to_user for layer in network.layers)):
        for parameter in part.parameters():  # This leaves only the path from user to user.
            torch.nn.init.zeros_(parameter)
    network(observations)[0, -2].backward()
    assert observations.grad[0, 16:32].abs().min() > 0


def test_fine_tuning_adds_parts_and_begins_where_the_weights_were():
    base, channels = Scenario.load("indoor"), sample_channels("indoor", 4, 0)
    scenario = base.replace(objective="energy-efficiency", rate_threshold=(1, 2, 1, 0))
    before = agents.make("dnn", base).act(observation_from_channels(channels))
    borrowed = agents.make("dnn", scenario, checkpoint="indoor").act(observation_from_channels(channels))
    np.testing.assert_array_equal(borrowed, np.c_[before, np.ones(4)])
    weights = agents.train("dnn", scenario, "run", checkpoint="indoor", learning_rate=1e-12, **RECIPE)
    assert Checkpoint.read(weights).details["parts"] == ["demands", "power"]
    np.testing.assert_allclose(
        agents.make("dnn", base, checkpoint="run").act(observation_from_channels(channels)), before, atol=1e-6
    )


def test_the_power_is_learned():
    scenario = SMALL.replace(objective="transmit-power", rate_threshold=0, harvest_threshold_dbm=None)
    agents.train("dnn", scenario, "run", iterations=100, batch_size=4, validation_episodes=4)
    assert (
        played(agents.make("dnn", scenario, checkpoint="run"), scenario, sample_channels(SMALL, 9, 0)).reward.min() > 35
    )


def test_users_with_no_channel_leave_the_input_scaling_alone():
    draws = sample_channels(SMALL, 1500, 0)
    draws[:700], draws[::3, 0], draws[1::7, 1] = 0, 0, 1e-15
    np.save("g.npy", draws)
    scaling = Checkpoint.read(agents.train("dnn", SMALL, "run", channels="g.npy", **RECIPE)).details["input_scaling"]
    power = (abs(draws) ** 2).mean((2, 3, 4))
    levels = np.log10(power[power > 1e-20]) / 2 + 4
    assert list(scaling.values()) == pytest.approx([levels.mean(), levels.std()], abs=0.01)
