"""The network of `price-gnn`, and its training."""

import numpy as np
import pytest
import torch

import agents
from agents.planning import planner
from agents.planning.features import Graph
from agents.planning.network import curve_numbers, price_logits
from agents.planning.spread import training_scenarios
from agents.training.weights_file import Checkpoint
from polar_env import Scenario, observation_from_channels, sample_channels
from polar_env.data.rollout import Rollout
from polar_env.data.traces import Traces
from polar_env.model.dynamics import Storage, observe

SMALL = Scenario.load("office", slots=32, num_users=2, max_power_dbm=27, battery_slots=10)
BRIEF = {"iterations": 3, "batch_size": 2, "validate_every": 1, "validation_episodes": 1}
FILLS = np.linspace(0, 1, 21)[:, None, None, None]


def curves_after(scenario, slots, batteries):
    """The prices [21, n, 2, K] after some slots of channels."""
    agent = agents.make("price-gnn", scenario)
    for channels in slots:
        agent.act(observe(scenario, observation_from_channels(channels), Storage(batteries, np.ones_like(batteries))))
    return agent.curves(FILLS), agent


@pytest.mark.parametrize("users", [1, 3, 8, 20])
def test_curves_fall_and_follow_their_users_when_these_are_reordered(users):
    scenario, rng = Scenario.load("office", num_users=users), np.random.default_rng(0)
    channels, batteries, order = sample_channels(scenario, 2, 0), rng.uniform(0, 20, (2, users)), rng.permutation(users)
    curves, _ = curves_after(scenario, [channels], batteries)
    assert (np.diff(curves, axis=0) < 0).all() and (curves > 0).all() and (curves < [[50], [10]]).all()
    reordered, _ = curves_after(scenario, [channels[:, order]], batteries[:, order])
    np.testing.assert_allclose(reordered, curves[..., order], rtol=1e-3)


def test_a_curve_does_not_see_its_own_battery_but_the_others_do():
    scenario = Scenario.load("office")
    channels = sample_channels(scenario, 1, 0).repeat(2, 0)
    curves, _ = curves_after(scenario, [channels], np.array([[19.0, 10, 10, 10], [1, 10, 10, 10]]))
    rich, poor = curves[10, :, 0]
    assert poor[0] == pytest.approx(rich[0], rel=1e-4) and (poor[1:] > rich[1:]).all()


def test_memory_tells_a_blocked_user_from_a_distant_one():
    scenario, batteries = Scenario.load("office"), np.full((16, 4), 10.0)
    clear = sample_channels(scenario, 16, 0)
    weak = clear * np.array([10**-0.5, 1, 1, 1], np.float32)[:, None, None, None]
    blocked, distant = (
        curves_after(scenario, [past] * 30 + [weak], batteries)[0][10, :, 0, 0] for past in (clear, weak)
    )
    assert abs(np.log(blocked / distant)).mean() > 0.03


def test_torch_and_numpy_give_the_same_curves():
    _, agent = curves_after(Scenario.load("office"), [sample_channels("office", 3, 0)], np.full((3, 4), 5.0))
    weights = {name: torch.tensor(array) for name, array in agent.weights.items()}
    theirs = price_logits(curve_numbers(weights, Graph(*map(torch.tensor, agent.graph))), torch.tensor(FILLS))
    np.testing.assert_allclose(theirs, price_logits(curve_numbers(agent.weights, agent.graph), FILLS), atol=1e-4)


def test_the_spread_never_has_eight_users():
    rng = np.random.default_rng(0)
    drawn = [scenario for _ in range(100) for scenario in training_scenarios(rng)]
    assert {scenario.num_users for scenario in drawn} == {1, 2, 3, 4, 5, 6, 7, 9, 10, 12, 14}
    assert len({scenario.objective for scenario in drawn}) == 4 and all(scenario.sequential for scenario in drawn)


def test_training_from_scratch_learns():
    def reward(out, **recipe):
        path = agents.train("price-gnn", SMALL, out, from_scratch=True, validation_episodes=2, **recipe)
        agent = agents.make("price-gnn", SMALL, checkpoint=path)
        return np.mean([step.outcome.reward for step in Rollout(Traces(SMALL, range(32))).play(agent.act)])

    assert reward("long", iterations=6, learning_rate=3e-3) > reward("none", iterations=1, learning_rate=1e-9) + 1


def test_training_plays_the_endless_episode_and_validation_plans_for_the_end(monkeypatch):
    """The agent scales the network's curves near the end, so the network must not learn that too."""
    fit, horizons = planner.fitted_prices, []
    monkeypatch.setattr(planner, "fitted_prices", lambda *given: horizons.append(given[-1]) or fit(*given))
    agents.train("price-gnn", SMALL.replace(slots=3), "run", **BRIEF | {"iterations": 1})
    assert horizons[-6:] == [np.inf] * 3 + [2, 1, 0]


def test_a_resumed_run_ends_as_an_unbroken_one():
    def stop(row):
        if row["iteration"] == 2:
            raise KeyboardInterrupt

    scenario, whole, resumed = SMALL.replace(slots=6), [], []
    agents.train("price-gnn", scenario, "whole", report=whole.append, **BRIEF)
    with pytest.raises(KeyboardInterrupt):
        agents.train("price-gnn", scenario, "cut", report=stop, **BRIEF)
    agents.train("price-gnn", scenario, "cut", report=resumed.append, **BRIEF)
    assert [row | {"seconds": 0} for row in resumed] == [whole[-1] | {"seconds": 0}]


def test_the_command_trains_on_a_file_and_the_checkpoint_runs_on_other_users(cli):
    flags = "--scenario office --slots 65"
    assert cli(f"channels {flags} --draws 12 --out episodes.npz")[0] == 0
    recipe = "--iterations 1 --batch-size 2 --validation-episodes 1"
    assert cli(f"train --agent price-gnn {flags} --channels episodes.npz {recipe} --out run")[0] == 0
    assert Checkpoint.read(agents.training.checkpoint.locate("price-gnn", SMALL, "run")).trained_on is not None
    status, output, _ = cli("evaluate --scenario crowd --slots 3 --episodes 2 --agents price-gnn,checkpoint=run")
    assert status == 0 and "trained on another scenario" in output
