"""A sweep's tables and record, from its saved jobs."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from agents.experiments.sweep.columns import as_text, column_of
from agents.experiments.sweep.drawing import DRAWN_FILES, drawn_files
from agents.experiments.sweep.jobs import read_result
from agents.experiments.sweep.plan import Cell, Plan
from agents.experiments.sweep.saved_tables import CURVES, FORMAT_VERSION, SEEDS, SUMMARY, TABLES, SavedSweep
from agents.experiments.sweep.store import CURVE, OUTCOME, JobStore
from polar_env.evaluation.csv_tables import rows_csv
from polar_env.evaluation.metrics import METRICS
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.summary import Row, remarks, summarise, summarise_runs
from polar_env.storage import RECORD_FILE, json_bytes, keep_earlier, versions, write_files

FILES = (*TABLES, *DRAWN_FILES, RECORD_FILE)


def save_report(plan: Plan, store: JobStore, out: Path, failures: list[str], style: Path | None) -> None:
    """Write the tables, the plot and the record. Earlier ones that differ move to a folder of their own."""
    rows: dict[str, list[Row]] = {name: [] for name in TABLES}
    for cell in plan.cells:
        for name, more in _rows(plan, store, cell).items():
            rows[name] += more
    header = ["agent", *map(column_of, plan.sweep.vary), *METRICS]
    tables = {name: rows_csv(some, header) for name, some in rows.items() if some or name == SUMMARY}
    notes = _remarks(plan, rows[SUMMARY])
    record: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "kind": "sweep",
        "sweep": plan.sweep.model_dump(mode="json"),
        "scenario": plan.scenario.model_dump(),
        "channel_files": list(plan.channel_files.values()),
        "notes": notes,
        "failures": failures,
        "versions": versions(),
    }
    contents = tables | drawn_files(SavedSweep.of(record["sweep"], tables), style) | {RECORD_FILE: json_bytes(record)}
    earlier = [out / name for name in FILES if (out / name).exists()]
    if any(path.read_bytes() != tables.get(path.name) for path in earlier if path.name in TABLES):
        print(f"The earlier results in {out} are kept in {keep_earlier(out, earlier)}")
    write_files(out, contents, {*FILES} - contents.keys())
    print(*notes, f"Saved in {out}: {', '.join(contents)}", sep="\n")


def _rows(plan: Plan, store: JobStore, cell: Cell) -> dict[str, list[Row]]:
    """One point's rows of each table. An agent with a failed job has none."""
    values = {column_of(name): _as_cell(value) for name, value in cell.values.items()}
    outcomes, limits, curves = {}, {}, []
    for label, jobs in cell.agents.items():
        if all(job.key in store.names for job in jobs.runs.values()):
            results = {run: read_result(store.path(job.key, OUTCOME)) for run, job in jobs.runs.items()}
            outcome = Outcome.pooled({run: outcome for run, (outcome, _) in results.items()})
            outcomes[label] = replace(outcome, notes=tuple(dict.fromkeys([*jobs.notes, *outcome.notes])))
            bounding = jobs.bounds if jobs.bounds.key in store.names else next(iter(jobs.runs.values()))
            limits[label] = read_result(store.path(bounding.key, OUTCOME))[1]
            for key in (job.after for job in jobs.runs.values() if job.after):
                names = {"agent": label, "train_seed": (plan.jobs[key].recipe or {})["seed"]}
                curves += [names | row for row in pd.read_csv(store.path(key, CURVE)).to_dict("records")]
    summary, seeds = (summarised(outcomes, limits, plan.reference) for summarised in (summarise, summarise_runs))
    tables = {SUMMARY: summary, SEEDS: seeds, CURVES: curves}
    return {name: [{"agent": row["agent"]} | values | row for row in rows] for name, rows in tables.items()}


def _remarks(plan: Plan, rows: list[Row]) -> list[str]:
    """A checkpoint's marks once each, and what else was found at each point."""
    lines = [f"* {row['agent']}: {row['notes']}" for row in rows if row["notes"]]
    for row in rows:
        point = "".join(f" at {name}={as_text(row[column_of(name)])}" for name in plan.sweep.vary)
        lines += remarks([row | {"agent": row["agent"] + point, "notes": ""}], plan.reference)
    return list(dict.fromkeys(lines))


def _as_cell(value: Any) -> Any:
    if isinstance(value, tuple):
        return f"[{', '.join(as_text(_as_cell(part)) for part in value)}]"
    return "none" if value is None else value
