import re
from pathlib import Path

import pandas as pd
import pytest
from helpers import DATA


def test_every_feature_is_timed_against_cartpole(cli):
    features = "--features envs adapters evaluate files render agents --agents rzf unrolled-gnn sdr"
    assert cli(f"benchmark --sizes 1x1 --seconds 0.001 {features} --out out")[0] == 0
    table = pd.read_csv("out/benchmark.csv")
    expected = {"rzf, alone", "unrolled-gnn, in a batch", "vector env, per-user", "rollouts, PolarVecEnv"}
    assert expected <= set(table["case"]) and "sdr, alone" not in set(table["case"])  # It refuses this objective.
    assert table["cartpole_steps"].tolist() == pytest.approx((table["item_s"] / table["cartpole_s"]).tolist())
    assert (table["peak_mb"] > 10).all()


def test_the_table_of_complexity_counts_the_parameters_that_a_decision_uses(cli):
    Path("mine.py").write_text(
        "import numpy as np, torch\n"
        "class Policy:\n"
        "    def __init__(self, scenario):\n"
        "        self.actor, self.critic = torch.nn.Linear(516, 172), torch.nn.Linear(516, 1)\n"
        "    def act(self, observation):\n"
        "        return self.actor(torch.tensor(observation)).detach().numpy()\n"
    )
    line = "benchmark --sizes paper --features agents --seconds 0.001 --agents rzf mine.py:Policy,label=mine --out out"
    assert cli(line)[0] == 0
    table = pd.read_csv("out/benchmark.csv").set_index("case")
    assert table["parameters"].to_dict() == {"rzf, alone": 0, "rzf, in a batch": 0, "mine, alone": 517 * 172}
    alone_ms = re.search(r"^mine & 88,924 & (\S+) & – & –", Path("out/complexity.tex").read_text("utf-8"), re.M)[1]
    assert float(alone_ms) == pytest.approx(1e3 * table["item_s"]["mine, alone"], rel=0.01)
    assert set(pd.read_csv(DATA / "formats/benchmark-v2/benchmark.csv")) <= {"case", *table}
