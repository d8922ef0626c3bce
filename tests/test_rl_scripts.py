"""The scripts that docs/rl.md names."""

import re
import runpy
from pathlib import Path

from helpers import ROOT

from agents.experiments.suite.tasks import anchors
from polar_env import Scenario


def test_ppo_lagrangian_runs(capsys):
    Path("small.py").write_text(re.sub(r"\b\d+_\d{3}\b", "8", (ROOT / "scripts/ppo_lagrangian.py").read_text()))
    runpy.run_path("small.py")
    assert re.search(r"ppo-lagrangian +\d", capsys.readouterr().out)


def test_tuning_finds_the_shipped_simple_policy(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script, indoor = runpy.run_path(str(ROOT / "scripts/suite_anchors.py")), Scenario.load("indoor")
    tuned, shipped = script["best_simple"](indoor), anchors()["indoor"]["simple"].agent
    assert abs(script["training_reward"](tuned, indoor) - script["training_reward"](shipped, indoor)) < 0.02
