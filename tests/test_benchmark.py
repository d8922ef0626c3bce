import pandas as pd
import pytest


def test_every_feature_is_timed_against_cartpole(cli):
    features = "--features envs adapters evaluate files render agents --agents rzf unrolled-gnn sdr"
    assert cli(f"benchmark --sizes 1x1 --seconds 0.001 {features} --out out")[0] == 0
    table = pd.read_csv("out/benchmark.csv")
    expected = {"rzf, alone", "unrolled-gnn, in a batch", "vector env, per-user", "rollouts, PolarVecEnv"}
    assert expected <= set(table["case"]) and "sdr, alone" not in set(table["case"])  # It refuses this objective.
    assert table["cartpole_steps"].tolist() == pytest.approx((table["item_s"] / table["cartpole_s"]).tolist())
    assert (table["peak_mb"] > 10).all()
