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
    if not (start := re.match(r'"?agent"?([,;\t])', text)):
        raise InputError(f"{name} must begin with the header that its sweep wrote, whose first column is agent")
    lines = enumerate(csv.reader(io.StringIO(text, newline=""), delimiter=start[1]), 1)
    rows = {line: cells for line, cells in lines if any(map(str.strip, cells))}
    header = [cell.strip() for cell in rows.pop(1)]
    for line, cells in rows.items():
        if len(cells) != len(header):
            raise InputError(f"{name}, line {line}: there are {len(cells)} cells under {len(header)} headings")
    table, decimal = pd.DataFrame(list(rows.values()), list(rows), header, dtype=str), "." if start[1] == "," else ","
    columns = {}
    for column in header:
        is_number = re.sub("^validation_|_low$|_high$", "", column) in _NUMBERS
        if not is_number and column not in ("agent", "notes", *varied):
            continue
        cells = table[column].str.replace(r"^'(?=[=+\-@])", "", regex=True)  # The guard against formulas.
        numbers = pd.to_numeric(cells.str.strip().str.replace(decimal, "."), errors="coerce")
        wrong = numbers.isna() & (cells.str.strip() != "") if is_number else cells.str.fullmatch(_SPREADSHEET_ERROR)
        wrong |= (cells == "") & (column in ("agent", *varied))
        if wrong.any():
            line, what = wrong.idxmax(), "a plain number" if is_number else "what the sweep wrote"
            raise InputError(f"{name}, line {line}: {column} is {cells[line]!r}, which is not {what}")
        columns[column] = numbers if is_number or (column in varied and numbers.notna().all()) else cells
    return pd.DataFrame(columns)
