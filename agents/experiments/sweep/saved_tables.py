"""Reading a sweep's tables back, also after a spreadsheet has saved them."""

import csv
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from agents.experiments.sweep.checks import refuse_unplottable
from agents.experiments.sweep.columns import column_of
from agents.experiments.sweep.settings import PLOT_SETTINGS, axes_of
from polar_env import InputError
from polar_env.errors import choose
from polar_env.evaluation.formatting import Quantity
from polar_env.evaluation.latex import marked
from polar_env.evaluation.metrics import METRICS
from polar_env.evaluation.summary import Row
from polar_env.storage import RECORD_FILE, read_record

FORMAT_VERSION = 3
TABLES = SUMMARY, SEEDS, CURVES = "summary.csv", "seeds.csv", "curves.csv"
_NUMBERS = {"iteration", "episodes", "runs", "score", *METRICS}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[?!]|Err:\d+")


@dataclass
class SavedSweep:
    """What a plot and the LaTeX tables are made from."""

    metric: str
    x_metric: str | None
    title: str
    axes: list[list[str]]
    """For each axis of the grid, the columns that vary along it."""
    summary: pd.DataFrame
    curves: pd.DataFrame | None
    """The training curves, if they are what is plotted."""

    @classmethod
    def of(cls, settings: Mapping[str, Any], tables: Mapping[str, bytes]) -> Self:
        """From a sweep's settings, as its record holds them, and its CSV files by name."""
        axes = [list(map(column_of, axis)) for axis in axes_of(settings["vary"], settings.get("together", []))]
        varied, convergence = list(map(column_of, settings["vary"])), settings["convergence"] and CURVES in tables
        metric, x_metric = settings["metric"], settings.get("x_metric")
        summary = read_table(SUMMARY, tables[SUMMARY], varied)
        refuse_unplottable(metric, x_metric, convergence, [name for name in METRICS if name in summary])
        curves = read_table(CURVES, tables[CURVES], varied) if convergence else None
        return cls(metric, x_metric, settings["title"], axes, summary, curves)

    @classmethod
    def load(cls, folder: Path, changes: Mapping[str, Any]) -> Self:
        """From a folder, with some of `PLOT_SETTINGS` changed."""
        settings = saved_settings(folder) | ({"convergence": False} if changes.get("x_metric") else {})
        settings |= {choose("setting", key, {name: name for name in PLOT_SETTINGS}): changes[key] for key in changes}
        tables = {name: (folder / name).read_bytes() for name in TABLES if (folder / name).exists()}
        if changes.get("convergence") and CURVES not in tables:
            raise InputError(f"--convergence has no effect, since {folder} holds no training curves")
        return cls.of(settings, tables)

    @cached_property
    def rows(self) -> list[Row]:
        return self.summary.to_dict("records")

    @cached_property
    def names(self) -> dict[str, str]:
        """Each agent's name as it is shown: marked, if it has notes at any point."""
        return {row["agent"]: row["agent"] for row in self.rows} | {
            row["agent"]: marked(row) for row in self.rows if row.get("notes")
        }

    @property
    def sequential(self) -> bool:
        return "drop_rate" in self.summary

    def quantity(self, metric: str) -> Quantity:
        """A metric, in the unit that suits this sweep."""
        return Quantity.of(metric, self.rows)


def saved_settings(folder: Path) -> dict[str, Any]:
    """The settings of the sweep whose results are in a folder, as its record holds them."""
    try:
        return read_record(folder, FORMAT_VERSION)["sweep"]
    except (OSError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(f"{folder} does not hold a sweep's {RECORD_FILE} ({error})") from None


def read_table(name: str, content: bytes, varied: list[str]) -> pd.DataFrame:
    """The columns that a plot can use. A cell that no longer says what it did is refused."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{name} is not in UTF-8; save it as CSV UTF-8") from None
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    lines = enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), 1)
    rows = {line: cells for line, cells in lines if any(map(str.strip, cells))}
    header, names = [cell.strip() for cell in rows.pop(min(rows, default=0), [])], ["agent", *varied]
    for column in names:
        if header.count(column) != 1:
            raise InputError(f"{name} must begin with the header that its sweep wrote, which has one column {column}")
    for line, cells in rows.items():
        if len(cells) != len(header):
            raise InputError(f"{name}, line {line}: there are {len(cells)} cells under {len(header)} headings")
    decimal = "." if delimiter == "," else ","
    columns = {}
    for index, column in enumerate(header):
        is_number = re.sub("^validation_|_low$|_high$", "", column) in _NUMBERS
        if not is_number and column not in (*names, "notes"):
            continue
        cells = pd.Series({line: row[index] for line, row in rows.items()}, dtype=str)
        cells = cells.str.replace(r"^'(?=[=+\-@])", "", regex=True)  # The guard against formulas.
        numbers = pd.to_numeric(cells.str.strip().str.replace(decimal, "."), errors="coerce")
        wrong = numbers.isna() & (cells.str.strip() != "") if is_number else cells.str.fullmatch(_SPREADSHEET_ERROR)
        wrong |= (cells == "") & (column in names)
        if wrong.any():
            line, what = wrong.idxmax(), "a plain number" if is_number else "what the sweep wrote"
            raise InputError(f"{name}, line {line}: {column} is {cells[line]!r}, which is not {what}")
        columns[column] = numbers if is_number or (column in varied and numbers.notna().all()) else cells
    return pd.DataFrame(columns)
