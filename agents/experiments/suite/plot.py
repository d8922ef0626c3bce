"""The suite's picture: a panel for each task and for the total, with a bar for each agent."""

import math

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from polar_env import InputError
from polar_env.evaluation.summary import Row
from polar_env.plotting import StyleFile, agent_styles, figure_files, paper_style, wrapped

LEAST = -1.0
"""Where the bars are cut off. A score can be hundreds of times lower, and its number is always shown."""


def plot_files(rows: list[Row], version: int, style: StyleFile) -> dict[str, bytes]:
    """The picture of a summary's rows, by file name. It is two columns of a page wide."""
    if not rows:
        raise InputError("the summary has no rows to draw")
    tasks, agents = (list(dict.fromkeys(row[name] for row in rows)) for name in ("task", "agent"))
    most = max([1.0, *(row["score"] for row in rows if not math.isnan(row["score"]))])
    with paper_style(style):
        width_in = matplotlib.rcParams["figure.figsize"][0] * (2 if len(tasks) > 3 else 1)
        labels, looks = [wrapped(name, 24) for name in agents], agent_styles(agents)
        row_in = 0.08 + 0.12 * max(label.count("\n") + 1 for label in labels)
        figure = Figure(figsize=(width_in, 0.75 + row_in * len(agents)))
        panels = dict(zip(tasks, figure.subplots(1, len(tasks), sharey=True, squeeze=False)[0], strict=True))
        for task, axes in panels.items():
            axes.set(title=task, xlim=(LEAST, most + 0.2), xticks=[0, 1], ylim=(len(agents) - 0.5, -0.5))
            axes.set_yticks(range(len(agents)), labels)
            axes.tick_params(axis="y", length=0)
            axes.grid(False, axis="y")
            axes.grid(axis="x", color="0.3", alpha=0.6)
        for row in rows:
            _draw(panels[row["task"]], agents.index(row["agent"]), row, looks[row["agent"]]["color"])
        figure.supxlabel(f"Score, suite version {version}. 0: simple, 1: classical. Pale bars are cut.", size="medium")
        return figure_files(figure, "plot")


def _draw(axes: Axes, place: int, row: Row, colour: str) -> None:
    score = row["score"]
    if math.isnan(score):
        axes.text(-0.06, place, row["status"], color="0.45", ha="right", va="center", size="x-small")
        return
    axes.barh(place, max(score, LEAST), 0.7, color=colour, alpha=1 if score >= LEAST else 0.4)
    if score >= LEAST:
        axes.plot([row["score_low"], row["score_high"]], [place] * 2, color="black", linewidth=0.8)
    number = f"{score:z.{2 if score > -10 else 0}f}".replace("-", "−")
    axes.text(-0.06 if score >= 0 else 0.06, place, number, ha="right" if score >= 0 else "left", va="center")
