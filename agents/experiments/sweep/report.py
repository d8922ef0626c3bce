"""A sweep's tables and record, from its saved jobs."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from agents.experiments.sweep.checks import refuse_unplottable
from agents.experiments.sweep.jobs import read_result
from agents.experiments.sweep.plan import Cell, Plan
from agents.experiments.sweep.plot import PlotSettings, as_text, column_of, field_label, plot_files
from agents.experiments.sweep.saved_tables import read_table
from agents.experiments.sweep.store import CURVE, OUTCOME, JobStore
from polar_env import InputError
from polar_env.evaluation.latex import latex_table
from polar_env.evaluation.metrics import METRICS
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.summary import Row, remarks, summarise, summarise_runs
from polar_env.storage import RECORD_FILE, csv_bytes, json_bytes, read_record, versions, write_files

FORMAT_VERSION = 2
TABLES = SUMMARY, SEEDS, CURVES = "summary.csv", "seeds.csv", "curves.csv"
FILES = (*TABLES, "table.tex", "plot.png", "plot.pdf", RECORD_FILE)


def save_report(plan: Plan, store: JobStore, out: Path, failures: list[str]) -> None:
    """Write the tables, the plot and the record. Earlier ones that differ move to a folder of their own."""
    rows: dict[str, list[Row]] = {name: [] for name in TABLES}
    for cell in plan.cells:
        for name, more in _rows(plan, store, cell).items():
            rows[name] += more
    tables = {name: csv_bytes(pd.DataFrame(some)) for name, some in rows.items() if some}
    tables.setdefault(SUMMARY, csv_bytes(pd.DataFrame(columns=["agent", *map(column_of, plan.sweep.vary), *METRICS])))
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
    contents = tables | _drawn(record["sweep"], tables) | {RECORD_FILE: json_bytes(record)}
    earlier = {name: (out / name).read_bytes() for name in FILES if (out / name).exists()}
    if any(earlier[name] != tables.get(name) for name in earlier.keys() & TABLES):
        folder = Path(tempfile.mkdtemp(prefix="earlier-", dir=out))
        write_files(folder, earlier)
        print(f"The earlier results in {out} are kept in {folder}")
    write_files(out, contents)
    for name in earlier.keys() - contents.keys():
        (out / name).unlink()
    print(*notes, f"Saved in {out}: {', '.join(contents)}", sep="\n")


def saved_settings(out: Path) -> dict[str, Any]:
    """The settings of the sweep whose results are in a folder, as its record holds them."""
    try:
        return read_record(out, FORMAT_VERSION)["sweep"]
    except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{out} does not hold a sweep's {RECORD_FILE} ({error})") from None


def redraw(out: Path, changes: Mapping[str, Any]) -> None:
    """Draw the plot and the LaTeX table again from the saved tables, with some settings of the plot changed."""
    settings = saved_settings(out) | dict(changes)
    if changes.get("x_metric") and "convergence" not in changes:
        settings["convergence"] = False
    tables = {name: (out / name).read_bytes() for name in TABLES if (out / name).exists()}
    if changes.get("convergence") and CURVES not in tables:
        raise InputError(f"--convergence has no effect, since {out} holds no training curves")
    try:
        write_files(out, _drawn(settings, tables))
    except KeyError as error:
        raise InputError(f"{out} does not hold the {SUMMARY} that its sweep wrote ({error})") from None


def _drawn(settings: Mapping[str, Any], tables: Mapping[str, bytes]) -> dict[str, bytes]:
    varied, convergence = list(map(column_of, settings["vary"])), settings["convergence"] and CURVES in tables
    plot = PlotSettings(settings["metric"], settings.get("x_metric"), settings["title"], varied)
    summary = read_table(SUMMARY, tables[SUMMARY], varied)
    refuse_unplottable(plot.metric, plot.x_metric, convergence, [name for name in METRICS if name in summary])
    headings = {field: field_label(field) for field in varied}
    shown = summary.assign(**{field: summary[field].map(as_text) for field in varied}).rename(columns=headings)
    metrics = [name for name in dict.fromkeys([plot.x_metric, plot.metric, "reward", "feasible"]) if name]
    table = latex_table(shown.to_dict("records"), metrics, ["agent", *headings.values()])
    return {"table.tex": table.encode()} | plot_files(
        plot, summary, read_table(CURVES, tables[CURVES], varied) if convergence else None
    )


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
