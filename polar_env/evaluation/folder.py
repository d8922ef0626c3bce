"""The folder of an evaluation: what it holds, and writing and opening it."""

import csv
import json
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from polar_env.arrays import Array
from polar_env.closed_forms.bounds import Bounds
from polar_env.data.variables import write_variables
from polar_env.errors import InputError, describe
from polar_env.evaluation import csv_tables, design_files
from polar_env.evaluation.columns import Layout, Store, require_disk
from polar_env.evaluation.findings import Findings, versions
from polar_env.evaluation.latex import latex_table
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.table import has_other_objective
from polar_env.model.scenario import Scenario
from polar_env.storage import Content, json_bytes, read_record, refuse_existing, write_files, writing_folder

FORMAT_VERSION = 2
KIND = "evaluate"
FILES = (
    *("summary.csv", "episodes.csv", "seeds.csv", "first-episode.csv", "table.tex", "record.json"),
    *(f"{stem}.{kind}" for stem in ("figure", "users", "speed", "episode") for kind in ("png", "pdf")),
)
"""All that a folder may hold, apart from designs."""
_CSV_NUMBER_BYTES = 18
_VERSION_1_FILES = ("summary.csv", "episodes.csv", "figure.png", "speed.png")


def holding(folder: Path, overwrite: bool) -> AbstractContextManager[None]:
    """Be the only writer of a folder of results. Enter this before any work starts."""
    return writing_folder(folder, KIND, FILES, overwrite)


def require_room(folder: Path, scenario: Scenario, rows: int, designs: bool) -> None:
    """Refuse a run whose `episodes.csv` of so many rows, with any designs, would not fit the folder's disk."""
    metrics, users = Outcome.layouts(scenario, 1, rows)
    needed = _CSV_NUMBER_BYTES * rows * (len(metrics) + len(Bounds._fields) + len(users) * scenario.num_users)
    if designs:
        design, channels = design_files.design_layouts(scenario, rows)
        needed += 2 * channels.bytes + sum(layout.bytes for layout in design.values())
    require_disk(folder, needed, "use fewer episodes, or another --out")


def bound_layouts(episodes: int) -> tuple[Layout, Layout]:
    """Those of the episodes' `Bounds`."""
    return Layout((episodes,)), Layout((episodes,), bool)


def record_of(findings: Findings) -> dict[str, Any]:
    """What is needed to repeat the run."""
    return {
        "format_version": FORMAT_VERSION,
        "kind": KIND,
        "scenario": findings.scenario.model_dump(mode="json"),
        "seed": int(findings.seed),
        "episodes": findings.episode_count,
        "channels": findings.channels,
        "agents": {name: outcome.details() for name, outcome in findings.outcomes.items()},
        "design_files": findings.design_files,
        "reference": findings.reference,
        "priced_bound": findings.priced_bound,
        "failures": findings.failures,
        "versions": findings.versions or versions(),
    }


def save(findings: Findings, folder: Path, overwrite: bool, figures: bool) -> list[str]:
    """Write the folder, and return the names of its files. Nothing is replaced until all is written."""
    if not findings.outcomes:
        raise InputError(f"every agent failed, so nothing is saved in {folder}")
    with holding(folder, overwrite):
        contents = dict(_tables(findings)) | dict(_designs(findings))
        refuse_existing([folder / name for name in contents], overwrite)
        if figures:
            from polar_env.evaluation.figure import figures as drawn

            contents |= dict(drawn(findings))
        contents["record.json"] = json_bytes(record_of(findings) | {"files": list(contents)})
        earlier = _earlier_files(folder, findings)
        if findings.failures and earlier:  # They may hold the only results of the agents that have now failed.
            kept = Path(tempfile.mkdtemp(prefix="earlier-", dir=folder))
            write_files(kept, {path.name: partial(shutil.copyfile, path) for path in earlier})
        write_files(folder, contents)
        for path in earlier:
            if path.name not in contents:
                path.unlink()
        return [*contents, *([f"and the earlier results in {kept.name}"] if findings.failures and earlier else [])]


def load(folder: Path) -> dict[str, Any]:
    """The fields of the `Findings` in a folder, of any format version."""
    try:
        record = read_record(folder, FORMAT_VERSION)
        if "agents" not in record:
            raise ValueError("its record.json is not that of an evaluation")
        scenario, episodes = Scenario.stored(record["scenario"]), record["episodes"]
        with csv_tables.reading(folder / "episodes.csv") as (header, _):
            if "reward" not in header:
                raise ValueError("episodes.csv does not begin with its comma-separated header")
        details = {name: Outcome.read_details(kept) for name, kept in record["agents"].items()}
        layouts = {
            name: _stored_layouts(scenario, len(kept.get("runs", "0")), episodes, header)
            for name, kept in details.items()
        }
        store = Store(
            [*bound_layouts(episodes), *(x for pair in layouts.values() for part in pair for x in part.values())]
        )
        outcomes = {name: Outcome.empty(store, *layouts[name], **details[name]) for name in details}
        limits = Bounds(*map(store.column, bound_layouts(episodes)))
        limits.upper_bound[:], limits.proven_infeasible[:] = np.nan, False
        csv_tables.read_episodes(folder / "episodes.csv", outcomes, limits)
        rest = ("seed", "failures", "reference", "channels", "versions", "priced_bound", "design_files")
        fields = {name: record[name] for name in rest if name in record}
        if (folder / "first-episode.csv").exists():
            fields["first_episodes"] = csv_tables.read_histories(folder / "first-episode.csv", list(outcomes))
        return {"scenario": scenario, "outcomes": outcomes, **limits._asdict(), **fields}
    except (OSError, LookupError, ValueError, TypeError, csv.Error) as error:
        raise InputError(f"cannot open the results in {folder}: {describe(error)}") from None


def _stored_layouts(
    scenario: Scenario, runs: int, episodes: int, header: list[str]
) -> tuple[dict[str, Layout], dict[str, Layout]]:
    metrics, users = Outcome.layouts(scenario, runs, episodes)
    if "rate_0" not in header:  # Format version 1 has five metrics, and nothing for each user.
        return {name: layout for name, layout in metrics.items() if name in header}, {}
    return metrics, users


def _tables(findings: Findings) -> Iterator[tuple[str, Content]]:
    rows = findings.rows
    yield "summary.csv", csv_tables.rows_csv(rows)
    yield "episodes.csv", csv_tables.pieces_csv(csv_tables.episode_pieces(findings))
    if findings.run_rows:
        yield "seeds.csv", csv_tables.rows_csv(findings.run_rows)
    if findings.first_episodes:
        yield "first-episode.csv", csv_tables.pieces_csv(csv_tables.history_pieces(findings))
    second = "objective" if has_other_objective(rows) else "sum_rate"
    last = ["outage_rate", "drop_rate"] if findings.scenario.sequential else ["feasible", "harvested_w"]
    shown = [name for name in ("reward", "gap_to_reference", second, *last) if name in rows[0]]
    yield "table.tex", latex_table(_with_runs(findings), shown).encode()


def _with_runs(findings: Findings) -> list[dict[str, Any]]:
    """Each agent's row, followed by one for each of its training runs."""
    rows = []
    for row in findings.rows:
        runs = [run for run in findings.run_rows if run["agent"] == row["agent"]]
        rows += [row, *(run | {"agent": f"{run['agent']}, run {run['run']}"} for run in runs)]
    return rows


def _designs(findings: Findings) -> Iterator[tuple[str, Content]]:
    taken: set[str] = set()
    for agent, arrays in findings.designs.items():
        stem = "designs-" + re.sub(r"[^\w-]+", "_", agent, flags=re.ASCII)[-80:]
        while stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        record = {key: record_of(findings)[key] for key in ("scenario", "seed", "channels")} | {"agent": agent}
        yield f"{stem}.{findings.designs_format}", partial(_write_designs, arrays, json.dumps(record))


def _write_designs(arrays: Mapping[str, Array], record: str, path: Path) -> None:
    extras = {"record": record, design_files.VERSION_KEY: design_files.FORMAT_VERSION}
    write_variables(path, {name: np.asarray(values) for name, values in arrays.items()} | extras)


def _earlier_files(folder: Path, findings: Findings) -> list[Path]:
    """Those of the results that are being replaced, apart from designs that the new ones were scored from."""
    try:
        listed = json.loads((folder / "record.json").read_bytes()).get("files", _VERSION_1_FILES)
    except (OSError, ValueError, AttributeError):
        return []
    inputs = set(map(Path, findings.design_files.values()))
    return [path for path in folder.iterdir() if path.name in (*listed, "record.json") and path.resolve() not in inputs]
