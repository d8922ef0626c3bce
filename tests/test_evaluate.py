import json
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, played
from scipy import stats

import agents
from polar_env import InputError, Results, Scenario, evaluate, sample_channels
from polar_env.evaluation.figure import comparison
from polar_env.evaluation.statistics import mean_of, share_of
from polar_env.storage import write_files

POLICIES = """
import sys
import numpy as np
import agents

class Vandal:
    def __init__(self, scenario):
        self.inner = agents.make("rzf", scenario)
    def act(self, observation):
        assert observation.ndim == 1
        action = self.inner.act(observation)
        observation[:] = 0
        return action

class Raises(Vandal):
    calls = 0
    def act(self, observation):
        self.calls += 1
        return super().act(observation) if self.calls < 8 else 1 / 0

class NanRow(Vandal):
    batched = True
    def act(self, observations):
        actions = self.inner.act(observations)
        actions[2, 0] = np.nan
        return actions

class Short(Vandal):
    def act(self, observation):
        return [0.0]

def exits(scenario):
    sys.exit(0)
"""


def compared(*names):
    return {name: agents.make(name, "indoor") for name in names}


def test_the_summary_matches_scipy_and_the_figure():
    results = evaluate(
        compared("mrt", "rzf", "unrolled-gnn"), "indoor", 50, 3, reference="unrolled-gnn", priced_bound=False
    )
    scenario, summary = results.scenario, results.summary.set_index("agent")
    channels = sample_channels(scenario, 50, 3, "evaluation")
    rzf, best = (played(agents.make(name, scenario), scenario, channels) for name in ("rzf", "unrolled-gnn"))
    row = summary.loc["rzf"]
    for name, values in (
        ("reward", rzf.reward),
        ("sum_rate", rzf.sum_rate),
        ("gap_to_best", best.reward - rzf.reward),
    ):
        interval = stats.ttest_1samp(values, 0).confidence_interval()
        assert row[[name, f"{name}_low", f"{name}_high"]].tolist() == pytest.approx([values.mean(), *interval])
    wilson = stats.binomtest(int(rzf.feasible.sum()), 50).proportion_ci(method="wilson")
    assert row[["feasible_low", "feasible_high"]].tolist() == pytest.approx(list(wilson))
    assert row["feasible_where_solved"] == pytest.approx(rzf.feasible[best.feasible].mean())
    assert row["share_of_reference"] == pytest.approx(rzf.reward.mean() / best.reward.mean())
    assert row["decision_s_low"] <= row["decision_s"] <= row["decision_s_high"]
    plotted = [container.lines[0].get_xdata()[0] for container in comparison(results).axes[0].containers]
    assert plotted == summary["reward"].tolist()


def test_training_seeds_widen_an_interval():
    values = np.random.default_rng(0).normal(size=(1, 400))
    one, three = mean_of(values), mean_of(values + np.array([[-1], [0], [1]]))
    assert three.high - three.mean == pytest.approx(np.hypot(one.high - one.mean, 4.3027 / 3**0.5), rel=1e-3)
    assert share_of(np.ones((1, 10), bool)) == pytest.approx((1, 0.7225, 1), abs=1e-3)


def test_results_depend_on_neither_chunks_nor_the_agents_order():
    names = ["random", "rzf", "gnn", "unrolled-gnn"]
    first = evaluate(compared(*names), "indoor", 30).episodes
    second = evaluate(compared(*reversed(names)), "indoor", 30, chunk_size=7).episodes
    first, second = (
        table.astype({"agent": str}).set_index(["agent", "episode"]).sort_index() for table in (first, second)
    )
    pd.testing.assert_frame_equal(first, second, rtol=1e-4, atol=1e-4)


def test_memory_grows_only_by_the_results(monkeypatch):
    monkeypatch.setattr("polar_env.evaluation.recorder.keep_freed_blocks", lambda size_bytes: None)
    peaks = []
    for episodes in (1000, 10_000):
        tracemalloc.start()
        evaluate(compared("rzf"), "indoor", episodes)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 9000 * 150


def test_failing_policies_are_named_and_the_rest_are_written(cli):
    Path("mine.py").write_text(POLICIES)
    Path("broken.py").write_text("import not_installed")
    names = [f"mine.py:{name}" for name in ("Vandal", "Raises", "NanRow", "Short", "exits")]
    status, _, errors = cli("evaluate --episodes 10 --out out --agents", *names, "broken.py:make", "mine:Vandal", "rzf")
    assert status == 1
    for words in (
        "Raises failed in episode 7: ZeroDivisionError",
        "NanRow failed in episode 2: the action must be finite",
        "Short failed in episode 0: the action must have shape (172,)",
        "exits failed before episode 0: SystemExit",
        "broken.py:make failed before episode 0: ModuleNotFoundError",
    ):
        assert words in errors
    summary = pd.read_csv("out/summary.csv")
    assert summary["agent"].tolist() == ["mine.py:Vandal", "mine:Vandal", "rzf"]
    assert summary["reward"].tolist() == pytest.approx([summary["reward"][2]] * 3)
    assert len(json.loads(Path("out/record.json").read_text())["failures"]) == 5


def test_the_script_writes_everything_and_keeps_earlier_results(cli):
    line = (
        "--scenario Paper --num_users 3 --noise-dbm -6.5e1 --x-range-m -30 30 --episodes 20 --seed 4 --out out --agents"
    )
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/evaluate.py", *line.split(), "rzf", "--reference", "mrt"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Most draws are infeasible" in done.stdout and "n/a" in done.stdout
    record = json.loads(Path("out/record.json").read_text())
    assert Scenario(**record["scenario"]) == Scenario(num_users=3, noise_dbm=-65, x_range_m=(-30, 30))
    assert (record["seed"], record["versions"]["numpy"]) == (4, np.__version__)
    assert len(pd.read_csv("out/episodes.csv")) == 40
    assert Path("out/figure.png").read_bytes().startswith(b"\x89PNG")
    assert cli(f"evaluate {line} zf")[0] == 2
    assert pd.read_csv("out/summary.csv")["agent"].tolist() == ["rzf", "mrt"]
    assert cli(f"evaluate {line} zf --overwrite --no-figures")[0] == 0
    assert [cli("evaluate --agents zf --episodes 1 --no-figures")[0] for _ in range(2)] == [0, 0]
    assert len(list(Path("results").iterdir())) == 2


def test_names_stay_text():
    names = ["=cmd", r"$\x_1$", "[bold]_a", '_5%d, "b"']
    results = evaluate({name: agents.make("mrt") for name in names}, episodes=4)
    results.save("out")
    for table in ("summary", "episodes"):
        assert pd.read_csv(f"out/{table}.csv")["agent"].unique().tolist() == ["'=cmd", *names[1:]]
    assert all(name in str(Results.load("out")) for name in names)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("evalute", "did you mean 'evaluate'"),
        ("evaluate --agents rzff", "did you mean 'rzf'"),
        ("evaluate --scenario indor", "did you mean 'indoor'"),
        ("evaluate --num-user 3", "did you mean '--num-users'"),
        ("evaluate --max-power-dbm -inf", "finite"),
        ("evaluate --episodes 0", "episodes"),
        ("evaluate --episodes many", "episodes"),
        ("evaluate --seed -1", "seed"),
        ("evaluate --agents rzf RZF", "twice"),
        ("evaluate --agents gone.py:make", "no policy file"),
        ("evaluate --agents gone:make", "no module"),
        ("evaluate --agents json:lods", "did you mean 'loads'"),
        (
            "evaluate --agents gnn --num-users 5",
            "polar-swipt train --agent gnn --scenario paper --num-users 5",
        ),
        ("evaluate --agents rzf --out file/inside", "cannot write"),
        ("evaluate --agents dnn,seed=1 dnn,seed=2", "seed= has no effect"),
        ("evaluate --agents rzf --device cuda", "--device has no effect"),
        ("evaluate --agents rzf --timeout 5", "--timeout has no effect"),
        ("evaluate --agents rzf --channels-gain-db -70", "--channels"),
        ("evaluate --agents wmmse,iterations=1,iterations=2", "twice"),
        ("evaluate --agents gone.mat", "no file"),
        ("evaluate --agents rzf --save-designs csv", "npz"),
        ("train", "agent is required"),
        ("train --agent gnn --form full", "unknown field 'form'"),
        ("sweep --vary max_power=1,2", "did you mean 'max_power_dbm'"),
        ("sweep --vary num_users=2,2.0", "differ"),
        ("sweep --vary num_users", "--vary takes"),
        ("sweep --scheduler pigeon://nowhere", "scheduler"),
        ("reproduce --figures fig3", "unknown figure"),
        ("channels --out x.txt", "end in"),
        ("benchmark --sizes 999x4", "num_users"),
    ],
)
def test_bad_input_gets_one_line(cli, line, words):
    Path("file").touch()
    status, _, errors = cli(line)
    assert status == 2 and words in errors and errors.count("\n") == 1


def test_a_full_disk_loses_no_earlier_file(monkeypatch):
    write_files(Path(), {"a": b"old", "b": b"old"})
    write_bytes = Path.write_bytes

    def fill(path, content):
        write_bytes(path, content[:1] if content == b"too much" else content)
        if content == b"too much":
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill)
    with pytest.raises(OSError, match="No space"):
        write_files(Path(), {"a": b"too much", "b": b"new"})
    assert {path.name: path.read_bytes() for path in Path().iterdir()} == {"a": b"old", "b": b"old"}


@pytest.mark.parametrize("name", ["rzf", "gnn", "ppo"])
def test_an_agent_made_for_another_preset_is_refused(name):
    with pytest.raises(InputError, match=r"made for the scenario \(indoor\), not for \(paper\)"):
        evaluate({"forgetful": agents.make(name, "indoor")}, episodes=2)


def test_an_agent_made_for_other_settings_is_marked():
    class Holder:
        def __init__(self, scenario):
            self.inner = agents.make("rzf")

        def act(self, observation):
            return self.inner.act(observation)

    noisy = Scenario.load("indoor", estimation_nmse_db=-10)
    made = {"robust": agents.make("rzf", noisy), "holder": Holder} | compared("rzf", "gnn")
    summary = evaluate(made, noisy, 20).summary
    assert summary["notes"].tolist() == [
        "",
        *(f"made for another scenario ({x})" for x in ("paper", "indoor", "indoor")),
    ]
    assert summary["reward"][0] > summary["reward"][2]
    assert evaluate(compared("rzf"), Scenario.load("indoor", slots=2), 2).summary["notes"].item() == ""
