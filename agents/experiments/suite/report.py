"""The suite's tables, and the folder that holds them."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from agents.experiments.suite.play import Entries, Entry, Played
from agents.experiments.suite.plot import plot_files
from agents.experiments.suite.scores import episode_scores, interquartile_mean, total_of
from agents.experiments.suite.tasks import SEED, SUITE_VERSION, TASKS, anchors
from agents.experiments.sweep.jobs import Refusal
from agents.experiments.sweep.saved_tables import SUMMARY, read_table
from polar_env import InputError
from polar_env.arrays import Array
from polar_env.evaluation.csv_tables import Piece, pieces_csv, rows_csv
from polar_env.evaluation.formatting import Quantity
from polar_env.evaluation.statistics import mean_of, time_of
from polar_env.evaluation.summary import Row
from polar_env.plotting import StyleFile
from polar_env.storage import (
    RECORD_FILE,
    json_bytes,
    keep_earlier,
    read_record,
    versions,
    write_files,
    writing_folder,
)

FORMAT_VERSION = 1
KIND = "suite"
EPISODES = "episodes.csv"
COLUMNS = (
    *("agent", "task", "status", "score", "score_low", "score_high", "reward", "reward_low", "reward_high"),
    *("simple_reward", "classical_reward", "feasible", "decision_s", "episodes", "runs"),
    *("training_episodes", "acted", "notes"),
)


def summary_rows(entries: Entries) -> list[Row]:
    """A row for each agent and task. One that played them all also has a `total` and, of several runs, an `iqm`."""
    rows = []
    for agent, own in entries.items():
        scores = {task: _scores(task, entry) for task, entry in own.items() if isinstance(entry, Played)}
        found = {task: _task_row(task, entry) for task, entry in own.items()}
        if len(scores) == len(own):
            by_run = np.array([values.mean(1) for values in scores.values()])
            shared = {"status": "played", "runs": by_run.shape[1]}
            shared["notes"] = f"over {len(own)} of the {len(TASKS)} tasks" * (len(own) < len(TASKS))
            found["total"] = shared | total_of(list(scores.values())).columns("score")
            if by_run.shape[1] > 1:
                found["iqm"] = shared | interquartile_mean(by_run).columns("score")
        rows += [dict.fromkeys(COLUMNS) | {"agent": agent, "task": task} | row for task, row in found.items()]
    return rows


def _scores(task: str, played: Played) -> Array:
    pair = anchors()[task]
    return episode_scores(played.outcome.metrics["reward"], pair["simple"].rewards, pair["classical"].rewards)


def _task_row(task: str, entry: Entry) -> Row:
    row: Row = {f"{role}_reward": float(anchor.rewards.mean()) for role, anchor in anchors()[task].items()}
    if not isinstance(entry, Played):
        return row | {"status": "skipped" if isinstance(entry, Refusal) else "failed", "notes": str(entry)}
    outcome, (acted, episodes, notes) = entry.outcome, zip(*entry.methods, strict=True)
    row |= mean_of(_scores(task, entry)).columns("score") | mean_of(outcome.metrics["reward"]).columns("reward")
    return row | {
        "status": "played",
        "feasible": float(outcome.metrics["feasible"].mean()),
        "decision_s": time_of(*outcome.timing).mean,
        "episodes": TASKS[task].episodes,
        "runs": len(outcome.runs),
        "training_episodes": None if None in episodes else max(episodes),
        "acted": "; ".join(dict.fromkeys(acted)),
        "notes": "; ".join(dict.fromkeys([*outcome.notes, *(note for own in notes for note in own)])),
    }


def as_text(rows: list[Row]) -> str:
    """The scores with the agents down and the tasks across, and then the notes."""
    names = list(dict.fromkeys(row["task"] for row in rows))
    cells, notes = dict[str, dict[str, str]](), dict[tuple[str, str], list[str]]()
    for row in rows:
        text = row["status"] if row["score"] is None else Quantity.of("score", []).text(row)
        if row["task"] == "iqm":  # Its interval is not symmetric.
            text = "{score:.2f} [{score_low:.2f}, {score_high:.2f}]".format(**row)
        cells.setdefault(row["agent"], {})[row["task"]] = text
        if row["notes"]:
            notes.setdefault((row["agent"], row["notes"]), []).append(row["task"])
    lines = [["agent", *names], *([agent, *(own.get(name, "") for name in names)] for agent, own in cells.items())]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join(
        [
            f"Suite version {SUITE_VERSION}: 0 is the best simple policy and 1 the best classical agent; 95% intervals",
            *("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in lines),
            *(f"{agent}, {', '.join(tasks)}: {note}" for (agent, note), tasks in notes.items()),
        ]
    )


def save(entries: Entries, rows: list[Row], out: Path, settings: Mapping[str, Any], style: StyleFile) -> list[str]:
    """Write the folder, and return the files' names. Earlier results move to a folder of their own."""
    record = {
        "format_version": FORMAT_VERSION,
        "kind": KIND,
        "suite_version": SUITE_VERSION,
        "seed": SEED,
        "settings": settings,
        "tasks": {task: _task_record(task) for task in next(iter(entries.values()))},
        "versions": versions(),
    }
    summary = rows_csv(rows)
    contents = {SUMMARY: summary, EPISODES: b"".join(pieces_csv(_episode_pieces(entries)))}
    contents |= _plot_files(summary, SUITE_VERSION, style) | {RECORD_FILE: json_bytes(record)}
    earlier = [out / name for name in contents if (out / name).exists()]
    if any(path.read_bytes() != contents[path.name] for path in earlier if path.suffix == ".csv"):
        print(f"The earlier results in {out} are kept in {keep_earlier(out, earlier)}")
    write_files(out, contents)
    return list(contents)


def redraw(out: Path, style: StyleFile) -> None:
    """Draw a folder's picture again from its summary."""
    with writing_folder(out, KIND):
        try:
            version = read_record(out, FORMAT_VERSION)["suite_version"]
            contents = _plot_files((out / SUMMARY).read_bytes(), version, style)
        except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{out} does not hold the results of a suite ({error})") from None
        write_files(out, contents)
    print(f"Redrew in {out}: {', '.join(contents)}")


def _plot_files(summary: bytes, version: int, style: StyleFile) -> dict[str, bytes]:
    return plot_files(read_table(SUMMARY, summary, ["task", "status"]).to_dict("records"), version, style)


def _task_record(task: str) -> dict[str, Any]:
    named = {role: {"agent": anchor.agent, "fields": anchor.fields} for role, anchor in anchors()[task].items()}
    return TASKS[task]._asdict() | named


def _episode_pieces(entries: Entries) -> Iterator[Piece]:
    for agent, own in entries.items():
        for task, entry in own.items():
            if isinstance(entry, Played):
                for run, rewards in zip(entry.outcome.runs, entry.outcome.metrics["reward"], strict=True):
                    numbers = {"episode": np.arange(len(rewards)), "reward": rewards}
                    yield {"agent": agent, "task": task, "run": run}, numbers
