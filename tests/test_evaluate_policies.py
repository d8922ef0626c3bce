"""Naming agents on the command line, and running users' policies apart from each other."""

import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import COMMAND, ROOT

import agents
from agents.experiments.specs import Spec, parse_specs, spec_word
from polar_env import InputError, Scenario, evaluate, sample_channels
from polar_env.evaluation import watch
from polar_env.evaluation.folder import holding

TINY = Scenario.load("indoor", num_users=2, antennas_x=2, antennas_z=1)
FLAGS = "--scenario indoor --num-users 2 --antennas-x 2 --antennas-z 1 --no-figures"
QUICK = {"iterations": 2, "validate_every": 1, "validation_episodes": 4, "batch_size": 4}

ENDINGS = """
import os, signal, time
import numpy as np

class Ends:
    def __init__(self, scenario, how):
        self.how, self.calls = how, 0

    def act(self, observation):
        self.calls += 1
        if self.calls == 3:
            {"exit": lambda: os._exit(0), "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
             "stall": lambda: time.sleep(600)}[self.how]()
        return np.zeros(172)
"""


def test_each_policy_sees_its_own_modules_whenever_it_imports_them(cli):
    for name in ("mrt", "zf"):
        Path(name).mkdir()
        Path(name, "model.py").write_text(f"NAME = {name!r}")
        Path(name, "late.py").write_text(f"NAME = {name!r}")
        Path(name, "p.py").write_text(
            "import agents\nclass P:\n"
            "    def __init__(self, scenario):\n        import model\n        self.name = model.NAME\n"
            "    def act(self, observation):\n        import late\n        assert late.NAME == self.name\n"
            "        return agents.make(self.name).act(observation)"
        )
    assert cli("evaluate --episodes 4 --no-figures --out out --agents mrt/p.py:P zf/p.py:P mrt zf")[0] == 0
    rewards = pd.read_csv("out/summary.csv")["reward"].tolist()
    assert rewards[:2] == pytest.approx(rewards[2:]) and rewards[0] != pytest.approx(rewards[1])


def test_a_policy_that_ends_its_process_or_stalls_is_a_named_failure(cli):
    Path("ends.py").write_text(ENDINGS)
    Path("at_import.py").write_text("import os; os._exit(3)")
    names = [f"ends.py:Ends,how={how},label={how}" for how in ("exit", "kill", "stall")]
    status, _, errors = cli(
        "evaluate --episodes 9 --no-figures --timeout 2 --out out --agents rzf at_import.py:P", *names
    )
    assert status == 1 and pd.read_csv("out/summary.csv")["agent"].tolist() == ["rzf"]
    for words in (
        "at_import.py:P failed before episode 0: it ended its process with exit status 3",
        "exit failed in episode 2: it ended its process with exit status 0",
        "kill failed in episode 2: it ended its process by signal 9",
        "stall failed in episode 2: it stalled",
    ):
        assert words in errors


def test_a_stalled_agent_is_named_while_it_stalls(monkeypatch, caplog):
    monkeypatch.setattr(watch, "STALL_S", 0.05)

    class Waits:
        def act(self, observation):
            for _ in range(2000):
                if "waiting for patient in episode 0" not in caplog.text:
                    time.sleep(0.01)
            return np.zeros(172)

    evaluate({"patient": Waits()}, episodes=1)
    assert "still waiting for patient in episode 0" in caplog.text


def test_ctrl_c_drops_a_stalled_policy_and_keeps_the_rest():
    Path("ends.py").write_text(ENDINGS)
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"  # A background job ignores it.
    code += "from polar_env.evaluation import watch; watch.STALL_S = 0.3\n"
    code += "from agents.experiments.cli import main; raise SystemExit(main())"
    line = "evaluate --episodes 9 --no-figures --out out --agents rzf ends.py:Ends,how=stall"
    with subprocess.Popen([sys.executable, "-c", code, *line.split()], stderr=subprocess.PIPE, text=True) as command:
        assert any("Ends,how=stall in episode 2; Ctrl-C" in warning for warning in command.stderr)
        command.send_signal(signal.SIGINT)
        assert "was interrupted" in command.stderr.read()
    assert command.returncode == 1 and len(pd.read_csv("out/episodes.csv")) == 9


@pytest.mark.parametrize("how", ["finishes", "crashes", "is killed"])
def test_a_policys_own_processes_end_with_the_command(how):
    Path("p.py").write_text(f"""
import os, subprocess, time, agents
def make(scenario):
    subprocess.Popen(["sleep", "600"], start_new_session={how != "crashes"})
    subprocess.run("sleep 600 &", shell=True)
    print("started", flush=True)
    {{"crashes": lambda: os._exit(1), "is killed": lambda: time.sleep(600)}}.get({how!r}, int)()
    return agents.make("mrt", scenario)
""")
    line = "evaluate --episodes 2 --no-figures --agents p.py:make"
    with subprocess.Popen([COMMAND, *line.split()], stdout=subprocess.PIPE, text=True) as command:
        assert command.stdout.readline() == "started\n"
        if how == "is killed":
            command.kill()
        command.communicate(timeout=60)  # It returns once nothing holds the pipe.
    assert command.returncode == {"finishes": 0, "crashes": 1, "is killed": -signal.SIGKILL}[how]


def test_compiling_is_no_stall(cli, monkeypatch, caplog):
    Path("p.py").write_text("""
import time, numpy as np
from polar_env import compiling
class P:
    def __init__(self, scenario): ...
    def act(self, observation):
        with compiling._BUILDING:
            time.sleep(2)
        time.sleep(0.2)
        return np.zeros(172)
""")
    monkeypatch.setattr(watch, "STALL_S", 1.5)
    assert cli("evaluate --episodes 1 --no-figures --timeout 1.5 --agents p.py:P")[0] == 0
    evaluate({"here": Spec.parse("p.py:P").load_target()}, episodes=1)
    assert "still waiting" not in caplog.text


def test_overwrite_keeps_good_results_when_the_only_policy_fails_to_load(cli):
    Path("broken.py").write_text("import not_installed")
    assert cli("evaluate --episodes 2 --no-figures --out out --agents rzf")[0] == 0
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    status, output, _ = cli("evaluate --out out --overwrite --agents broken.py:P")
    assert status == 1 and "nothing is saved" in output
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


def test_a_second_writer_is_refused_before_any_work():
    Path("p.py").write_text("open('loaded', 'w').close()")
    with holding(Path("out"), overwrite=False):
        line = [sys.executable, ROOT / "scripts/evaluate.py", "--out", "out", "--agents", "p.py:P"]
        done = subprocess.run(line, capture_output=True, text=True)
    assert done.returncode == 2 and "another run is writing" in done.stderr and not Path("loaded").exists()


def test_runs_that_share_a_label_pool(cli):
    Path("p.py").write_text("import agents\nP = lambda scenario, seed, kind: agents.make(kind, scenario, seed=seed)")
    runs = [f"p.py:P,seed={seed},kind=random,label=mine" for seed in (1, 2)]
    assert cli("evaluate --episodes 5 --no-figures --out out --agents random,seed=2", *runs)[0] == 0
    summary, seeds = pd.read_csv("out/summary.csv"), pd.read_csv("out/seeds.csv")
    assert summary["runs"].tolist() == [1, 2] and seeds["run"].tolist() == ["seed=1", "seed=2"]
    assert seeds["reward"][1] == pytest.approx(summary["reward"][0])
    assert summary["reward"][1] == pytest.approx(seeds["reward"].mean())
    for texts in (["rzf,label=x", "zf,label=x"], [runs[0]] * 2):
        with pytest.raises(InputError, match="twice"):
            parse_specs(texts, pool=True)


@pytest.mark.parametrize("path", ["lr=0.1,b=32/run", "a, b=c", 'say "hi",label=x', "it's,x", '"a"', "plain=1"])
def test_any_path_can_be_named(path):
    (word,) = shlex.split(spec_word(f"{path}/p.py:P", checkpoint=path, depth=3))
    spec = Spec.parse(word)
    assert (spec.target, spec.options) == (f"{path}/p.py:P", {"checkpoint": path, "depth": "3"})
    assert Spec.parse(spec.text()) == spec
    if not path.startswith('"'):
        Path(path).mkdir(parents=True)
        Path(path, "p.py").touch()
        assert Spec.parse(f"{path}/p.py:P,checkpoint={path},depth=3,label=a,b=c") == spec._replace(label="a,b=c")


def test_a_path_that_reads_two_ways_is_refused():
    for name in ("run", "run,layers=2"):
        Path(name).mkdir()
    with pytest.raises(InputError, match="double quotes"):
        Spec.parse("unrolled-gnn,checkpoint=run,layers=2")
    assert Spec.parse('unrolled-gnn,checkpoint="run",layers=2').options == {"checkpoint": "run", "layers": "2"}


def test_draws_that_were_trained_on_are_refused_unless_asked_for(cli):
    draws = sample_channels(TINY, 30, 0, "evaluation")
    np.save("train.npy", draws[10:])
    agents.train("dnn", TINY, "run", channels="train.npy", **QUICK)
    np.savez("test.npz", H=draws[14::-1].astype(complex))
    line = f"evaluate {FLAGS} --agents dnn,checkpoint=run --out out"
    for source in ("--channels test.npz", "--episodes 15"):
        status, _, errors = cli(f"{line} {source}")
        assert status == 2 and "on 5 of the evaluated draws" in errors and not Path("out").exists()
    assert (
        cli(f"{line} --episodes 10")[0] == 0
        and "not on this scenario's channel model" in Path("out/record.json").read_text()
    )
    status, output, _ = cli(f"{line} --channels test.npz --allow-trained-draws --overwrite")
    assert status == 0 and "* dnn,checkpoint=run: was trained or validated on 5" in output

    class Wrapper:
        def __init__(self, scenario):
            self.members = [agents.make("dnn", scenario, checkpoint="run")]

        def act(self, observation):
            return self.members[0].act(observation)

    with pytest.raises(InputError, match="on 5 of the evaluated draws"):
        evaluate({"mine": Wrapper}, TINY, 15)


def test_a_checkpoint_of_another_scenario_is_marked_everywhere(cli):
    status, output, _ = cli(
        "evaluate --scenario indoor --episodes 2 --no-figures --out out --agents dnn dnn,checkpoint=paper"
    )
    assert status == 0 and "dnn,checkpoint=paper *" in output and "dnn *" not in output
    record = json.loads(Path("out/record.json").read_text())["agents"]
    assert [entry["notes"] for entry in record.values()] == [[], ["trained on another scenario (paper)"]]
    assert all("another scenario" in Path("out", name).read_text() for name in ("summary.csv", "table.tex"))


def test_a_users_network_is_named_with_its_checkpoint(cli):
    Path("net.py").write_text(
        "import torch\nclass Net(torch.nn.Linear):\n    def __init__(self, scenario):\n        super().__init__(34, 18)"
    )
    np.save("train.npy", sample_channels(TINY, 20, 5, "evaluation"))
    network = Spec.parse("net.py:Net").load_target()
    agents.train(network, TINY, "a=1,b=2", channels="train.npy", **QUICK)
    expected = evaluate({"net": agents.make(network, TINY, checkpoint="a=1,b=2")}, TINY, 6).summary["reward"]
    line = f"evaluate {FLAGS} --episodes 6 --agents net.py:Net,checkpoint=a=1,b=2"
    assert cli(f"{line} --out out")[0] == 0
    assert pd.read_csv("out/summary.csv")["reward"].item() == pytest.approx(expected.item())
    status, _, errors = cli(f"evaluate {FLAGS} --agents net.py:Net")
    assert status == 2 and "train" in errors
    assert "trained or validated on 6" in cli(f"{line} --seed 5")[2]


def test_the_threads_reach_the_agents_and_the_record(cli, monkeypatch):
    monkeypatch.setattr("agents.experiments.commands.evaluate.use_threads", lambda count: None)
    assert (
        cli("evaluate --episodes 3 --no-figures --out out --threads 2 --agents multistart multistart,threads=1")[0] == 0
    )
    assert pd.read_csv("out/summary.csv")["threads"].tolist() == [2, 1]


def test_the_priced_bound_comes_with_a_reference_or_on_request(cli):
    bounds = []
    for index, flags in enumerate(("", "--priced-bound", "--reference rzf")):
        assert cli(f"evaluate --episodes 4 --no-figures --agents rzf --out {index} {flags}")[0] == 0
        bounds.append(pd.read_csv(f"{index}/summary.csv")["upper_bound"].item())
    assert bounds[0] - 1 > bounds[1] == bounds[2]
