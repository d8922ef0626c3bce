"""What the network in `unrolled-gnn` is worth: the same search under tuned constants, on twelve hard scenarios.

Each runs at several efforts, and prints its mean gap to `multistart` beside its mean time. The constants also get
the best of three lengths of initialisation, chosen on these very draws, which favours them.
"""

import time
from typing import Any

import numpy as np

import agents
from agents.experiments.options import use_threads
from agents.optimiser import Search
from agents.optimiser.constants import advised, constant_rule
from agents.optimiser.search import initial_steps
from agents.optimiser.starts import Rule
from agents.training.checkpoint import load
from agents.unrolled.agent import EXPLORING, effort_of
from agents.unrolled.network import rule_of
from polar_env import Scenario, observation_from_channels, sample_channels, score, score_design

DRAWS = 48
HARD: list[tuple[str, dict[str, Any]]] = [
    ("dense", {"num_users": 16}),
    ("dense", {"harvest_threshold_dbm": -31}),
    *(("indoor", {"max_power_dbm": dbm}) for dbm in (20, 24, 27)),
    *(("indoor", {"harvest_threshold_dbm": dbm}) for dbm in (-24, -20)),
    ("indoor", {"num_users": 8, "max_power_dbm": 29}),
    ("indoor", {"rate_threshold": 9}),
    ("indoor", {"rician_db": 20}),
    ("indoor", {"num_users": 6, "antennas_x": 2, "antennas_z": 2, "harvest_threshold_dbm": -40}),
    ("paper-rate", {"num_users": 8, "rician_db": 30, "max_power_dbm": 50}),
]
IMPATIENCE = (1000, 30, 10, 3, 1)
"""Factors on the gain that makes another round worthwhile."""


class Case:
    def __init__(self, preset: str, fields: dict[str, Any]) -> None:
        self.scenario = scenario = Scenario.load(preset, **fields)
        self.channels = sample_channels(scenario, DRAWS, 0, "evaluation")
        actions = agents.make("multistart", scenario).act(observation_from_channels(self.channels))
        self.reference = score(scenario, self.channels, actions)

    def measure(self, rule: Rule, impatience: float) -> tuple[float, float]:
        """The gap in percent, and the processor milliseconds a draw."""
        effort = effort_of(self.scenario)
        effort = effort._replace(worthwhile=impatience * effort.worthwhile)
        search = Search(self.scenario, advised(rule, EXPLORING), effort, threads=1)
        began = time.process_time()
        design = search.solve(self.channels)
        milliseconds = 1e3 * (time.process_time() - began) / DRAWS
        reward, objective = self.reference.reward.mean(), self.reference.objective.mean()
        lost = reward - score_design(self.scenario, self.channels, design).reward.mean()
        return 100 * lost / (2 * objective - reward), milliseconds

    def rule(self, length: float | None) -> Rule:
        """The network's, or the constants' with an initialisation of this relative length."""
        scenario, steps = self.scenario, initial_steps(self.scenario)
        if length is None:
            return rule_of(load("unrolled-gnn", scenario, None).tensors, scenario, steps)
        return constant_rule(scenario.num_users / scenario.num_antennas, round(length * steps))


if __name__ == "__main__":
    use_threads(1)
    cases = [Case(*each) for each in HARD]
    for length in (None, 1.0, 1.5, 2.0):
        points = [np.mean([case.measure(case.rule(length), factor) for case in cases], 0) for factor in IMPATIENCE]
        name = "network" if length is None else f"constants, steps × {length}"
        print(f"{name:<26}", *(f"{gap:5.2f}% in {ms:4.2f} ms " for gap, ms in points), flush=True)
