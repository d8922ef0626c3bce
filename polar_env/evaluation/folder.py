"""The folder of an evaluation: what it holds, and writing and opening it."""

import csv
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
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
from polar_env.evaluation.columns import ArraySpec, ArrayStore, require_disk
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.results_data import ResultsData
from polar_env.evaluation.table import as_latex
from polar_env.model.scenario import Scenario
from polar_env.storage import (
    Content,
    json_bytes,
    keep_earlier,
    read_record,
    versions,
    write_files,
    writing_folder,
)

FORMAT_VERSION = 4
KIND = "evaluate"
FILES = (
    *("summary.csv", "episodes.csv", "seeds.csv", "first-episode.csv", "table.tex", "table-caption.tex", "record.json"),
    *(stem + end for stem in ("figure", "users", "speed", "episode") for end in (".png", ".pdf", "-caption.tex")),
)
"""All that a folder may hold, apart from designs."""
_CSV_NUMBER_BYTES = 18
_VERSION_1_FILES = ("summary.csv", "episodes.csv", "figure.png", "speed.png")
_METRICS_SINCE_VERSION_4 = {"delivered_data", "delay_slots"}


def holding(folder: Path, overwrite: bool) -> AbstractContextManager[None]:
    """Be the only writer of a folder of results. Enter this before any work starts."""
    return writing_folder(folder, KIND, FILES, overwrite)


def require_room(folder: Path, scenario: Scenario, rows: int, designs: bool) -> None:
    """Refuse a run whose `episodes.csv` of so many rows, with any designs, would not fit the folder's disk."""
    metrics, users = Outcome.specs(scenario, 1, rows)
    needed = _CSV_NUMBER_BYTES * rows * (len(metrics) + len(Bounds._fields) + len(users) * scenario.num_users)
    if designs:
        design, channels = design_files.design_specs(scenario, rows)
        needed += 2 * channels.bytes + sum(spec.bytes for spec in design.values())
    require_disk(folder, needed, "use fewer episodes, or another --out")


def bound_specs(episodes: int) -> tuple[ArraySpec, ArraySpec]:
    """Those of the episodes' `Bounds`."""
    return ArraySpec((episodes,)), ArraySpec((episodes,), bool)


def record_of(results: ResultsData) -> dict[str, Any]:
    """What is needed to repeat the run."""
    return {
        "format_version": FORMAT_VERSION,
        "kind": KIND,
        "scenario": results.scenario.model_dump(mode="json"),
        "seed": int(results.seed),
        "episodes": results.episode_count,
        "channels": results.channels,
        "agents": {name: outcome.details() for name, outcome in results.outcomes.items()},
        "mean_rewards": {row["agent"]: row["reward"] for row in results.rows},
        "design_files": results.design_files,
        "reference": results.reference,
        "priced_bound": results.priced_bound,
        "failures": results.failures,
        "versions": results.versions or versions(),
    }


def save(results: ResultsData, folder: Path, overwrite: bool, figures: Callable[[], dict[str, bytes]]) -> list[str]:
    """Write the folder, and return the names of its files. Nothing is replaced until all is written."""
    if not results.outcomes:
        raise InputError(f"every agent failed, so nothing is saved in {folder}")
    contents = dict(_tables(results)) | dict(_designs(results))
    with writing_folder(folder, KIND, [*FILES, *contents], overwrite):
        contents |= figures()
        contents["record.json"] = json_bytes(record_of(results) | {"files": list(contents)})
        earlier = _earlier_files(folder, results)
        # They may hold the only results of the agents that have now failed.
        kept = [keep_earlier(folder, earlier)] if results.failures and earlier else []
        write_files(folder, contents, [path.name for path in earlier])
        return [*contents, *(f"and the earlier results in {path.name}" for path in kept)]


def load(folder: Path) -> dict[str, Any]:
    """The fields of the `ResultsData` in a folder, of any format version."""
    try:
        record = read_record(folder, FORMAT_VERSION)
        if "agents" not in record:
            raise ValueError("its record.json is not that of an evaluation")
        scenario, episodes = Scenario.stored(record["scenario"]), record["episodes"]
        with csv_tables.reading(folder / "episodes.csv") as (header, _):
            if "reward" not in header:
                raise ValueError("episodes.csv does not begin with its comma-separated header")
        details = {name: Outcome.read_details(kept) for name, kept in record["agents"].items()}
        specs = {
            name: _stored_specs(scenario, len(kept.get("runs", "0")), episodes, header)
            for name, kept in details.items()
        }
        store = ArrayStore(
            [*bound_specs(episodes), *(x for pair in specs.values() for part in pair for x in part.values())]
        )
        outcomes = {name: Outcome.empty(store, *specs[name], **details[name]) for name in details}
        limits = Bounds(*map(store.column, bound_specs(episodes)))
        limits.upper_bound[:], limits.proven_infeasible[:] = np.nan, False
        csv_tables.read_episodes(folder / "episodes.csv", outcomes, limits)
        for name, mean in record.get("mean_rewards", {}).items():  # A spreadsheet may have rounded the table.
            if not math.isclose(np.asarray(outcomes[name].metrics["reward"]).mean(), mean, rel_tol=1e-5, abs_tol=1e-5):
                raise ValueError(f"the rewards of {name} in episodes.csv are not those of the run in record.json")
        rest = ("seed", "failures", "reference", "channels", "versions", "priced_bound", "design_files")
        fields = {name: record[name] for name in rest if name in record}
        if (folder / "first-episode.csv").exists():
            fields["first_episodes"] = csv_tables.read_histories(folder / "first-episode.csv", list(outcomes))
        return {"scenario": scenario, "outcomes": outcomes, **limits._asdict(), **fields}
    except (OSError, LookupError, ValueError, TypeError, csv.Error) as error:
        raise InputError(f"cannot open the results in {folder}: {describe(error)}") from None


def _stored_specs(
    scenario: Scenario, runs: int, episodes: int, header: list[str]
) -> tuple[dict[str, ArraySpec], dict[str, ArraySpec]]:
    metrics, users = Outcome.specs(scenario, runs, episodes)
    if "rate_0" not in header:  # Format version 1 has five metrics, and nothing for each user.
        return {name: spec for name, spec in metrics.items() if name in header}, {}
    absent = _METRICS_SINCE_VERSION_4.difference(header)
    return {name: spec for name, spec in metrics.items() if name not in absent}, users


def _tables(results: ResultsData) -> Iterator[tuple[str, Content]]:
    rows = results.rows
    yield "summary.csv", csv_tables.rows_csv(rows)
    yield "episodes.csv", csv_tables.pieces_csv(csv_tables.episode_pieces(results))
    if results.run_rows:
        yield "seeds.csv", csv_tables.rows_csv(results.run_rows)
    if results.first_episodes:
        yield "first-episode.csv", csv_tables.pieces_csv(csv_tables.history_pieces(results))
    yield from as_latex(results).items()


def _designs(results: ResultsData) -> Iterator[tuple[str, Content]]:
    taken: set[str] = set()
    for agent, arrays in results.designs.items():
        stem = "designs-" + re.sub(r"[^\w-]+", "_", agent, flags=re.ASCII)[-80:]
        while stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        record = {key: record_of(results)[key] for key in ("scenario", "seed", "channels")} | {"agent": agent}
        yield f"{stem}.{results.designs_format}", partial(_write_designs, arrays, json.dumps(record))


def _write_designs(arrays: Mapping[str, Array], record: str, path: Path) -> None:
    extras = {"record": record, design_files.VERSION_KEY: design_files.FORMAT_VERSION}
    write_variables(path, {name: np.asarray(values) for name, values in arrays.items()} | extras)


def _earlier_files(folder: Path, results: ResultsData) -> list[Path]:
    """Those of the results that are being replaced, apart from designs that the new ones were scored from."""
    try:
        listed = json.loads((folder / "record.json").read_bytes()).get("files", _VERSION_1_FILES)
    except (OSError, ValueError, AttributeError):
        return []
    inputs = set(map(Path, results.design_files.values()))
    return [path for path in folder.iterdir() if path.name in (*listed, "record.json") and path.resolve() not in inputs]
