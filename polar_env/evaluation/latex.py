"""Rows of a summary as a LaTeX table."""

import math
import re
from collections.abc import Sequence

from polar_env.evaluation.formatting import with_interval
from polar_env.evaluation.metrics import METRICS
from polar_env.evaluation.summary import Row

_ESCAPES = {symbol: f"\\{symbol}" for symbol in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # After the \\ that ends a row, [ and * would be read as its arguments.
    "*": "{*}",
}
_GAPS = {"gap_to_best": "gap to best", "gap_to_reference": "gap to reference"}


def escaped(text: object) -> str:
    r"""Text that LaTeX prints as it stands.

    >>> print(escaped("net_2, 5%"))
    net\_2, 5\%
    """
    plain = "".join(_ESCAPES.get(character, character) for character in " ".join(str(text).split()))
    return re.sub("-(?=-)", "-{}", plain)


def latex_table(rows: Sequence[Row], metrics: Sequence[str], keys: Sequence[str] = ("agent",)) -> str:
    r"""A `tabular` for the booktabs package, with each mean's 95% interval.

    Args:
        rows: from `summarise`.
        metrics: the columns of numbers: names of `METRICS`, `gap_to_best` or `gap_to_reference`.
        keys: the columns of text that come before them.

    >>> row = {"agent": "rzf", "reward": 2.0, "reward_low": 1.5, "reward_high": 2.5}
    >>> print(latex_table([row], ["reward"]).splitlines()[-3])
    rzf & $2.00 \pm 0.50$ \\
    """
    headings = [*map(escaped, keys), *map(_heading, metrics)]
    body = [[*(_key(row, key) for key in keys), *(_number(row, name) for name in metrics)] for row in rows]
    notes = dict.fromkeys(f"{row['agent']}: {row['notes']}" for row in rows if row.get("notes"))
    lines = [
        r"% Means with 95% intervals. Needs \usepackage{booktabs}.",
        rf"\begin{{tabular}}{{{'l' * len(keys)}{'r' * len(metrics)}}}",
        r"\toprule",
        " & ".join(headings) + r" \\",
        r"\midrule",
        *(" & ".join(cells) + r" \\" for cells in body),
        r"\bottomrule",
        *(rf"\multicolumn{{{len(headings)}}}{{p{{8cm}}}}{{\footnotesize $^*${escaped(note)}}} \\" for note in notes),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _heading(name: str) -> str:
    """The label, with its unit on a second line."""
    label = _GAPS.get(name) or METRICS[name].label
    if name in METRICS and METRICS[name].share:
        label = f"{label.partition(' (')[0]} (%)"
    words, bracket, unit = escaped(label).partition(" (")
    return rf"\shortstack[r]{{{words} \\ ({unit}}}" if bracket else words


def _key(row: Row, key: str) -> str:
    return escaped(row[key]) + ("$^*$" if key == "agent" and row.get("notes") else "")


def _number(row: Row, name: str) -> str:
    if math.isnan(row.get(name, math.nan)):
        return "--"
    text = re.sub(r"(.*) e(-?\d+)$", r"(\1) \\times 10^{\2}", with_interval(row, name))
    return "$" + text.replace("±", r"\pm ").replace(" [", r"\ [") + "$"
