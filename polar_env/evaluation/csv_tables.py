"""The CSV files of an evaluation. They are written and read a piece at a time, so they may be larger than memory."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from string import digits
from typing import Any

import numpy as np

from polar_env.arrays import Array
from polar_env.closed_forms.bounds import Bounds
from polar_env.evaluation.columns import spans
from polar_env.evaluation.metrics import USER_COLUMNS
from polar_env.evaluation.outcome import Outcome
from polar_env.evaluation.results_data import ResultsData
from polar_env.evaluation.rollout import HISTORY_COLUMNS
from polar_env.evaluation.summary import Row

Piece = tuple[dict[str, str], dict[str, Array]]
"""Rows of a table: the columns of text, which are the same in each row, and the columns of numbers."""

_NUMBER_BYTES = 64
"""What one number takes while it is turned into text."""
_FORMATS = {"float64": "%r", "float32": "%.9g"}
"""Each reads back as the same number."""


def rows_csv(rows: Sequence[Row], otherwise: Sequence[str] = ()) -> bytes:
    """A short table. Missing values are empty, and with no rows the header is `otherwise`."""
    header = list(dict.fromkeys(name for row in rows for name in row)) or otherwise
    lines = [_line(header), *(_line([row.get(name) for name in header]) for row in rows)]
    return "".join(f"{line}\n" for line in lines).encode()


def pieces_csv(pieces: Iterator[Piece]) -> Iterator[bytes]:
    """A long table."""
    for index, (texts, numbers) in enumerate(pieces):
        if not index:
            yield f"{_line([*texts, *numbers])}\n".encode()
        formats = [_FORMATS.get(values.dtype.name, "%d") for values in numbers.values()]
        line = ",".join([_line(list(texts.values())).replace("%", "%%"), *formats]) + "\n"
        yield "".join(map(line.__mod__, zip(*(values.tolist() for values in numbers.values()), strict=True))).encode()


def episode_pieces(results: ResultsData) -> Iterator[Piece]:
    """The rows of `episodes.csv`: by agent, then training run, then episode."""
    limits = Bounds(results.upper_bound, results.proven_infeasible)._asdict()
    pooled = any(len(outcome.runs) > 1 for outcome in results.outcomes.values())
    for name, outcome in results.outcomes.items():
        for index, run in enumerate(outcome.runs):
            for span in _spans_of(outcome):
                numbers = {"episode": np.arange(span.start, span.stop)}
                numbers |= {metric: values[index, span] for metric, values in outcome.metrics.items()}
                numbers |= {bound: values[span] for bound, values in limits.items()}
                for quantity, values in outcome.users.items():
                    numbers |= _by_user(USER_COLUMNS[quantity], values[index, span])
                yield {"agent": name} | ({"run": run} if pooled else {}), numbers


def read_episodes(path: Path, outcomes: Mapping[str, Outcome], limits: Bounds) -> None:
    """Fill the outcomes and the bounds from `episodes.csv`."""
    with reading(path) as (header, lines):
        for name, outcome in outcomes.items():
            for run, span in ((run, span) for run in range(len(outcome.runs)) for span in _spans_of(outcome)):
                table = _columns(header, islice(lines, span.stop - span.start))
                in_order = np.array_equal(_numbers(table.get("episode", ())), np.arange(span.start, span.stop))
                if not in_order or set(table["agent"]) - {name, _cell(name)}:
                    raise ValueError(f"rows of {name} are missing from {path.name}, renamed, or out of order")
                for metric, values in outcome.metrics.items():
                    values[run, span] = _numbers(table[metric])
                for quantity, values in outcome.users.items():
                    values[run, span] = _of_users(USER_COLUMNS[quantity], table)
                for bound, values in limits._asdict().items():
                    values[span] = _numbers(table[bound])


def history_pieces(results: ResultsData) -> Iterator[Piece]:
    """The rows of `first-episode.csv`: by agent, then slot."""
    for name, history in results.first_episodes.items():
        numbers = {"slot": np.arange(len(history["reward"])), "reward": history["reward"]}
        for quantity in HISTORY_COLUMNS[1:]:
            numbers |= _by_user(quantity, history[quantity])
        yield {"agent": name}, numbers


def read_histories(path: Path, agents: Sequence[str]) -> dict[str, dict[str, Array]]:
    """What `history_pieces` wrote."""
    with reading(path) as (header, lines):
        table = _columns(header, lines)
    whole = {"reward": _numbers(table["reward"])} | {name: _of_users(name, table) for name in HISTORY_COLUMNS[1:]}
    parts = {name: np.split(values, len(agents)) for name, values in whole.items()}
    return {agent: {name: parts[name][index] for name in parts} for index, agent in enumerate(agents)}


@contextmanager
def reading(path: Path) -> Iterator[tuple[list[str], Iterator[list[str]]]]:
    """A CSV file's header, and its other lines."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = filter(None, csv.reader(file))
        yield next(lines, []), lines


def _columns(header: list[str], lines: Iterable[list[str]]) -> dict[str, tuple[str, ...]]:
    return dict(zip(header, zip(*lines, strict=True), strict=False))


def _numbers(cells: Any) -> Array:
    return np.array(cells, float)


def _of_users(stem: str, table: Mapping[str, tuple[str, ...]]) -> Array:
    users = sum(name.rstrip(digits) == f"{stem}_" for name in table)
    return _numbers([table[f"{stem}_{user}"] for user in range(users)]).T


def _spans_of(outcome: Outcome) -> Iterator[slice]:
    numbers = len(outcome.metrics) + sum(values.shape[-1] for values in outcome.users.values())
    return spans(outcome.metrics["reward"].shape[1], _NUMBER_BYTES * numbers)


def _by_user(stem: str, values: Array) -> dict[str, Array]:
    return {f"{stem}_{user}": column for user, column in enumerate(values.T)}


def _line(cells: Sequence[Any]) -> str:
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, cells))
    return text.getvalue().removesuffix("\r\n")


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else float(value)
    is_formula = isinstance(value, str) and value.startswith(tuple("=+-@\t\r"))  # To a spreadsheet.
    return f"'{value}" if is_formula else value
