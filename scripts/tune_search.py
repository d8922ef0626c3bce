"""Compare values of the search's constants, on training draws of scenarios that have many optima.

Each argument sets some constants of `agents.baselines.multistart` or `agents.optimiser.random_numbers`, as in
`SELECTION_SPREAD=0.15,AGREEING=24`. Today's values come first. A row gives the mean gap to the best that any row found,
then each scenario's gap in percent and its processor milliseconds a draw.
"""

import argparse
import time
from ast import literal_eval
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

import numpy as np

import agents
from agents.baselines import multistart
from agents.optimiser import random_numbers
from polar_env import Scenario, observation_from_channels, sample_channels, score
from polar_env.arrays import Real

_SMALL = {"antennas_x": 2, "antennas_z": 2}
SCENARIOS: list[tuple[str, dict[str, Any]]] = [
    ("paper", {}),
    ("dense", {}),
    ("dense", {"num_users": 16}),
    ("indoor", {"harvest_threshold_dbm": -24}),
    ("indoor", {"harvest_threshold_dbm": -24, "harvester": "logistic"}),
    ("indoor", {"num_users": 6, **_SMALL, "harvest_threshold_dbm": -40}),
    ("indoor", {"num_users": 10, **_SMALL, "max_power_dbm": 45, "harvest_threshold_dbm": None}),
    ("indoor", {"num_users": 8, "antennas_x": 2, "polarization": "circular", "harvest_threshold_dbm": -33}),
    ("indoor", {"num_users": 6, "antennas_x": 6, "harvest_threshold_dbm": -27, "rician_db": 10, "phase_bits": 2}),
    ("indoor", {"antennas_x": 3, "harvest_threshold_dbm": -29, "phase_bits": 1}),
    ("paper-rate", {"num_users": 8, "rician_db": 30, "max_power_dbm": 50}),
]
SEEDS = 4
"""The draws are shared among this many seeds of the agent, since every draw of one seed has the same starts."""


def measure(agent: str, scenario: Scenario, draws: int) -> Real:
    """Each draw's reward, its objective plus its penalties, and the mean milliseconds."""
    channels = sample_channels(scenario, draws, 0, "training")
    pieces = np.array_split(observation_from_channels(channels), SEEDS)
    solvers = [agents.make(agent, scenario, threads=1, seed=seed) for seed in range(SEEDS)]
    solvers[0].act(pieces[0][0])
    began = time.process_time()
    actions = np.concatenate([solver.act(piece) for solver, piece in zip(solvers, pieces, strict=True)])
    milliseconds, scored = 1e3 * (time.process_time() - began) / draws, score(scenario, channels, actions)
    return np.stack([scored.reward, 2 * scored.objective - scored.reward, np.full(draws, milliseconds)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--agent", choices=["multistart", "unrolled-gnn"], default="multistart")
    parser.add_argument("--draws", type=int, default=32)
    options, rows = parser.parse_args(), []
    for setting in ["", *options.settings]:
        with ExitStack() as stack:
            for name, _, value in (each.partition("=") for each in setting.split(",") if each):
                module = multistart if hasattr(multistart, name) else random_numbers
                stack.enter_context(patch.object(module, name, literal_eval(value)))
            random_numbers.random_numbers_for.cache_clear()
            rows.append(
                [measure(options.agent, Scenario.load(name, **each), options.draws) for name, each in SCENARIOS]
            )
    rewards, sizes, times = np.moveaxis(np.array(rows), 2, 0)
    gaps = 100 * (rewards.max(0) - rewards).mean(-1) / sizes.mean(-1)
    for setting, own, milliseconds in zip(["today's", *options.settings], gaps, times[..., 0], strict=True):
        print(
            f"{own.mean():.3f}% |",
            *(f"{gap:.2f}/{ms:<4.1f}" for gap, ms in zip(own, milliseconds, strict=True)),
            setting,
        )


if __name__ == "__main__":
    main()
