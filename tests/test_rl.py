"""Training `ppo`, `sac` and `td3`, and their shipped weights."""

from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import DATA, played

import agents
from agents.rl.on_policy import PpoLearner
from agents.rl.training_env import TrainingEnv
from agents.train_by_name import recipe_of
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario, evaluate, sample_channels

TINY = {"iterations": 4, "validate_every": 1, "validation_episodes": 2, "episodes_per_iteration": 8, "batch_size": 8}


def rewards(scenario, episodes, **compared):
    return evaluate(compared, scenario, episodes).summary["reward"].to_numpy()


def zero(scenario, form="per-user", size=4):
    scenario = Scenario.load(scenario)
    return agents.from_policy(
        lambda seen: np.zeros((len(seen), size * scenario.num_users)), scenario, form, batched=True
    )


@pytest.mark.parametrize(("preset", "least"), [("indoor", 0.9), ("paper", 0.7)])
def test_shipped_policies_close_the_gap(preset, least):
    names = ("rzf", "multistart", "ppo", "sac", "td3")
    rzf, best, *learned = rewards(preset, 128, **{name: agents.make(name, preset) for name in names})
    assert ((np.array(learned) - rzf) / (best - rzf) >= [least, 0.5, 0.5]).all()


def test_shipped_ppo_copes_with_dense_and_with_sizes_that_it_never_saw():
    assert rewards("dense", 256, ppo=agents.make("ppo", "dense"))[0] > 70
    other = Scenario.load("dense", num_users=9, antennas_x=3)
    learned, unlearned = rewards(other, 64, ppo=agents.make("ppo", other, checkpoint="dense"), zero=zero(other))
    assert learned > unlearned + 10


def test_version_1_weights_act_as_they_did():
    agent = agents.make("ppo", "indoor", checkpoint=DATA / "formats" / "ppo-v1.safetensors")
    earned = played(agent, Scenario.load("indoor"), sample_channels("indoor", 3, 0)).reward
    np.testing.assert_allclose(earned, [41.0504, 37.5488, 44.1308], atol=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ppo", {"iterations": 12, "episodes_per_iteration": 512, "batch_size": 256}),
        ("ppo", {"form": "compact", "iterations": 12, "episodes_per_iteration": 2048, "learning_rate": 3e-3}),
        ("sac", {"iterations": 12, "episodes_per_iteration": 512, "batch_size": 128}),
        ("td3", {"iterations": 16, "episodes_per_iteration": 512, "batch_size": 128}),
    ],
)
def test_each_algorithm_learns(name, settings):
    """Here rzf's nulls starve the harvesters, and its equal powers the weaker user."""
    scenario = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=2, harvest_threshold_dbm=-32)
    weights = agents.train(name, scenario, "run", validation_episodes=64, **settings)
    start = zero(scenario) if recipe_of(name, scenario, **settings).form == "per-user" else zero(scenario, "compact", 2)
    learned, unlearned = rewards(scenario, 512, learned=agents.make(name, scenario, checkpoint=weights), zero=start)
    assert learned > unlearned + 1


@pytest.mark.parametrize(
    ("name", "scenario", "settings"),
    [
        ("ppo", Scenario.load("indoor"), {"spread": True}),
        ("ppo", Scenario.load("office", slots=3), {"form": "per-user"}),
        ("td3", Scenario.load("indoor"), {"updates": 3}),
        ("sac", Scenario.load("office", slots=3), {"updates": 3, "form": "full"}),
    ],
    ids=str,
)
def test_a_resumed_run_ends_as_an_unbroken_one(name, scenario, settings):
    def stop(row):
        if row["iteration"] == 1:
            raise KeyboardInterrupt

    whole, resumed = [], []
    agents.train(name, scenario, "whole", report=whole.append, **TINY, **settings)
    with pytest.raises(KeyboardInterrupt):
        agents.train(name, scenario, "broken", report=stop, **TINY, **settings)
    agents.train(name, scenario, "broken", report=resumed.append, **TINY, **settings)
    assert [row["validation_reward"] for row in resumed] == [row["validation_reward"] for row in whole[1:]]


@pytest.mark.parametrize("scenario", [Scenario.load("indoor"), Scenario.load("office", slots=3)], ids=str)
def test_tries_share_a_draw_and_are_judged_against_each_other(scenario):
    learner = PpoLearner(scenario, recipe_of("ppo", scenario, form="per-user", tries=4, **TINY), "cpu", None, None)
    learner.advance(1)
    buffer = learner.model.rollout_buffer
    seen = buffer.observations[0].reshape(2, 4, -1)
    assert (seen == seen[:, :1]).all() and (seen[0] != seen[1]).any()
    np.testing.assert_allclose(buffer.advantages.reshape(-1, 4).sum(1), 0, atol=1e-4)
    assert buffer.advantages.std() > 1e-3


def test_the_value_of_what_follows_a_truncated_episode_is_added():
    scenario = Scenario.load("office", slots=3)
    recipe = recipe_of("ppo", scenario, form="per-user", discount=0.9, **TINY)
    learner = PpoLearner(scenario, recipe, "cpu", None, None)
    with torch.no_grad():
        learner.model.policy.mlp_extractor.critic.read_out.weight.zero_()
        learner.model.policy.mlp_extractor.critic.read_out.bias.fill_(100)
    learner.advance(1)
    added = learner.model.rollout_buffer.rewards.mean(1) - np.array(learner.env.means) * learner.env.scale
    np.testing.assert_allclose(added, [0, 0, 90], atol=1e-3)


def test_off_policy_learning_goes_on_past_a_truncation():
    def keep(row):
        saved.append(Checkpoint.read(Path("run/resume.safetensors")).tensors)

    saved = []
    agents.train("sac", Scenario.load("office", slots=3), "run", report=keep, form="per-user", updates=1, **TINY)
    seen, following, ended, truncated = (
        saved[-1][f"buffer/{name}"][:4] for name in ("observations", "next_observations", "dones", "timeouts")
    )
    np.testing.assert_array_equal([ended[:, 0], truncated[:, 0]], [[0, 0, 1, 0]] * 2)
    np.testing.assert_array_equal(following[:2], seen[1:3])
    assert (following[2] != seen[3]).any() and (following[2] != seen[2]).any()


@pytest.mark.parametrize(("name", "form"), [("ppo", "per-user"), ("sac", "compact"), ("td3", "full")])
def test_a_spread_is_trained_over_and_its_limits_are_told(name, form):
    weights = agents.train(name, "indoor", "run", spread=True, form=form, updates=1, **TINY | {"iterations": 1})
    near, far = (Scenario.load("indoor", max_power_dbm=power) for power in (27, 40))
    agent = agents.make(name, near, checkpoint=weights)
    assert agent.checkpoint_notes == [] and np.isfinite(rewards(near, 4, agent=agent)).all()
    assert "another scenario" in agents.make(name, far, checkpoint=weights).checkpoint_notes[0]


def test_the_training_env_plays_the_scenario_that_it_shows():
    env = TrainingEnv(Scenario.load("paper-rate"), "compact", 64, 1, None, {"max_power_dbm": (10, 50)}, 0)
    env.seed(0)
    shown = [env.reset()[0, -1], *(env.step(np.zeros((64, 8)))[0][0, -1] for _ in range(8))]
    assert np.corrcoef(shown[:-1], env.means)[0, 1] > 0.95


@pytest.mark.parametrize(
    ("name", "scenario", "settings", "message"),
    [
        ("sac", "indoor", {"batch_size": 10**8}, "batch_size must be at most"),
        ("td3", "office", {"batch_size": 10**8}, "batch_size must be at most"),
        ("ppo", "indoor", {"episodes_per_iteration": 10**8}, "episodes_per_iteration must be at most"),
        ("ppo", Scenario.load("office", slots=10**6), {}, "slots must be fewer"),
        ("ppo", "indoor", {"batch_size": 10**8}, "batch_size must be at most 2048"),
        ("ppo", "indoor", {"batch_size": 1}, "at least 2"),
        ("ppo", "indoor", {"discount": 0.9}, "no effect"),
        ("ppo", Scenario(num_users=200), {}, "use the compact form"),
        ("sac", "indoor", {"checkpoint": "indoor", "form": "full"}, "form=compact"),
    ],
    ids=str,
)
def test_bad_settings_are_refused(name, scenario, settings, message):
    with pytest.raises(InputError, match=message):
        agents.train(name, scenario, "run", **settings)


def test_weights_are_refused_where_their_numbers_mean_something_else():
    with pytest.raises(InputError, match="slots=1"):
        agents.make("sac", "office", checkpoint="indoor")
    with pytest.raises(InputError, match="num_users=4"):
        agents.make("sac", "dense", checkpoint="indoor")


def test_shipped_prices_close_the_distance_to_drift_plus_penalty():
    names = ("myopic", "drift-plus-penalty", "ppo")
    myopic, tuned, learned = rewards("office", 8, **{name: agents.make(name, "office", threads=1) for name in names})
    assert (learned - myopic) / (tuned - myopic) > 0.9


def test_the_lowest_prices_are_myopic():
    scenario = Scenario.load("office", slots=16, battery_slots=2)
    lowest = agents.from_policy(lambda seen: -np.ones((len(seen), 8)), scenario, "compact", batched=True)
    free, myopic, priced = rewards(
        scenario, 4, lowest=lowest, myopic=agents.make("myopic", scenario), zero=zero(scenario, "compact", 2)
    )
    assert free == pytest.approx(myopic, abs=1e-3) and priced != pytest.approx(myopic, abs=0.1)
