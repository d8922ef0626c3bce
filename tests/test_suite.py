"""The suite: its scores against literal formulas, its anchors against the agents, and whole runs."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import agents
from agents.experiments.suite.method import method_of
from agents.experiments.suite.run import run_suite
from agents.experiments.suite.scores import episode_scores, interquartile_mean, total_of
from agents.experiments.suite.tasks import TASKS, agent_of, anchors, constant_action, rewards_of
from agents.training.checkpoint import PRETRAINED
from polar_env import InputError, Scenario, evaluate
from polar_env.evaluation.statistics import mean_of

POLICIES = """
import agents, polar_env, torch
from polar_env.model.encoding import action_size, observation_size

def make(scenario, name="rzf"):
    if scenario.num_users > 4:
        raise RuntimeError("too many users")
    return agents.make(name, scenario)

class Net(torch.nn.Linear):
    def __init__(self, scenario):
        if scenario.num_users > 4:
            raise polar_env.InputError("Net has four users")
        super().__init__(observation_size(scenario), action_size(scenario))
"""


def summary(folder="out"):
    return pd.read_csv(f"{folder}/summary.csv", keep_default_na=False, na_values=[""]).set_index(["agent", "task"])


@pytest.mark.parametrize("role", ["simple", "classical"])
@pytest.mark.parametrize("task", TASKS)
def test_the_anchors_are_current(task, role):
    """If not, run scripts/suite_anchors.py. Rounding steers a search, so its rewards differ a little between CPUs."""
    pair, scenario = anchors()[task], TASKS[task].scenario
    anchor, episodes = pair[role], 1 if scenario.sequential else 16
    span = pair["classical"].rewards.mean() - pair["simple"].rewards.mean()
    searches = role == "classical" or scenario.sequential
    rewards = rewards_of(anchor.agent, scenario.replace(**anchor.fields), episodes)
    assert len(anchor.rewards) == TASKS[task].episodes and span > 2
    tolerance = 0.25 if scenario.sequential else 0.03 if searches else 0.002
    assert rewards.mean() == pytest.approx(anchor.rewards[:episodes].mean(), abs=tolerance)


def paired_episodes(rng, count):
    """Simple, classical and an agent that scores 0.25. They share the episodes' luck, and the span varies."""
    simple, span = rng.normal(20, 10, count), rng.normal(4, 2, count)
    return simple + span / 4 + rng.normal(0, 0.5, (1, count)), simple, simple + span


def test_a_score_is_the_ratio_of_means_and_its_interval_covers_95_in_100():
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        rewards, simple, classical = paired_episodes(rng, 48)
        score = mean_of(episode_scores(rewards, simple, classical))
        covered.append(score.low < 0.25 < score.high)
    assert score.mean == pytest.approx((rewards.mean() - simple.mean()) / (classical.mean() - simple.mean()))
    assert 0.93 < np.mean(covered) < 0.97
    assert mean_of(episode_scores(classical[None], simple, classical)) == pytest.approx((1, 1, 1))


def test_the_totals_interval_knows_which_errors_are_shared():
    rng = np.random.default_rng(0)
    long, short = rng.normal(1, 1, (1, 4000)), rng.normal(3, 2, (1, 1000))
    total = total_of([long, short])
    assert total.mean == pytest.approx((long.mean() + short.mean()) / 2)
    assert total.high - total.mean == pytest.approx(1.96 * np.sqrt(1 / 4000 + 4 / 1000) / 2, rel=0.06)
    assert total_of([long, long]) == pytest.approx(mean_of(long))
    runs = np.array([[0.0], [1.0], [2.0]]) * np.ones(10)
    assert total_of([runs, runs]).high == pytest.approx(1 + 4.3027 / np.sqrt(3), abs=1e-3)


def test_the_interquartile_mean_drops_the_outer_quarters_and_resamples_within_tasks():
    scores = np.array([[-90, 0.1], [0.2, 0.3], [0.4, 0.9], [1.0, 7.0]])
    found = interquartile_mean(scores)
    assert found.mean == pytest.approx((0.2 + 0.3 + 0.4 + 0.9) / 4)
    assert (found.low, found.high) == pytest.approx((0.3, 0.6))  # Both of the middle tasks' worse runs, or better.
    assert interquartile_mean(np.arange(4.0)[:, None] * np.ones(3)) == pytest.approx((1.5, 1.5, 1.5))


def test_python_objects_are_scored_on_the_episodes_of_evaluate():
    simple, rzf = partial(agent_of, anchors()["indoor"]["simple"].agent), partial(agents.make, "rzf")
    table = run_suite({"simple": simple, "=rzf": rzf, "runs": [simple, rzf]}, ["indoor"], "out")
    rows, alone = table.set_index(["agent", "task"]), evaluate({"rzf": rzf}, "indoor").summary["reward"].item()
    assert rows.loc[("simple", "indoor"), ["score", "score_high"]].tolist() == pytest.approx([0, 0], abs=1e-4)
    assert rows.loc[("=rzf", "indoor"), "reward"] == alone == pytest.approx(29.11, abs=0.005)
    score = (29.11 - 36.26) / (40.05 - 36.26)
    assert rows.loc[("=rzf", "total"), "score"] == pytest.approx(score, abs=0.01)
    assert rows.loc[("runs", "iqm"), "score"] == pytest.approx(score / 2, abs=0.01)
    assert rows.loc[("runs", "total"), "notes"] == "over 1 of the 7 tasks" and ("simple", "iqm") not in rows.index
    assert ("'=rzf", "indoor") in summary().index and len(pd.read_csv("out/episodes.csv")) == 4000
    run_suite({"rzf": rzf}, "indoor", "out")
    assert len(summary()) == 2 and len(summary(next(Path("out").glob("earlier-*")))) == 7


def test_a_refusal_is_a_skip_and_an_error_a_failure_and_neither_has_a_total(cli):
    Path("p.py").write_text(POLICIES.replace(", torch", "").partition("class Net")[0])
    status, printed, _ = cli("suite --agents zf p.py:make,label=mine sac --tasks dense tracking --workers 1 --out out")
    rows = summary()
    assert status == 1 and rows["status"].tolist() == ["played", "skipped", "failed", "skipped", "skipped", "skipped"]
    assert rows.loc[("zf", "dense"), "reward"] == pytest.approx(-218.47, abs=0.005)
    assert "RuntimeError: too many users" in rows.loc[("mine", "dense"), "notes"]
    assert "mine, tracking: a one-step solver cannot choose its pilots" in printed
    assert "no sac weights are shipped" in rows.loc[("sac", "dense"), "notes"]


def test_a_network_is_trained_on_each_task_or_given_a_checkpoint_for_each(cli):
    Path("p.py").write_text(POLICIES)
    Path("runs").mkdir()
    shutil.copy(PRETRAINED / "ppo.indoor.safetensors", "runs/indoor")
    line = "suite --agents p.py:Net,label=net ppo,checkpoint=runs/{task},label=ppo --tasks indoor dense --workers 1"
    assert cli(f"{line} --train-seeds 0 1 --iterations 3 --batch-size 5 --out out")[0] == 0
    rows, stated = summary(), ["runs", "training_episodes", "acted"]
    assert rows.loc[("net", "indoor"), stated].tolist() == [2, 15, "gradient"]
    assert rows.loc[("ppo", "indoor"), stated].tolist() == [1, 150 * 2048, "per-user form"]
    assert rows.loc[("ppo", "indoor"), "reward"] == pytest.approx(39.46, abs=0.005)
    assert rows.loc[("net", "dense"), ["status", "notes"]].tolist() == ["skipped", "Net has four users"]
    assert "no checkpoint at" in rows.loc[("ppo", "dense"), "notes"]


def test_a_policy_is_described_by_what_it_holds_and_states():
    class Policy:
        def __init__(self, **attributes):
            vars(self).update(attributes)

    held = constant_action(Scenario.load("office"), "compact")
    assert method_of(Policy(), None)[:2] == ("full action", None)
    assert method_of(held, None)[:2] == ("compact form", None)
    assert method_of(Policy(inner=held, training_episodes=9), None)[:2] == ("compact form", 9)
    assert method_of(Policy(trained_by_gradient=True), None).acted == "gradient"
    planner = agents.make("price-gnn", "office")
    assert method_of(planner, PRETRAINED / "price-gnn.safetensors")[:2] == ("full action", 240 * 20)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--tasks ofice", "did you mean 'office'"),
        ("--agents rzf,harvest_penalty=0", "frozen"),
        ("--agents rzf,power=equal", "did you mean 'powers'"),
        ("--agents dnn,checkpoint=nowhere/{task}", "no checkpoint at"),
        ("--agents designs.npz", "score it with evaluate"),
        ("--train-seeds 0 1", "no agent is trained"),
        ("--seed 1", "unknown option"),
        ("--episodes 5", "unknown option"),
        ("--redraw", "without a folder"),
        ("--redraw --out nowhere", "does not hold"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, words, message):
    status, _, errors = cli(f"suite {words}")
    assert status == 2 and message in errors and errors.count("\n") == 1 and not Path("results").exists()


def test_the_python_call_refuses_what_it_cannot_use():
    with pytest.raises(InputError, match="takes the scenario"):
        run_suite({"rzf": agents.make("rzf", "indoor")})
    with pytest.raises(InputError, match="workers has no effect"):
        run_suite({"rzf": partial(agents.make, "rzf")}, workers=2)


def test_results_of_format_version_1_are_redrawn_and_newer_ones_refused(cli):
    shutil.copytree(ROOT / "tests/data/formats/suite-v1", "out")
    assert cli("suite --redraw --out out")[0] == 0
    drawn, table = Path("out/plot.png").read_bytes(), pd.read_csv("out/summary.csv")
    table.to_csv("out/summary.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    assert cli("suite --redraw --out out")[0] == 0 and Path("out/plot.png").read_bytes() == drawn
    record = json.loads(Path("out/record.json").read_text())
    Path("out/record.json").write_text(json.dumps(record | {"format_version": 2}))
    assert "upgrade polar-swipt" in cli("suite --redraw --out out")[2]
