"""A user's torch network gets all that `gnn` gets."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import DATA, ROOT
from torch import nn

import agents
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario, evaluate, load_plugin, observation_from_channels, sample_channels, score
from polar_env.data.sampler import ChannelSampler, generator
from polar_env.model.objectives import OBJECTIVES

SMALL = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1)
TIMED = Scenario.load("office", num_users=2, antennas_x=2, antennas_z=1, slots=6)
TINY = SMALL.replace(num_users=1, antennas_x=1)
FLAGS = "--scenario indoor --num-users 2 --antennas-x 2 --antennas-z 1"
RECIPE = {"iterations": 6, "validate_every": 2, "validation_episodes": 8, "batch_size": 8}
OBSERVATIONS = observation_from_channels(sample_channels(SMALL, 5, 0))


class Awkward(nn.Module):
    """All that makes a network's state more than its float parameters."""

    def __init__(self, scenario, width=12):
        super().__init__()
        self.layers = nn.Sequential(nn.LazyLinear(int(width)), nn.BatchNorm1d(int(width)), nn.Dropout(0.3))
        self.last = nn.Linear(int(width), 18, dtype=torch.cfloat)
        self.frozen = nn.Parameter(torch.randn(18), requires_grad=False)
        self.unsaved = torch.tensor(np.random.normal(size=18)) + torch.randn(18)
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))
        self.register_buffer("steps", torch.tensor(0))

    def forward(self, observations):
        self.steps += self.training
        return (self.last(self.layers(observations).cfloat()).real + self.frozen + self.unsaved).tanh()


class Recurrent(nn.Module):
    def __init__(self, scenario):
        super().__init__()
        self.cell = nn.LSTMCell(38, 18)

    def reset(self):
        self.state = None

    def forward(self, observations):
        self.state = self.cell(observations, self.state)
        return self.state[0]


def stop_at_two(row):
    if row["iteration"] == 2:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("network", "scenario", "more"),
    [(Awkward, SMALL, {}), (Awkward, SMALL, {"optimiser": "soap"}), (Recurrent, TIMED, {"horizon": 4})],
)
def test_an_interrupted_run_ends_as_an_unbroken_one(network, scenario, more):
    state = torch.get_rng_state()
    whole = agents.train(network, scenario, "whole", **RECIPE | more)
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(KeyboardInterrupt):
        agents.train(network, scenario, "broken", report=stop_at_two, **RECIPE | more)
    torch.manual_seed(99)
    assert agents.train(network, scenario, "broken", **RECIPE | more).read_bytes() == whole.read_bytes()


def test_the_agent_is_the_network_that_was_validated():
    saved = Checkpoint.read(agents.train(Awkward, SMALL, "run", seed=3, network_options={"width": 5}, **RECIPE))
    assert saved.tensors["steps"] == saved.tensors["layers.1.num_batches_tracked"] == saved.details["iteration"]
    agent, draws = (
        agents.make(Awkward, SMALL, checkpoint="run"),
        ChannelSampler(SMALL, generator(0, "validation")).draw(8),
    )
    reward = score(SMALL, draws.channels, agent.act(draws.observations)).reward.mean()
    assert reward == pytest.approx(saved.details["validation_reward"], rel=1e-5)
    np.testing.assert_allclose(agent.act(OBSERVATIONS[2]), agent.act(OBSERVATIONS)[2], atol=1e-6)
    rows = []
    agents.train(Awkward, SMALL, "tuned", checkpoint="run", seed=4, report=rows.append, **RECIPE | {"learning_rate": 9})
    tuned = Checkpoint.read(Path("tuned/weights.safetensors"))
    assert (rows[0]["iteration"], tuned.details["build_seed"], tuned.recipe["network_options"]) == (0, 3, {"width": 5})
    for network, options, words in [
        (Awkward, {"checkpoint": "run", "width": 6}, "not with width=6"),
        (Awkward, {}, "needs weights"),
        (Recurrent, {"checkpoint": "run"}, "holds Awkward weights"),
        (Awkward(SMALL), {}, "give the class itself"),
    ]:
        with pytest.raises(InputError, match=words):
            agents.make(network, SMALL, **options)


def test_a_one_step_network_acts_on_the_channels_of_a_sequential_scenario():
    agents.train(Awkward, SMALL, "run", **RECIPE)
    alone, in_time = (agents.make(Awkward, scenario, checkpoint="run") for scenario in (SMALL, TIMED))
    np.testing.assert_array_equal(in_time.act(np.c_[OBSERVATIONS, np.ones((5, 4))]), alone.act(OBSERVATIONS))
    np.testing.assert_array_equal(in_time.act(OBSERVATIONS), alone.act(OBSERVATIONS))


def test_memory_lasts_until_reset():
    agents.train(Recurrent, TIMED, "run", **RECIPE)
    agent, observations = agents.make(Recurrent, TIMED, checkpoint="run"), np.ones((2000, 38), np.float32)
    first, second = agent.act(observations), agent.act(observations)
    agent.reset()
    assert np.array_equal(agent.act(observations), first) and not np.allclose(first, second)


def test_a_rollouts_gradient_crosses_slots():
    """The network can only choose its split in the first slot. Harvesting then costs rate, and pays only later."""
    scenario = TIMED.replace(
        num_users=1, slots=4, battery_slots=4, blockage_db=0, rate_threshold=0, harvest_threshold_dbm=-25
    )

    class FirstSlot(nn.Module):
        def __init__(self, scenario):
            super().__init__()
            self.split = nn.Parameter(torch.zeros(()))

        def reset(self):
            self.slot = 0

        def forward(self, observations):
            self.slot += 1
            split = self.split if self.slot == 1 else 1 + 0 * self.split
            return torch.cat([torch.ones(10), split[None]]).expand(len(observations), -1)

    splits = [
        Checkpoint.read(agents.train(FirstSlot, scenario, f"run{horizon}", horizon=horizon, **RECIPE)).tensors["split"]
        for horizon in (1, 4)
    ]
    assert splits[0] > 0 > splits[1]


@pytest.mark.parametrize(
    ("forward", "words"),
    [
        (
            lambda self, x: self.layer(x)[:, :5],
            r"Faulty must return a real tensor of actions \[2, 18\], got .*\[2, 5\]",
        ),
        (lambda self, x: (self.layer(x), 1), "got tuple"),
        (lambda self, x: self.layer(x).detach(), "carry no gradient"),
        (lambda self, x: self.layer(x) * torch.nan, "Faulty returns NaN"),
        (lambda self, x: self.layer(x[:, 1:]), r"Faulty failed at test_users_network.py, line \d+: RuntimeError"),
        (lambda self, x: self.layer(x) + self.layer(x).repeat(1, 10**5).exp().mean(), "batch_size must be at most"),
    ],
)
def test_a_faulty_network_is_named(forward, words):
    def build(self, scenario):
        nn.Module.__init__(self)
        self.layer = nn.Linear(34, 18)

    with pytest.raises(InputError, match=words):
        agents.train(
            type("Faulty", (nn.Module,), {"__init__": build, "forward": forward}), SMALL, "run", batch_size=200
        )
    assert not Path("run/weights.safetensors").exists()


@pytest.mark.parametrize("out", ["indoor", "a, b=c/it's,label=x"])
def test_the_manuals_network_learns_and_the_hint_evaluates_it(cli, out):
    example = next(
        code
        for code in re.findall(r"```python\n(.*?)```", (ROOT / "docs/training.md").read_text(), re.DOTALL)
        if "class Net(" in code
    )
    assert len(example.splitlines()) <= 30
    Path("net.py").write_text(example)
    status, printed, _ = cli(f"train --agent net.py:Net,width=32 {FLAGS} --iterations 100 --out", out)
    rewards = pd.read_csv(f"{out}/curve.csv")["training_reward"]
    assert status == 0 and rewards.iloc[1] > rewards.iloc[0] + 1
    assert cli("", *shlex.split(printed.split("polar-swipt ")[-1]), "--episodes", "200", "--out", "scores")[0] == 0
    assert pd.read_csv("scores/summary.csv")["reward"].item() > rewards.iloc[0]


def test_a_run_is_not_resumed_with_an_edited_network(cli, monkeypatch):
    code = "import torch\nclass Net(torch.nn.Linear):\n    def __init__(self, s):\n        super().__init__(34, 18)\n"
    line = f"train --agent net.py:Net {FLAGS} --iterations 4 --validate-every 2 --out run"
    Path("net.py").write_text(code)
    with monkeypatch.context() as patch:
        patch.setattr("rich.progress.Progress.update", lambda *_, **__: stop_at_two({"iteration": 2}))
        assert cli(line)[0] == 130
    Path("net.py").write_text(code + "    def forward(self, x):\n        return -super().forward(x)\n")
    assert "before it was edited" in cli(line)[2]
    Path("net.py").write_text(code)
    assert "iteration 2/4" not in (out := cli(line)[1]) and "iteration 4/4" in out


SOURCES = {
    "net.py": """
import torch
from own_layers import squash

SLOPE = 0.5

class Net(torch.nn.Linear):
    def __init__(self, scenario):
        super().__init__(34, 18)
        self.activation = torch.nn.ReLU()

    def forward(self, x):
        return squash(SLOPE * super().forward(self.activation(x)))

x = "unrelated"
""",
    "own_layers.py": "def squash(x):\n    return x.tanh()\n",
    "plugin.py": """
import polar_env

SETTINGS = {}
SETTINGS["share"] = 0.4

def scaled(factor):
    return lambda scenario, rates, *_: factor * SETTINGS["share"] * rates.sum(-1)

polar_env.register_objective("own", scaled(1.0))
""",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "edited"),
    [
        ("net.py", "ReLU", "Tanh", "the network Net"),
        ("net.py", "0.5", "0.25", "the network Net"),
        ("own_layers.py", "tanh", "sin", "the network Net"),
        ("plugin.py", "0.4", "0.25", "the objective 'own'"),
        ("plugin.py", "1.0", "0.75", "the objective 'own'"),
        ("net.py", "unrelated", "as unrelated", None),
        ("net.py", "    def forward", "    # A comment.\n\n    def forward", None),
    ],
)
def test_an_edit_marks_the_weights_and_stops_a_resume(monkeypatch, tmp_path, file, old, new, edited):
    def loaded():
        load_plugin("plugin.py")
        sys.modules.pop("own_layers", None)
        return runpy.run_path(str(tmp_path / "net.py"), run_name="net")["Net"], SMALL.varied(objective="own")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(OBJECTIVES, "entries", OBJECTIVES.entries.copy())
    for name, text in SOURCES.items():
        Path(name).write_text(text)
    with pytest.raises(KeyboardInterrupt):
        agents.train(*loaded(), "run", report=stop_at_two, **RECIPE)
    Path(file).write_text(SOURCES[file].replace(old, new))
    network, scenario = loaded()
    notes = evaluate({"mine": agents.make(network, scenario, checkpoint="run")}, scenario, 2).outcomes["mine"].notes
    assert list(notes[1:]) == ([f"{edited} has been edited since these weights were trained"] if edited else [])
    if edited:
        with pytest.raises(InputError, match="before it was edited"):
            agents.train(network, scenario, "run", **RECIPE)
    else:
        assert Checkpoint.read(agents.train(network, scenario, "run", **RECIPE)).finished


def test_runs_of_format_versions_2_and_3_resume_and_the_later_one_knows_its_code():
    network = runpy.run_path(str(DATA / "formats/network.txt"), run_name="net")["Net"]
    for version in (2, 3):
        run = shutil.copytree(DATA / f"formats/network-run-v{version}", f"run{version}")
        edited = type("Net", (network,), {"forward": lambda self, x: -network.forward(self, x)})
        for candidate, count in ((network, 1), (edited, version - 1)):
            assert len(agents.make(candidate, TINY, checkpoint=run).checkpoint_notes) == count
        agents.train(network, TINY, run, **RECIPE)
        assert pd.read_csv(f"{run}/curve.csv")["iteration"].tolist() == [2, 4, 6]
