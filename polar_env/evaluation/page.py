"""The frame of an evaluation's figures. Margins are set in inches, as matplotlib's layout engines double the time."""

import math
import textwrap
from collections.abc import Container, Sequence
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from polar_env.evaluation.results_data import ResultsData
from polar_env.plotting import agent_styles

PAGE_WIDTH_IN = 7.16
"""Both columns of an IEEE page."""
LINE_IN = 0.15
_AXIS_IN = 0.62
"""The room for an axis's ticks and label."""


def page(
    results: ResultsData,
    legend: dict[str, str],
    rows: int,
    columns: int,
    height_in: float,
    *,
    left_in: float = _AXIS_IN,
    width_in: float = PAGE_WIDTH_IN,
    hollow: Container[str] = (),
    lines: bool = True,
) -> tuple[Figure, Any]:
    """Panels [rows, columns], each `height_in` high, under the title and above the agents' legend."""
    marked = "; * see the table's notes" * any(row["notes"] for row in results.rows)
    title, labels = (
        textwrap.fill(results.title + marked, int(14 * width_in)),
        [wrapped(text, 48) for text in legend.values()],
    )
    across = max(1, min(len(labels), int(width_in / (text_width_in(labels) + 0.65))))
    tallest = sorted((1.15 + label.count("\n") for label in labels), reverse=True)
    top_in = 0.15 + LINE_IN * (2 + title.count("\n"))
    bottom_in = 0.6 + LINE_IN * sum(tallest[: math.ceil(len(labels) / across)])
    total_in, gap_in = top_in + bottom_in + rows * height_in + (rows - 1) * 0.5, _AXIS_IN + 0.08
    panel_in = (width_in - left_in - 0.25 - (columns - 1) * gap_in) / columns
    figure = Figure(figsize=(width_in, total_in))
    margins = {"left": left_in / width_in, "right": 1 - 0.25 / width_in, "wspace": gap_in / panel_in}
    margins |= {"bottom": bottom_in / total_in, "top": 1 - top_in / total_in, "hspace": 0.5 / height_in}
    panels = figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins)
    for axes in panels.flat:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5 if rows == 1 else 3, steps=[1, 2, 5, 10]))
    figure.text(0.5, 1 - 0.07 / total_in, title, ha="center", va="top")
    styles = agent_styles(results.outcomes)
    plain: dict[str, Any] = {} if lines else {"linestyle": "none"}
    keys = [
        Line2D([], [], lw=1, ms=5, fillstyle="none" if name in hollow else "full", **styles[name] | plain)
        for name in legend
    ]
    figure.legend(keys, labels, loc="lower center", ncols=across, frameon=False, handlelength=2.6, columnspacing=1)
    return figure, panels


def marked_names(results: ResultsData) -> list[str]:
    """The agents' names, with the mark that the tables give to one with notes."""
    return [row["agent"] + " *" * bool(row["notes"]) for row in results.rows]


def wrapped(name: str, width: int = 24) -> str:
    """A name on at most four lines."""
    return textwrap.fill(name, width, break_on_hyphens=False, max_lines=4, placeholder="…")


def text_width_in(texts: Sequence[str]) -> float:
    """That of the widest line, in the present font."""
    lines = [line for text in texts for line in text.split("\n")]
    return max(text_to_path.get_text_width_height_descent(line, FontProperties(), False)[0] for line in lines) / 72
