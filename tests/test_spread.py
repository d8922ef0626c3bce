import numpy as np
import pandas as pd
import pytest

from agents.registry import AGENTS, recipe_class_of
from agents.training.spread import draw_scenario


def test_the_spread_holds_every_kind_of_problem():
    rng = np.random.default_rng(0)
    drawn = [draw_scenario(rng) for _ in range(400)]
    assert {s.objective for s in drawn} == {"sum-rate", "min-rate", "energy-efficiency", "transmit-power"}
    kinds = {
        "time switching": lambda s: s.receiver == "time-switching",
        "one end": lambda s: s.bs_polarization or s.user_polarization,
        "amplitudes": lambda s: "amplitude-phase" in (s.polarization, s.bs_polarization, s.user_polarization),
        "only decodes": lambda s: not s.harvest_thresholds_w.all(),
        "only harvests": lambda s: not s.rate_weights.all(),
        "hungry": lambda s: s.harvest_thresholds_w.max() > 10**-5.5,
        "overloaded": lambda s: s.num_users > s.num_antennas,
        "line of sight": lambda s: s.rician_db > 20,
        "estimated": lambda s: s.estimation_nmse_db is not None,
    }
    assert [name for name, is_kind in kinds.items() if sum(map(bool, map(is_kind, drawn))) < 5] == []


SPREADING = [name for name, entry in AGENTS.items() if entry.learner and "spread" in recipe_class_of(name).model_fields]


@pytest.mark.parametrize("name", SPREADING)
def test_spread_trains_on_other_scenarios(cli, name):
    fields = recipe_class_of(name).model_fields
    small = "--iterations 3 --batch-size 4 --validation-episodes 2"
    small += " --episodes-per-iteration 32" * ("episodes_per_iteration" in fields)
    small += " --scenario office --slots 4" * (name == "price-gnn")
    for out, flag in (("one", ""), ("many", "--spread")):
        assert cli(f"train --agent {name} {small} {flag} --out {out}")[0] == 0
    one, many = (pd.read_csv(f"{out}/curve.csv")["training_reward"].iloc[-1] for out in ("one", "many"))
    assert np.isfinite(many) and one != many
