import signal
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from helpers import COMMAND, played

import agents
from agents.paper.agent import DnnLearner
from agents.paper.layers import PairMap
from agents.paper.networks import Gnn
from agents.training.checkpoint import PRETRAINED, Checkpoint
from polar_env import PRESETS, InputError, Scenario, evaluate, sample_channels

SMALL = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1)
RECIPE = {"iterations": 6, "validate_every": 2, "validation_episodes": 8, "batch_size": 8}


def test_the_gnn_has_the_papers_size_and_its_pair_map_is_literal():
    assert sum(parameter.numel() for parameter in Gnn(Scenario()).parameters()) == pytest.approx(1.27e6, rel=0.01)
    pairs, users = PairMap(5), torch.randn(2, 3, 5)
    literal = [
        sum(pairs.second(pairs.first(torch.cat([users[:, k], users[:, j]], 1)).relu()) for j in range(3) if j != k) / 2
        for k in range(3)
    ]
    torch.testing.assert_close(pairs.mean_over_neighbours(users), torch.stack(literal, 1))
    assert not pairs.mean_over_neighbours(users[:, :1]).any()


def test_shipped_networks_on_paper_rate():
    summary = evaluate({name: agents.make(name, "paper-rate") for name in ("gnn", "dnn")}, "paper-rate", 2000).summary
    gnn, dnn = summary["sum_rate"]
    assert gnn >= 10 and gnn >= 1.3 * dnn and dnn > 6.5


def test_every_preset_has_weights_and_all_fit_the_budget():
    for preset in (name for name in PRESETS if not Scenario.load(name).sequential):
        for name in ("gnn", "dnn"):
            assert Checkpoint.read(PRETRAINED / f"{name}.{preset}.safetensors").scenario == Scenario.load(preset)
    assert sum(path.stat().st_size for path in PRETRAINED.iterdir()) < 25e6


@pytest.mark.parametrize("users", [1, 7])
def test_gnn_weights_serve_any_number_of_users(users):
    scenario = Scenario.load("paper-rate", num_users=users)
    outcome = played(agents.make("gnn", scenario, checkpoint="paper-rate"), scenario, sample_channels(scenario, 50, 0))
    assert outcome.sum_rate.mean() > 3


def test_missing_weights_give_a_command_that_works(cli):
    scenario = SMALL.replace(x_range_m=(-1, 1), phase_bits=3)
    with pytest.raises(InputError, match="polar-swipt train --agent dnn") as caught:
        agents.make("dnn", scenario)
    command = str(caught.value).split("polar-swipt ")[1]
    assert cli(f"{command} --iterations 2 --out run --tensorboard")[0] == 0
    assert Checkpoint.read(Path("run/weights.safetensors")).scenario == scenario
    assert list(Path("run/tensorboard").iterdir())


def test_bad_checkpoints_are_named():
    good = (PRETRAINED / "dnn.paper.safetensors").read_bytes()
    Path("short").write_bytes(good[:-100])
    Path("flipped").write_bytes(good[:-1] + bytes([good[-1] ^ 1]))
    Path("foreign").write_bytes(safetensors.numpy.save({"a": np.zeros(1)}))
    torch.save({"a": 1}, "pickled")
    for name, scenario, checkpoint, words in [
        *(("dnn", Scenario(), path, "damaged") for path in ("short", "flipped", "foreign", "pickled")),
        ("dnn", Scenario(), "indor", "did you mean 'indoor'"),
        ("gnn", Scenario(), PRETRAINED / "dnn.paper.safetensors", "holds dnn weights"),
        ("dnn", Scenario(num_users=5), "paper", "num_users=4"),
        ("gnn", Scenario(antennas_x=2), "paper", "antennas_x=4"),
    ]:
        with pytest.raises(InputError, match=words):
            agents.make(name, scenario, checkpoint=checkpoint)


def stop_at(iteration):
    def report(row):
        if row["iteration"] == iteration:
            raise KeyboardInterrupt

    return report


@pytest.mark.parametrize("name", ["gnn", "dnn", "unrolled-gnn", "ppo", "sac", "td3"])
def test_an_interrupted_run_ends_as_an_unbroken_one(name):
    recipe = RECIPE | ({"episodes_per_iteration": 32, "updates": 3} if name in ("ppo", "sac", "td3") else {})
    whole = agents.train(name, SMALL, "whole", **recipe)
    with pytest.raises(KeyboardInterrupt):
        agents.train(name, SMALL, "broken", report=stop_at(2), **recipe)
    with pytest.raises(InputError, match="unfinished run with seed=0"):
        agents.train(name, SMALL, "broken", seed=1, **recipe)
    rows = []
    assert agents.train(name, SMALL, "broken", report=rows.append, **recipe).read_bytes() == whole.read_bytes()
    assert [row["iteration"] for row in rows] == [4, 6]
    curves = [pd.read_csv(f"{run}/curve.csv").drop(columns="seconds") for run in ("whole", "broken")]
    pd.testing.assert_frame_equal(*curves)
    assert Checkpoint.read(whole).details["validation_reward"] == pytest.approx(curves[0]["validation_reward"].max())
    with pytest.raises(InputError, match="--overwrite"):
        agents.train(name, SMALL, "whole", **recipe)


def test_overwriting_replaces_another_run_and_then_resumes_its_own():
    for seed in (0, 1):
        with pytest.raises(KeyboardInterrupt):
            agents.train("dnn", SMALL, "run", seed=seed, overwrite=True, report=stop_at(2), **RECIPE)
    rows = []
    weights = agents.train("dnn", SMALL, "run", seed=1, overwrite=True, report=rows.append, **RECIPE)
    assert [row["iteration"] for row in rows] == [4, 6]
    assert Checkpoint.read(weights).recipe["seed"] == 1


def test_a_killed_command_resumes(cli):
    line = "train --agent dnn --iterations 600 --out run"
    with subprocess.Popen([COMMAND, *line.split()], stdout=subprocess.PIPE, text=True) as process:
        assert "iteration 50/600" in process.stdout.readline()
        process.send_signal(signal.SIGKILL)
    status, out, _ = cli(line)
    assert status == 0 and "iteration 50/" not in out
    curve = pd.read_csv("run/curve.csv")
    assert curve["iteration"].tolist() == list(range(50, 601, 50))
    assert curve["validation_reward"].iloc[-1] > curve["validation_reward"].iloc[0] + 1


def test_a_collapse_stops_training_and_keeps_the_best_weights(monkeypatch):
    objective = DnnLearner.objective
    monkeypatch.setattr(
        DnnLearner,
        "objective",
        lambda self, step: objective(self, step) if step < 3 else (torch.tensor(np.nan), np.nan),
    )
    with pytest.raises(InputError, match=r"iteration 3: the loss is not finite; the best weights are kept"):
        agents.train("dnn", SMALL, "run", **RECIPE)
    assert Checkpoint.read(Path("run/weights.safetensors")).details["iteration"] == 2


@pytest.mark.parametrize("name", ["dnn", "ppo", "td3"])
def test_an_absurd_learning_rate_gets_a_message(name):
    recipe = RECIPE | ({} if name == "dnn" else {"episodes_per_iteration": 32})
    with pytest.raises(InputError, match="loss is not finite"):
        agents.train(name, SMALL, "run", learning_rate=1e30, **recipe)
