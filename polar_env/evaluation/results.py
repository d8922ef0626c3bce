"""What an evaluation found: its tables, its record, and their files."""

from __future__ import annotations

import math
import os
import platform
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from polar_env.arrays import Array
from polar_env.closed_forms.bounds import Bounds
from polar_env.errors import InputError, describe
from polar_env.model.scenario import Scenario
from polar_env.storage import claim_folder, csv_bytes, json_bytes, read_record, write_files

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
FILES = ("summary.csv", "episodes.csv", "record.json", "figure.png", "speed.png")
METRICS = ("reward", "sum_rate", "feasible", "rate_shortfall", "harvest_shortfall")


def versions() -> dict[str, str]:
    packages = ("polar-swipt", "numpy", "torch", "gymnasium", "stable-baselines3")
    return {"python": platform.python_version()} | {name: version(name) for name in packages}


@dataclass
class Outcome:
    """One agent's results."""

    metrics: dict[str, Array]
    """Each [training runs, episodes]. Only a sweep has more than one run."""
    timing: Array = field(default_factory=lambda: np.zeros(4))
    """The sums that `statistics.time_of` takes."""
    solver_failures: int = 0

    @classmethod
    def empty(cls, episodes: int) -> Outcome:
        return cls({name: np.empty((1, episodes), bool if name == "feasible" else float) for name in METRICS})

    @classmethod
    def pooled(cls, runs: list[Outcome]) -> Outcome:
        metrics = {name: np.concatenate([run.metrics[name] for run in runs]) for name in METRICS}
        return cls(metrics, np.sum([run.timing for run in runs], 0), sum(run.solver_failures for run in runs))


def summarise(outcomes: dict[str, Outcome], limits: dict[str, Bounds], reference: str | None) -> list[dict[str, Any]]:
    """The rows of `summary.csv`. In a sweep, agents may differ in scenario, and so in their bounds."""
    from polar_env.evaluation.statistics import mean_of, share_of, time_of

    rewards = {name: outcome.metrics["reward"] for name, outcome in outcomes.items()}
    best = max(sorted(rewards), key=lambda name: rewards[name].mean(), default=None)

    def gap(name: str, leader: str) -> Array:
        return rewards[leader].mean(0) - (rewards[name] if name != leader else rewards[name].mean(0)[None])

    rows = []
    for name, outcome in outcomes.items():
        row: dict[str, Any] = {"agent": name, "episodes": rewards[name].shape[1]}
        for metric, values in outcome.metrics.items():
            row |= (share_of if metric == "feasible" else mean_of)(values).columns(metric)
        row |= time_of(*outcome.timing).columns("decision_s") | mean_of(gap(name, str(best))).columns("gap_to_best")
        if reference in outcomes:
            solved = outcomes[reference].metrics["feasible"].all(0)
            own, theirs = rewards[name].mean(), rewards[reference].mean()
            row |= mean_of(gap(name, reference)).columns("gap_to_reference")
            row["share_of_reference"] = own / theirs if min(own, theirs) > 0 else math.nan
            row["feasible_where_solved"] = outcome.metrics["feasible"][:, solved].mean() if solved.any() else math.nan
        row["solver_failures"] = outcome.solver_failures
        rows.append(row | {bound: values.mean() for bound, values in limits[name]._asdict().items()})
    return rows


@dataclass
class Results:
    """The outcome of `evaluate`. Printing it shows the table."""

    scenario: Scenario
    seed: int
    outcomes: dict[str, Outcome]
    upper_bound: Array
    proven_infeasible: Array
    failures: dict[str, str]
    """For each agent that was dropped, where and why."""
    reference: str | None = None
    channels: dict[str, str] | None = None

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row an agent."""
        import pandas as pd

        rows = summarise(
            self.outcomes,
            dict.fromkeys(self.outcomes, Bounds(self.upper_bound, self.proven_infeasible)),
            self.reference,
        )
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["agent", *METRICS])

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """A row for each agent and episode."""
        import pandas as pd

        count, agents = len(self.upper_bound), len(self.outcomes)
        columns = {
            "agent": pd.Categorical.from_codes(np.arange(agents).repeat(count), list(self.outcomes)),
            "episode": np.tile(np.arange(count), agents),
            **{name: np.ravel([outcome.metrics[name] for outcome in self.outcomes.values()]) for name in METRICS},
            "upper_bound": np.tile(self.upper_bound, agents),
            "proven_infeasible": np.tile(self.proven_infeasible, agents),
        }
        return pd.DataFrame(columns).astype({"feasible": "int8", "proven_infeasible": "int8"})

    def record(self) -> dict[str, Any]:
        """What is needed to repeat the run."""
        return {
            "format_version": FORMAT_VERSION,
            "scenario": self.scenario.model_dump(),
            "seed": self.seed,
            "episodes": len(self.upper_bound),
            "channels": self.channels,
            "agents": {
                name: {"timing": outcome.timing.tolist(), "solver_failures": outcome.solver_failures}
                for name, outcome in self.outcomes.items()
            },
            "reference": self.reference,
            "failures": self.failures,
            "versions": versions(),
        }

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the two CSVs, the record and the figures."""
        from polar_env.evaluation.figure import figures_png

        claim_folder(Path(folder), FILES, overwrite)
        contents = (
            csv_bytes(self.summary),
            csv_bytes(self.episodes),
            json_bytes(self.record()),
            *figures_png(self),
        )
        write_files(Path(folder), dict(zip(FILES, contents, strict=True)))

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Results:
        """Open what `save` wrote."""
        import pandas as pd

        try:
            record = read_record(Path(folder), FORMAT_VERSION)
            table = pd.read_csv(Path(folder, "episodes.csv"))
            table = table.astype({"feasible": bool, "proven_infeasible": bool})
            shape = len(record["agents"]), 1, record["episodes"]
            columns = {name: table[name].to_numpy().reshape(shape) for name in (*METRICS, *Bounds._fields)}
            outcomes = {
                agent: Outcome(
                    {name: columns[name][row] for name in METRICS}, np.array(kept["timing"]), kept["solver_failures"]
                )
                for row, (agent, kept) in enumerate(record["agents"].items())
            }
            limits = [columns[name][0, 0] for name in Bounds._fields]
            rest = [record[name] for name in ("failures", "reference", "channels")]
            return cls(Scenario(**record["scenario"]), record["seed"], outcomes, *limits, *rest)
        except (OSError, LookupError, ValueError) as error:
            raise InputError(f"cannot open the results in {folder}: {describe(error)}") from None

    def __str__(self) -> str:
        from polar_env.evaluation.table import as_text

        return as_text(self)
