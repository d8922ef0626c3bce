"""What goes into a paper from a sweep's saved tables: the plot, the LaTeX tables, and their captions."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from agents.experiments.sweep.columns import as_text, column_label
from agents.experiments.sweep.plot import plot, plot_caption
from agents.experiments.sweep.saved_tables import SavedSweep
from polar_env import InputError
from polar_env.evaluation.latex import caption_file, cell, mark_notes, means_over, tabular
from polar_env.evaluation.metrics import METRICS
from polar_env.plotting import StyleFile, figure_files, paper_style
from polar_env.storage import write_files, writing_folder

DRAWN_FILES = (
    *("plot.png", "plot.pdf", "plot-caption.tex"),
    *(f"{stem}{end}.tex" for stem in ("table", *(f"table-{name}" for name in METRICS)) for end in ("", "-caption")),
)
"""All that `drawn_files` may give."""


def sweep_figure(folder: str | os.PathLike[str], style: StyleFile = None, **changes: Any) -> Figure:
    """The plot of the sweep in a folder, with any of `metric`, `x_metric`, `convergence` and `title` changed."""
    with paper_style(style):
        figure = plot(SavedSweep.load(Path(folder), changes))
        figure.draw_without_rendering()  # Its ticks are made now, while the style holds.
    return figure


def redraw(out: Path, changes: Mapping[str, Any], style: StyleFile) -> None:
    """Draw a folder's plot and LaTeX tables again, with some of `PLOT_SETTINGS` changed."""
    with writing_folder(out, "sweep"):
        try:
            contents = drawn_files(SavedSweep.load(out, changes), style)
        except KeyError as error:
            raise InputError(f"{out} does not hold the tables that its sweep wrote: {error} is missing") from None
        write_files(out, contents)
        for name in set(DRAWN_FILES) - contents.keys():
            (out / name).unlink(missing_ok=True)
    print(f"Redrew in {out}: {', '.join(contents)}")


def drawn_files(saved: SavedSweep, style: StyleFile) -> dict[str, bytes]:
    """By name: the plot, a table of its metric, and tables of any x metric, the reward and the feasible share."""
    with paper_style(style):
        figure = plot(saved)
        files = figure_files(figure, "plot") | caption_file("plot", *plot_caption(saved, figure))
    over = means_over(saved.rows, saved.sequential)
    for metric in filter(None, dict.fromkeys([saved.metric, saved.x_metric, "reward", "feasible"])):
        stem = "table" if metric == saved.metric else f"table-{metric}"
        files[f"{stem}.tex"] = _table(saved, metric)
        files |= caption_file(stem, f"{saved.quantity(metric).label}: means and 95% intervals over {over}")
    return files


def _table(saved: SavedSweep, metric: str) -> bytes:
    """The agents down and the first axis across, with a group of rows for each value of the other axes."""
    quantity, across = saved.quantity(metric), saved.axes[0] if saved.axes else []
    others = [field for axis in saved.axes[1:] for field in axis]
    groups: dict[str, dict[str, dict[tuple[str, ...], str]]] = {}
    points: dict[tuple[str, ...], None] = {}
    for row in saved.rows:
        point = tuple(as_text(row[field]) for field in across)
        group = ", ".join(f"{column_label(field)}: {as_text(row[field])}" for field in others)
        groups.setdefault(group, {}).setdefault(saved.names[row["agent"]], {})[point] = cell(quantity, row)
        points[point] = None
    head = [[column_label(field), *(point[index] for point in points)] for index, field in enumerate(across)]
    body = []
    for group, agents in groups.items():
        body += [[group], *([name, *(cells.get(point, "–") for point in points)] for name, cells in agents.items())]
    return tabular(head or [["Agent", quantity.label]], body, mark_notes(saved.rows))
