"""An evaluation as tables for the terminal and for LaTeX."""

import math
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from polar_env.evaluation.formatting import Quantity, duration
from polar_env.evaluation.latex import caption_file, cell, mark_notes, marked, means_over, tabular
from polar_env.evaluation.results_data import ResultsData
from polar_env.evaluation.summary import Row, remarks

_OUTCOMES = {"reward": "reward", "gap_to_best": "gap to best", "sum_rate": "sum-rate", "feasible": "feasible %"}
_DETAILS = {
    "feasible_sum_rate": "feasible\nsum-rate",
    "harvested_w": "harvested\npower, {unit}",
    "rate_outage": "rate\noutage %",
    "energy_outage": "energy\noutage %",
    "fairness": "fairness",
    "rate_shortfall": "rate\nshortfall",
    "harvest_shortfall": "harvest\nshortfall",
}
_SEQUENTIAL_DETAILS = {
    "harvested_w": "harvested\npower, {unit}",
    "energy_outage": "slots in\noutage %",
    "outage_rate": "unmet\nenergy %",
    "fairness": "fairness",
}
_QUEUES = {
    "delivered_data": "delivered\ndata",
    "delay_slots": "delay,\nslots",
    "rate_outage": "slots with\ndrops %",
    "drop_rate": "dropped\ndata %",
}
_OTHER_OBJECTIVE = {"objective": "objective", "transmit_w": "transmit\npower, {unit}"}


def as_text(results: ResultsData) -> str:
    """The tables, never cut to a terminal's width, and the notes that belong with them."""
    rows, sequential = results.rows, results.scenario.sequential
    lines = [f"{results.title}, seed {results.seed}, {'means a slot, ' * sequential}95% intervals"]
    if rows:
        details = _SEQUENTIAL_DETAILS if sequential else _DETAILS
        details = _OTHER_OBJECTIVE | details if _has_other_objective(rows) else details
        outcomes = zip(rows, _cells(rows, _OUTCOMES), strict=True)
        lines += _table([cells | _speed(row) | _against_reference(row) for row, cells in outcomes])
        lines += ["", *_table(_cells(rows, details)), ""]
        lines += [*_table(_cells(rows, _QUEUES)), ""] if sequential else []
    if results.run_rows:
        lines += [*_table(_cells(results.run_rows, _OUTCOMES)), ""]
    lines += [*_bounds(results), *_timing(rows), *remarks(rows, results.reference)]
    return "\n".join([*lines, *(f"{name} failed {reason}" for name, reason in results.failures.items())])


def as_latex(results: ResultsData) -> dict[str, bytes]:
    """The main columns as `table.tex`, and its caption, by file name. Each training run has a row under its agent's."""
    rows, sequential = results.rows, results.scenario.sequential
    second = "objective" if _has_other_objective(rows) else "sum_rate"
    last = ["outage_rate", "drop_rate", "delivered_data", "delay_slots"] if sequential else ["feasible", "harvested_w"]
    shown = [Quantity.of(name, rows) for name in ("reward", "gap_to_reference", second, *last) if name in rows[0]]
    body = []
    for row in rows:
        runs = {f"– run {run['run']}": run for run in results.run_rows if run["agent"] == row["agent"]}
        body += [[name, *(cell(each, own) for each in shown)] for name, own in ({marked(row): row} | runs).items()]
    table = tabular([["Agent", *(each.label for each in shown)]], body, mark_notes(rows))
    return {"table.tex": table} | caption_file("table", f"Means and 95% intervals over {means_over(rows, sequential)}")


def _has_other_objective(rows: Sequence[Row]) -> bool:
    """Whether the objective is something else than the plain sum-rate."""
    return any("objective" in row and not math.isclose(row["objective"], row["sum_rate"]) for row in rows)


def _cells(rows: Sequence[Row], headings: dict[str, str]) -> list[dict[str, str]]:
    """Each row's name, and those of these columns that it has, by heading."""
    quantities = [Quantity.of(name, rows) for name in headings if name in rows[0]]
    shown = {headings[each.name].format(unit=each.unit): each for each in quantities}
    return [{"agent": _name(row)} | {heading: each.text(row) for heading, each in shown.items()} for row in rows]


def _name(row: Row) -> str:
    if "run" in row:
        return f"{row['agent']}, run {row['run']}"
    return row["agent"] + (f" ({row['runs']} runs)" if row["runs"] > 1 else "") + (" *" if row["notes"] else "")


def _speed(row: Row) -> dict[str, str]:
    size = row["batch_size"]
    return {
        "time a\ndecision": duration(row["decision_s"]),
        "batched": "" if size is None else f"by {size}" if size else "no",
    }


def _against_reference(row: Row) -> dict[str, str]:
    if "gap_to_reference" not in row:
        return {}
    return {
        "gap to\nreference": Quantity.of("gap_to_reference", []).text(row),
        "share of\nreference": _percent(row["share_of_reference"], 2),
        "feasible\nwhere solved": _percent(row["feasible_where_solved"], 1),
    }


def _percent(share: float, digits: int) -> str:
    return "n/a" if math.isnan(share) else f"{share:.{digits}%}"


def _table(rows: list[dict[str, str]]) -> list[str]:
    """Aligned columns under headings of one or more lines."""
    headings = list(zip_longest(*(heading.split("\n")[::-1] for heading in rows[0]), fillvalue=""))[::-1]
    cells = [*headings, *(tuple(row.values()) for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in cells]
    return [*lines[: len(headings)], "-" * max(map(len, lines)), *lines[len(headings) :]]


def _bounds(results: ResultsData) -> list[str]:
    if results.scenario.sequential:
        return []
    bound, share = (np.asarray(values).mean() for values in (results.upper_bound, results.proven_infeasible))
    name = "Priced upper bound" if results.priced_bound else "Upper bound"
    lines = (
        [f"{name} on the mean reward: {bound:.2f}. Draws proven infeasible: {share:.1%}."] if bound < math.inf else []
    )
    if share > 0.5:
        lines.append("Most draws are infeasible: no policy can meet the thresholds on them, so compare rewards.")
    return lines


def _timing(rows: Sequence[Row]) -> list[str]:
    threads = {row["agent"]: row["threads"] for row in rows if row["threads"]}
    if not threads:
        return []
    counts = set(threads.values())
    used = str(*counts) if len(counts) == 1 else ", ".join(f"{name} {count}" for name, count in threads.items())
    return [f"Times leave out each agent's first call, its warm-up. CPU threads: {used}."]
