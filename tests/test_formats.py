"""What users stored must open in every later release. The fixtures are never written again."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors
import safetensors.numpy
from helpers import DATA

import agents
from agents.experiments.sweep.jobs import read_result
from agents.experiments.sweep.settings import Sweep
from agents.experiments.sweep.store import JobStore
from agents.training.weights_file import Checkpoint
from polar_env import ChannelFile, InputError, Results, Scenario, evaluate

SCENARIO = Scenario.load("indoor", num_users=1, antennas_x=1, antennas_z=1, harvest_threshold_dbm=-45)
NEWER = "format version 99.*upgrade"


@pytest.fixture(autouse=True)
def _fixtures(_in_an_empty_folder):
    shutil.copytree(DATA / "formats", ".", dirs_exist_ok=True)


def raise_version(path):
    Path(path).write_text(re.sub(r'(format_version"?(?::| =) )\d+', r"\g<1>99", Path(path).read_text()))


def test_scenario_and_sweep_files():
    assert Scenario.load("scenario-v1.toml") == SCENARIO
    assert Sweep.read(Path("sweep-v1.toml")).points() == [SCENARIO.replace(max_power_dbm=20), SCENARIO]
    raise_version("sweep-v1.toml")
    with pytest.raises(InputError, match=NEWER):
        Sweep.read(Path("sweep-v1.toml"))


def test_channel_files():
    for name in ("channels-v1.npz", "channels-v1.mat"):
        draws = ChannelFile(name, SCENARIO).read(slice(None))
        assert draws.shape == (3, 1, 1, 2, 2) and draws.flat[0] == pytest.approx(0.00041557907 - 0.000272416j)
    np.savez("newer.npz", channels=draws, polar_swipt_format_version=99)
    with pytest.raises(InputError, match=NEWER):
        ChannelFile("newer.npz", SCENARIO)


def test_weights_and_an_unfinished_run():
    agent = agents.make("dnn", SCENARIO, checkpoint="run-v1")
    reward = evaluate({"dnn": agent}, SCENARIO, channels="channels-v1.npz").summary["reward"].item()
    assert reward == pytest.approx(7.726466, rel=1e-4)
    agents.train("dnn", SCENARIO, "run-v1", iterations=4, validate_every=2, validation_episodes=4)
    assert pd.read_csv("run-v1/curve.csv")["iteration"].tolist() == [2, 4]
    safetensors.numpy.save_file({}, "newer.safetensors", {"polar-swipt": json.dumps({"format_version": 99})})
    with pytest.raises(InputError, match=NEWER):
        agents.make("dnn", SCENARIO, checkpoint="newer.safetensors")


def test_episodes_and_weights_of_version_2():
    scenario = Scenario.load("office", num_users=1, antennas_x=1, antennas_z=1, slots=2)
    episodes = ChannelFile("channels-v2.npz", scenario).read(slice(None))
    assert episodes.shape == (3, 2, 1, 1, 2, 2) and episodes.flat[0] == pytest.approx(-0.00010182602 + 7.673091e-05j)
    saved = Checkpoint.read(Path("weights-v2.safetensors"))
    assert (saved.scenario, saved.finished, saved.trained_on.count(episodes)) == (scenario, True, 6)
    assert {name: tensor.dtype for name, tensor in saved.tensors.items()} == {
        "weight": "complex64",
        "bias": "complex64",
    }


def test_version_1_weights_know_their_whole_file_through_fine_tuning():
    file, other = (ChannelFile("channels-v1.npz", SCENARIO, gain_db=gain_db) for gain_db in (0, -1))
    agents.train("dnn", SCENARIO, "tuned", checkpoint="weights-on-file-v1.safetensors", iterations=1)
    agent = agents.make("dnn", SCENARIO, checkpoint="tuned")
    assert agent.trained_on.holds_whole(file) and not agent.trained_on.holds_whole(other)
    assert agent.checkpoint_notes == ["trained on a channel file whose draws it did not record"]
    with pytest.raises(InputError, match="trained or validated on"):
        evaluate({"dnn": agent}, SCENARIO, channels=file)


def test_weights_stored_under_settings_that_are_now_refused():
    refused = {"harvester": "logistic", "harvester_saturation_dbm": -10.0, "polarization": "slant", "phase_bits": 2}
    with safetensors.safe_open("run-v1/weights.safetensors", "numpy") as file:
        record = json.loads(file.metadata()["polar-swipt"])
    record["scenario"] |= refused
    tensors = safetensors.numpy.load_file("run-v1/weights.safetensors")
    safetensors.numpy.save_file(tensors, "old.safetensors", {"polar-swipt": json.dumps(record)})
    with pytest.raises(InputError):
        Scenario(**record["scenario"])
    assert (
        "harvester_saturation_dbm=-10" in agents.make("dnn", SCENARIO, checkpoint="old.safetensors").checkpoint_notes[0]
    )


def test_results():
    results, stored = Results.load("results-v1"), pd.read_csv("results-v1/summary.csv")
    assert (results.scenario, results.summary["agent"].tolist()) == (SCENARIO, ["rzf", "=x"])
    pd.testing.assert_frame_equal(results.summary[stored.columns[1:]], stored[stored.columns[1:]])
    raise_version("results-v1/record.json")
    with pytest.raises(InputError, match=NEWER):
        Results.load("results-v1")


def test_a_sweeps_tables_and_jobs(cli):
    outcome, _ = read_result(Path("job-v1.npz"))
    assert np.isclose(pd.read_csv("sweep-v1/summary.csv")["reward"], outcome.metrics["reward"].mean()).any()
    assert cli("sweep --redraw --out sweep-v1")[0] == 0 and Path("sweep-v1/plot.pdf").exists()
    raise_version("sweep-v1/record.json")
    assert "format version 99" in cli("sweep --redraw --out sweep-v1")[2]


def test_a_sweep_of_version_2_opens_without_its_plugin(cli):
    (saved,) = Path("jobs-v2").glob("*.npz")
    outcome, _ = read_result(saved)
    assert outcome.users["rates"].mean() == pytest.approx(pd.read_csv("sweep-v2/summary.csv")["sum_rate"][0])
    assert cli("sweep --redraw --out sweep-v2")[0] == 0 and "Factor" in Path("sweep-v2/table.tex").read_text()


def test_a_job_of_version_3():
    store = JobStore(Path("jobs-v3"))
    (name,) = {path.stem for path in Path("jobs-v3").iterdir()}
    assert store.find(name.partition("-")[0], {}) == name
    assert read_result(Path("jobs-v3", f"{name}.npz"))[0].metrics["reward"].mean() == pytest.approx(8.396857)
    raise_version(f"jobs-v3/{name}.json")
    with pytest.raises(InputError, match=NEWER):
        store.find(name.partition("-")[0], {})


def test_a_benchmarks_table(cli):
    assert cli("benchmark --sizes 1x1 --features files --seconds 0.001 --out now")[0] == 0
    assert set(pd.read_csv("benchmark-v1/benchmark.csv")) <= set(pd.read_csv("now/benchmark.csv"))
