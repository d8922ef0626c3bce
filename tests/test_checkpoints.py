"""What `checkpoint=` means, what a checkpoint says about itself, and the commands that messages offer."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import DATA

import agents
from agents.training.checkpoint import PRETRAINED, checkpoint_under, locate
from agents.training.weights_file import Checkpoint
from polar_env import InputError, Scenario
from polar_env.data.shell import shell_word

INDOOR = Scenario.load("indoor")
SMALL = INDOOR.replace(num_users=2, antennas_x=2, antennas_z=1)
RECIPE = {"iterations": 4, "validate_every": 2, "validation_episodes": 8, "batch_size": 8}
PLUGIN = """
import polar_env

def weakest_first(scenario, rates, harvested_w, transmit_w, first_worth=2.0):
    return first_worth * rates[..., 0]

polar_env.register_objective("weakest-first", weakest_first)
"""


def test_a_run_named_like_a_preset_is_ambiguous():
    shipped, own = PRETRAINED / "dnn.indoor.safetensors", Path("indoor/weights.safetensors")
    Path("indoor").mkdir()  # A folder with no weights, such as one of results, is no rival.
    assert locate("dnn", INDOOR, "indoor") == shipped
    agents.train("dnn", INDOOR, "indoor", **RECIPE)
    with pytest.raises(InputError, match=r"ambiguous.*\./indoor.*preset:indoor"):
        agents.make("dnn", INDOOR, checkpoint="indoor")
    with pytest.raises(InputError, match="ambiguous"):
        agents.train("dnn", INDOOR, "other", checkpoint="indoor", **RECIPE)
    assert locate("dnn", INDOOR, "preset:indoor") == shipped
    for spelling in ("./indoor", "indoor/", Path("indoor"), checkpoint_under("./indoor", Path())):
        assert locate("dnn", INDOOR, spelling) == own
    with pytest.raises(InputError, match="no checkpoint at"):
        locate("dnn", INDOOR, checkpoint_under("./dense", Path()))


def test_notes_mark_unfinished_weights_and_another_scenario():
    def notes(scenario, checkpoint):
        return agents.make("dnn", scenario, checkpoint=checkpoint).checkpoint_notes

    def stop(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        agents.train("dnn", SMALL, "run", report=stop, **RECIPE)
    shutil.copy("run/weights.safetensors", "copy")
    assert notes(SMALL, "run") == notes(SMALL, "copy") == ["unfinished training (weights of iteration 2 of 4)"]
    with pytest.raises(InputError, match="state of an unfinished run"):
        notes(SMALL, "run/resume.safetensors")
    agents.train("dnn", SMALL, "run", **RECIPE)
    assert notes(SMALL, "run") == []
    assert notes(SMALL.replace(max_power_dbm=20), "run") == [f"trained on another scenario ({SMALL})"]
    old = DATA / "formats/run-v1"
    assert notes(Checkpoint.read(old / "weights.safetensors").scenario, old)[0].startswith("unfinished")


@pytest.mark.parametrize("path", sorted(PRETRAINED.glob("*.safetensors")), ids=lambda path: path.stem)
def test_shipped_weights_count_as_made_for_their_preset(path):
    preset = path.stem.partition(".")[2] or "dense"
    assert Checkpoint.read(path).notes(Scenario.load(preset)) == []


def test_the_offered_commands_work_with_lists_and_plugins(cli):
    Path("my plugin.py").write_text(PLUGIN)
    fields = (
        "--num-users 2 --harvest-threshold-dbm -35,none --noise-dbm -1e-5 --objective weakest-first --first-worth 3"
    )
    status, _, errors = cli(f"evaluate --agents dnn --scenario indoor {fields} --plugin", "my plugin.py")
    assert status == 2
    status, out, _ = cli("", *shlex.split(errors.split("polar-swipt ")[1]), "--iterations", "2")
    saved = Checkpoint.read(next(Path("results").glob("dnn-*/weights.safetensors")))
    assert (status, saved.scenario.first_worth, saved.scenario.harvest_threshold_dbm) == (0, 3, (-35, None))
    assert cli("", *shlex.split(out.split("polar-swipt ")[1]), "--episodes", "4")[0] == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("train --agent dnn --channels-gain-db -70", "no effect"),
        ("train --agent dnn --channels g.npy --inverse-xpd 0.5", "no effect"),
        ("train --agent dnn --horizon 4", "no effect"),
        ("train --agent dnn --from-scratch", "no effect"),
        ("train --agent dnn --updates 4", "unknown field"),
        ("train --agent dnn,seed=1", "write --seed 1"),
        ("train --agent dnn,width=1", "no options of its own"),
        ("train --agent rzf", "no weights to train"),
        ("train --agent unrolled-gnn --spread --channels g.npy", "spread"),
        ("channels --source umi --rician-db 10", "no effect"),
        ("channels --source umi --stream evaluation", "no meaning"),
        ("channels --source umi --scenario office", "no time axis"),
        ("channels --estimation-nmse-db -10", "no effect"),
    ],
)
def test_a_setting_with_no_effect_is_refused(cli, flags, words):
    cli("channels --draws 5 --out g.npy")
    status, _, errors = cli(f"{flags} --out out.npy")
    assert status == 2 and words in errors and not Path("out.npy").exists()


def test_limits_are_refused_before_torch_is_imported():
    code = """
import sys
from agents.experiments.cli import main
from agents.registry import AGENTS
for name in (name for name, entry in AGENTS.items() if entry.learner):
    assert main(["train", "--agent", name, "--batch-size", "100000000"]) == 2
    assert "torch" not in sys.modules, name
"""
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.parametrize(
    ("text", "on_windows"),
    [("my runs/a&b", '"my runs/a&b"'), ("C:\\a b\\", '"C:\\a b\\\\"'), ('x="a,b"', '"x=""a,b"""'), ("it's", '"it\'s"')],
)
def test_a_printed_word_reads_back_in_either_shell(monkeypatch, text, on_windows):
    assert shlex.split(shell_word(text)) == [text]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        word = shell_word(text)
    assert word == on_windows
