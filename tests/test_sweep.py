"""Whole sweeps, on Dask clusters that each test starts on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import COMMAND

from agents.experiments.commands import reproduce
from agents.experiments.sweep import dispatch
from polar_env import Scenario, sample_channels

POLICY = """
import os, agents

def make(scenario):
    from helper import NAMES
    return agents.make(NAMES[int(open("w.txt").read()) if os.path.exists("w.txt") else 0], scenario)
"""
NETWORK = """
import torch
from polar_env.model.encoding import action_size, observation_size

class Net(torch.nn.Sequential):
    def __init__(self, scenario, width):
        first = torch.nn.Linear(observation_size(scenario), int(width))
        super().__init__(first, torch.nn.Linear(int(width), action_size(scenario)), torch.nn.Tanh())
"""
PLUGIN = """
import polar_env

def scaled(scenario, rates, harvested_w, transmit_w, factor=1.0):
    return factor * rates.sum(-1)

polar_env.register_objective("scaled", scaled)
"""
SMALL = "--scenario indoor --num-users 2 --antennas-z 1"


@pytest.fixture
def policies():
    """Two projects whose modules have the same names."""
    for folder, names in (("v1", ["rzf", "mrt"]), ("v2", ["zf", "random"])):
        Path(folder).mkdir()
        Path(folder, "p.py").write_text(POLICY)
        Path(folder, "helper.py").write_text(f"NAMES = {names}")


def summary(folder, name="summary"):
    table = pd.read_csv(f"{folder}/{name}.csv")
    return table.drop(columns=table.filter(like="decision_s").columns)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def started(stack, words, **keywords):
    process = subprocess.Popen(words, text=True, **keywords)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def sweeping(stack, line):
    return started(stack, [COMMAND, "sweep", *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def test_a_shared_cluster_gives_the_results_of_evaluate_and_may_be_lost(cli, policies):
    np.save("g.npy", sample_channels(Scenario.load("indoor", num_users=2, antennas_z=1), 6, 0))
    Path("w.txt").write_text("1")
    Path("net.py").write_text(NETWORK)
    Path("plugin.py").write_text(PLUGIN)
    Path("hangs.py").write_text(f"import time\ndef make(_): open({str(Path.cwd() / 'hung')!r}, 'w'); time.sleep(600)")
    shared = f"{SMALL} --channels g.npy --agents rzf v1/p.py:make v2/p.py:make"
    own = f"{SMALL} --plugin plugin.py --objective scaled --iterations 2 --validation-episodes 4"
    with ExitStack() as stack:

        def dask(folder, words):
            Path(folder).mkdir()
            command = [Path(COMMAND).with_name("dask"), *words.split(), "--host", "127.0.0.1", "--no-dashboard"]
            return started(
                stack, [*command, "--dashboard-address", "127.0.0.1:0"], cwd=folder, stderr=subprocess.DEVNULL
            )

        scheduler, address_file = (
            dask("scheduler", "scheduler --port 0 --scheduler-file a.json"),
            Path("scheduler/a.json"),
        )
        wait_for(lambda: address_file.exists() and address_file.read_text().endswith("}"))
        address = json.loads(address_file.read_text())["address"]
        dask("worker", f"worker {address} --nthreads 1 --no-nanny --local-directory .")
        lines = {
            "own": f"{own} --agents net.py:Net,width=3 --vary factor=1,3 --train-seeds 0 1 --episodes 4",
            "first": f"{shared} --include w.txt --vary max_power_dbm=25,30",
        }
        others = [sweeping(stack, f"{line} --scheduler {address} --out {out}") for out, line in lines.items()]
        assert cli(f"sweep {shared} --include w.txt --scheduler {address} --out second")[0] == 0
        assert [other.wait() for other in others] == [0, 0], [other.communicate() for other in others]
        assert "3 of 3 jobs" in cli(f"sweep {shared} --include w.txt --resume --out second")[1]
        assert not list(Path("worker").rglob("g.npy"))
        for is_last in (False, True):  # The only worker is freed when a sweep that hangs is killed.
            last = sweeping(stack, f"--agents hangs.py:make --scheduler {address} --out lost")
            wait_for(Path("hung").exists)
            if not is_last:
                last.kill()
                Path("hung").unlink()
        assert "another run is writing" in cli("sweep --out lost")[2]
        scheduler.kill()
        errors = last.communicate()[1]
        assert last.returncode == 2 and "Traceback" not in errors and "lost the scheduler" in errors.splitlines()[-1]
    assert cli(f"evaluate {shared} --out alone")[0] == 0
    pd.testing.assert_frame_equal(summary("second"), summary("alone"), check_exact=True)
    assert summary("first")["reward"][3:].tolist() == summary("alone")["reward"].tolist()
    assert summary("alone")["reward"].nunique() == 3
    seeds = summary("own", "seeds")
    assert seeds["run"].tolist() == [0, 1, 0, 1] and seeds["reward"].nunique() == 4
    assert np.allclose(seeds["objective"], seeds["factor"] * seeds["sum_rate"])
    Path("plugin.py").unlink()
    assert cli("sweep --redraw --metric objective --out own")[0] == 0
    assert cli("sweep --out alone")[0] == 2


def test_users_jobs_are_redone_and_earlier_tables_are_kept(cli, policies):
    line = f"sweep {SMALL} --agents mrt v1/p.py:make --vary max_power_dbm=25,30 --episodes 10 --workers 1 --out out"
    assert "0 of 4 jobs" in cli(line)[1]
    first = summary("out")
    assert "4 of 4 jobs" in cli(f"{line} --resume")[1]
    Path("w.txt").write_text("1")
    output = cli(line)[1]
    assert "2 of 4 jobs" in output and "Redoing 2 saved jobs that run your code" in output
    assert (
        first["reward"].nunique() == 4 and summary("out")["reward"].tolist() == first["reward"][[0, 0, 2, 2]].tolist()
    )
    (earlier,) = Path("out").glob("earlier-*")
    pd.testing.assert_frame_equal(summary(earlier), first)
    plot = Path("out/plot.png").read_bytes()
    Path("out/plot.png").unlink()
    assert cli("sweep --redraw --out out")[0] == 0 and Path("out/plot.png").read_bytes() == plot


def test_an_edit_saved_during_a_sweep_fails_it_and_its_curve_has_one_version(cli):
    Path("helper.py").write_text("NAME = 'mrt'")
    Path("p.py").write_text("""
import os, pathlib, agents, helper
def make(scenario):
    if os.path.exists("first"):
        pathlib.Path("helper.py").write_text("NAME = 'rzf'")
    pathlib.Path("first").touch()
    return agents.make(helper.NAME, scenario)
""")
    line = f"sweep {SMALL} --agents p.py:make mrt --vary max_power_dbm=20,25,30 --episodes 4 --workers 1 --out out"
    status, _, errors = cli(line)
    assert status == 1 and errors.count("helper.py changed while the sweep ran") == 2
    rewards = summary("out").pivot(index="max_power_dbm", columns="agent", values="reward").dropna()
    assert rewards["p.py:make"].item() == rewards["mrt"].item()


def test_a_closed_pipe_stops_nothing():
    Path("p.py").write_text("import agents\nmake = lambda s: print('x', flush=True) or agents.make('mrt', s)")
    line = f"{SMALL} --agents p.py:make --episodes 2 --workers 1 --out out"
    with ExitStack() as stack:
        process = sweeping(stack, line)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert len(summary("out")) == 1


def test_a_file_trains_agents_over_seeds_on_a_grid(cli):
    Path("study").mkdir()
    Path("study/s.toml").write_text('preset = "indoor"\nantennas_z = 1')
    text = """\ufeffscenario = "s.toml"
    agents = ["DNN,label==cmd $x_1$", "rzf,polarization=Slant"]
    episodes = 8.0
    train_seeds = [0, 1]
    [recipe]
    iterations = 2
    validation_episodes = 4
    [vary]
    num_users = [1, 2.0]
    phase_bits = ["none", 2]
    """
    Path("study/sweep.toml").write_bytes(text.replace("\n", "\r\n").encode())
    line = "sweep study/sweep.toml --seed 3 --out out"
    assert cli(f"{line} --workers 1")[0] == 0
    table, curves, seeds = summary("out"), pd.read_csv("out/curves.csv"), summary("out", "seeds")
    assert table["agent"].tolist() == ["'=cmd $x_1$", "rzf,polarization=Slant"] * 4
    assert table["num_users"].tolist() == [1] * 4 + [2] * 4 and table["phase_bits"][1:3].tolist() == ["none", "2"]
    assert curves["train_seed"].tolist() == seeds["run"].tolist() == [0, 1] * 4
    assert np.allclose(seeds["reward"].to_numpy().reshape(4, 2).mean(1), table["reward"][::2])
    assert cli(f"{line} --redraw --convergence")[0] == 0


def test_sequential_scenarios_marked_checkpoints_and_an_objective_as_a_field(cli):
    line = "sweep --scenario office --slots 6 --agents rzf gnn,checkpoint=indoor --episodes 3 --metric outage_rate"
    status, output, _ = cli(f"{line} --vary battery_slots=0,20 objective=sum-rate,min-rate --workers 1 --out out")
    table = summary("out")
    assert status == 0 and "* gnn,checkpoint=indoor: trained on another scenario" in output
    assert (
        table["notes"].str.contains("another scenario", na=False).tolist() == [False, True] * 4
        and table["drop_rate"].between(0, 1).all()
    )
    assert table["outage_rate"][1] > 0 == table["outage_rate"][5]  # Half of that battery outlasts the episode.
    assert (table["objective"] < table["sum_rate"] - 1e-3).tolist() == (
        table["scenario_objective"] == "min-rate"
    ).tolist()


def test_a_dead_job_is_retried_and_failing_and_stalling_ones_are_named(cli, monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_NOTICE_S", 0.2)
    Path("fragile.py").write_text("""
import os, pathlib, time, agents
def make(scenario):
    if scenario.num_users == 2 and not os.path.exists("died"):
        pathlib.Path("died").touch()
        os.kill(os.getpid(), 9)
    assert scenario.num_users != 3, "not three"
    if scenario.num_users == 4:
        time.sleep(0.5)
        os._exit(0)
    return agents.make("rzf", scenario)
""")
    status, _, errors = cli(
        "sweep --agents fragile.py:make rzf --vary num_users=2,3,4 --episodes 5 --workers 1 --out out"
    )
    assert status == 1 and "fragile.py:make num_users=3: before episode 0: AssertionError: not three" in errors
    assert (
        "for fragile.py:make num_users=4" in errors and "num_users=4: it ended its process with exit status 0" in errors
    )
    table = summary("out")
    assert table["agent"].tolist() == ["fragile.py:make", *["rzf"] * 3] and table["reward"][0] == table["reward"][1]


def test_a_killed_driver_leaves_no_process_listened_on_loopback_and_resumes(cli):
    Path("waits.py").write_text("""
import os, pathlib, time, agents
def make(scenario):
    if scenario.max_power_dbm == 31 and not os.path.exists("go"):
        pathlib.Path("waiting").touch()
        time.sleep(600)
    return agents.make("rzf", scenario)
""")
    line = f"{SMALL} --agents waits.py:make --vary max_power_dbm=30,31,32 --episodes 4 --workers 2 --out out"
    with ExitStack() as stack:
        driver = sweeping(stack, line)
        wait_for(lambda: Path("waiting").exists() and list(Path("out/jobs").glob("[!.]*.json")))
        family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        hosts = {socket.laddr.ip for each in family for socket in connections(each) if socket.status == "LISTEN"}
    assert hosts == {"127.0.0.1"}
    wait_for(lambda: all(map(is_gone, family)), 30)
    saved = {path: path.stat().st_mtime_ns for path in Path("out/jobs").glob("[!.]*.json")}
    Path("go").touch()
    Path("out/jobs/.partial-1-left.npz").touch()
    assert f"{len(saved)} of 3 jobs" in cli(f"sweep {line} --workers 1 --resume")[1]
    assert all(path.stat().st_mtime_ns == modified for path, modified in saved.items())
    assert summary("out")["reward"].is_monotonic_increasing and len(summary("out")) == 3
    assert not list(Path("out").rglob(".partial-*"))


def connections(process):
    try:
        return process.net_connections()
    except psutil.NoSuchProcess:
        return []


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_quick_figure_says_so_and_a_missing_extra_is_named(cli, monkeypatch):
    Path("one.toml").write_text("[vary]\nnum_users = [1, 2]")
    monkeypatch.setattr(reproduce, "FIGURES", Path())
    Path("transmit-power.toml").write_text('agents = "sdr"')
    monkeypatch.setitem(sys.modules, "cvxpy", None)
    assert "needs the sca extra" in cli("reproduce --figures transmit-power")[2]
    status, output, _ = cli("reproduce --quick --workers 1 --out out")
    assert status == 0 and "Leaving out transmit-power" in output
    assert "QUICK" in json.loads(Path("out/one/record.json").read_text())["sweep"]["title"]
    assert summary("out/one")["episodes"].tolist() == [64, 64] and Path("out/one/sweep.toml").exists()
