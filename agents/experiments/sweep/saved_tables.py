"""Reading a sweep's tables back, also after a spreadsheet has saved them."""

import csv
import io
import re

import pandas as pd

from polar_env import InputError
from polar_env.evaluation.metrics import METRICS

_NUMBERS = {"iteration", *METRICS}
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[?!]|Err:\d+")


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
