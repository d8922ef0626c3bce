"""What the commands say of their input, and where they save by default."""

import json
from pathlib import Path

import numpy as np
import pytest

from agents.experiments.commands.train import short_name
from polar_env import Results, Scenario, sample_channels


def test_each_command_says_and_records_how_it_read_a_channel_file(cli):
    np.save("g.npy", np.moveaxis(sample_channels(Scenario(num_users=3), 5, 0), 0, -1))
    for line in (
        "evaluate --agents rzf --no-figures --out evaluate",
        "train --agent dnn --iterations 1 --validation-episodes 1",
        "sweep --vary max_power_dbm=20,30 --workers 1 --out sweep",
    ):
        status, _, errors = cli(f"{line} --num-users 3 --channels g.npy")
        assert status == 0 and errors.count("Read g.npy") == errors.count("as K,N,i,j,draws") == 1
    evaluated, swept = (json.loads(Path(name, "record.json").read_text()) for name in ("evaluate", "sweep"))
    assert evaluated["channels"]["axes"] == "K,N,i,j,draws" and swept["channel_files"] == [evaluated["channels"]]


def test_new_fields_at_their_defaults_leave_a_runs_folder_its_name():
    scenario = Scenario.load("indoor", num_users=1, antennas_z=1)
    assert short_name(scenario) == "7ab3ca13"  # As it was before there was an antenna_power_dbm.
    assert short_name(scenario.replace(antenna_power_dbm=20)) != short_name(scenario)
    assert short_name(Scenario.load("indoor")) == "indoor"


def test_designs_saved_under_pilots_hold_the_estimates_and_score_the_same(cli):
    line = "evaluate --scenario pilots --episodes 3 --no-figures --agents"
    assert cli(f"{line} random --save-designs npz --out first")[0] == 0
    saved = np.load("first/designs-random.npz")
    assert not np.allclose(saved["estimates"], saved["channels"], rtol=0.01, atol=0)
    assert cli(f"{line} first/designs-random.npz --out again")[0] == 0
    first, again = (Results.load(name).summary["reward"].item() for name in ("first", "again"))
    assert again == pytest.approx(first, rel=1e-4)
