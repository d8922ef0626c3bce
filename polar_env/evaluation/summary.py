"""Outcomes as rows of means and intervals, and the remarks that belong under them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from polar_env.arrays import Array
from polar_env.closed_forms.bounds import Bounds
from polar_env.evaluation.metrics import METRICS
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.statistics import Interval, gap_of, mean_of, pieces, share_of, time_of

Row: TypeAlias = dict[str, Any]

ROUNDING = 1e-5
"""A lead of less than this share of the reward is the rounding of float32 actions."""


def summarise(outcomes: Mapping[str, Outcome], limits: Mapping[str, Bounds], reference: str | None) -> list[Row]:
    """The rows of `summary.csv`. In a sweep, agents may differ in scenario, and so in their bounds.

    A gap is the leader's reward less the agent's, so it is positive for an agent that is behind.

    >>> outcomes = {name: Outcome({"reward": np.array([[r, r + 2]])}) for name, r in (("a", 1.0), ("b", 4.0))}
    >>> limits = dict.fromkeys(outcomes, Bounds(np.full(2, 9.0), np.zeros(2, bool)))
    >>> [row["gap_to_best"] for row in summarise(outcomes, limits, None)]
    [3.0, 0.0]
    """
    leaders, rows = _leaders(outcomes, reference), []
    for name, outcome in outcomes.items():
        row: Row = {"agent": name, "episodes": outcome.metrics["reward"].shape[1], "runs": len(outcome.runs)}
        row |= _estimates(outcome.metrics, leaders) | time_of(*outcome.timing).columns("decision_s")
        row |= {"batch_size": outcome.batch_size, "threads": outcome.threads}
        row["solver_failures"] = outcome.solver_failures
        row |= {bound: float(np.asarray(values).mean()) for bound, values in limits[name]._asdict().items()}
        rows.append(row | {"notes": "; ".join(outcome.notes)})
    return rows


def summarise_runs(outcomes: Mapping[str, Outcome], limits: Mapping[str, Bounds], reference: str | None) -> list[Row]:
    """The rows of `seeds.csv`: one for each training run of the agents that have several."""
    leaders, rows = _leaders(outcomes, reference), []
    for name, outcome in outcomes.items():
        for index, run in enumerate(outcome.runs if len(outcome.runs) > 1 else ()):
            metrics = {metric: np.asarray(values)[index : index + 1] for metric, values in outcome.metrics.items()}
            row: Row = {"agent": name, "run": run, "episodes": metrics["reward"].shape[1]}
            bound = float(np.asarray(limits[name].upper_bound).mean())
            rows.append(row | _estimates(metrics, leaders) | {"upper_bound": bound})
    return rows


def remarks(rows: Iterable[Row], reference: str | None) -> list[str]:
    """What a reader of these rows must be told: marked checkpoints, solver failures, and a beaten reference."""
    lines = []
    for row in rows:
        name = row["agent"]
        if row["notes"]:
            lines.append(f"* {name}: {row['notes']}")
        if row["solver_failures"]:
            lines.append(f"{name}: {row['solver_failures']} solver failures")
        if row.get("gap_to_reference_high", math.nan) < -ROUNDING * abs(row["reward"]):
            lead, half = -row["gap_to_reference"], row["gap_to_reference_high"] - row["gap_to_reference"]
            lines.append(
                f"{name} beats the reference {reference} by {lead:.3g} ±{half:.2g}, which is more than noise, "
                "so the reference is not the optimum here."
            )
    return lines


def _leaders(outcomes: Mapping[str, Outcome], reference: str | None) -> dict[str, dict[str, Array]]:
    """The metrics of the agents from which gaps are measured."""
    best = max(sorted(outcomes), key=lambda name: np.asarray(outcomes[name].metrics["reward"]).mean(), default=None)
    named = {"best": best, "reference": reference}
    return {role: outcomes[name].metrics for role, name in named.items() if name is not None and name in outcomes}


def _estimates(metrics: Mapping[str, Array], leaders: Mapping[str, Mapping[str, Array]]) -> Row:
    row: Row = {}
    for name, values in metrics.items():
        estimate = share_of(values) if values.dtype == bool else mean_of(values)
        if METRICS[name].share:  # A user that spends more on pilots than it harvests lacks more than all its demand.
            passes_one = name == "outage_rate" and np.asarray(values).max() > 1
            estimate = estimate.within(0.0, math.inf if passes_one else 1.0)
        row |= estimate.columns(name)
    for role, leader in leaders.items():
        itself = leader is metrics
        gap = Interval(0.0, 0.0, 0.0) if itself else gap_of(leader["reward"], metrics["reward"])
        row |= gap.columns(f"gap_to_{role}")
    if "reference" in leaders:
        own, theirs = row["reward"], row["reward"] + row["gap_to_reference"]
        row["share_of_reference"] = own / theirs if min(own, theirs) > 0 else math.nan
        row["feasible_where_solved"] = _where_solved(metrics["feasible"], leaders["reference"]["feasible"])
    return row


def _where_solved(feasible: Array, reference: Array) -> float:
    """The feasible share of the episodes in which the reference is always feasible."""
    met = solved = 0.0
    for own, theirs in zip(pieces(feasible), pieces(reference), strict=True):
        always = (theirs == 1).all(0)
        met, solved = met + own.mean(0)[always].sum(), solved + always.sum()
    return float(met / solved) if solved else math.nan
