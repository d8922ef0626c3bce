"""A sweep's plot, one IEEE column wide. It is drawn inside `paper_style`."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, NullLocator

from agents.experiments.sweep.columns import as_text, column_label
from agents.experiments.sweep.saved_tables import SavedSweep
from polar_env.evaluation.formatting import Quantity
from polar_env.evaluation.latex import HOLLOW, mark_notes, means_over
from polar_env.evaluation.metrics import METRICS, MOSTLY_INFEASIBLE
from polar_env.plotting import Look, add_legend, agent_styles, panels, wrapped

MOST_IN_LEGEND = 12
"""Of the values that dashes tell apart."""
FADED = 0.45
LOGARITHMIC_FROM = 30
"""An axis of positive values that span this ratio, and crowd at its lower end, is logarithmic."""


def plot(saved: SavedSweep) -> Figure:
    """The training curves if they are asked for, or else the summary."""
    figure, ((axes,),) = panels(1, 1)
    styles, y = agent_styles(saved.names), saved.quantity(saved.metric)
    fields = [field for axis in saved.axes[saved.curves is None :] for field in axis]
    dashes = _dashes(saved.summary, fields)
    series = list(_series(saved.summary, fields, styles, dashes))
    if saved.curves is None:
        _across_the_grid(axes, saved, series, y)
    else:
        _convergence(axes, saved, saved.curves, series, y)
    axes.set(ylabel=wrapped(y.label, 40), title=wrapped(saved.title, 56))
    if saved.metric == "transmit_w":
        _scale(axes, "y", saved.summary[saved.metric])
    plain = {"linestyle": "-"} if fields else {}
    add_legend(figure, {saved.names[agent]: style | plain for agent, style in styles.items()})
    if fields:
        title = ", ".join(map(column_label, fields)) + f" (the first {MOST_IN_LEGEND})" * (len(dashes) > MOST_IN_LEGEND)
        keys = {", ".join(map(as_text, key)): {"color": "0.2", "linestyle": dash} for key, dash in dashes.items()}
        add_legend(figure, dict(islice(keys.items(), MOST_IN_LEGEND)), title, "upper")
    return figure


def plot_caption(saved: SavedSweep, figure: Figure) -> list[str]:
    """Sentences that say what the plot shows, and what its marks mean."""
    axes, rows = figure.axes[0], saved.rows
    along = " and ".join("the " + label[:1].lower() + label[1:] for label in axes.get_xlabel().split(" / "))
    what = f"{saved.quantity(saved.metric).label} against {along}."
    if saved.curves is None:
        how = f"Means and 95% intervals over {means_over(rows, saved.sequential)}."
    else:
        how = "Validation results, shaded over the range of the training seeds. Level lines need no training."
    hollow = any(line.get_markerfacecolor() == "white" for line in axes.get_lines())
    return [what, how, HOLLOW * hollow, *mark_notes(rows)]


def _dashes(table: pd.DataFrame, fields: list[str]) -> dict[tuple[Any, ...], Any]:
    """For each combination of these fields' values."""
    combinations = dict.fromkeys(table[fields].itertuples(index=False, name=None))
    return {
        values: ("-", "--", ":")[index] if index < 3 else (0, (5, 1) + (1, 1) * (index - 2))
        for index, values in enumerate(combinations)
    }


def _series(
    table: pd.DataFrame, fields: list[str], styles: dict[str, Look], dashes: dict[tuple[Any, ...], Any]
) -> Iterator[tuple[pd.DataFrame, Look]]:
    """Each curve's rows and look. An agent keeps its colour and marker, and the fields' values differ in dashes."""
    groups = table.groupby(["agent", *fields], sort=False)
    for index, ((agent, *values), rows) in enumerate(groups):
        # Earlier curves have larger markers, so that those that coincide can all be seen.
        size = rcParams["lines.markersize"] * (1.45 - 0.65 * (index / max(len(groups) - 1, 1)) ** 0.5)
        yield rows, styles[agent] | {"ms": size} | ({"linestyle": dashes[tuple(values)]} if fields else {})


def _curve(axes: Axes, x: Any, y: Any, feasible: Any, style: Look, every: slice = slice(None)) -> None:
    """A line whose markers are hollow, and whose strokes are faint, where it is mostly infeasible."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    met = np.broadcast_to(np.asarray(feasible) >= MOSTLY_INFEASIBLE, x.shape)
    line: Look = style | {"marker": ""}
    points: Look = style | {"linestyle": "", "zorder": 3}
    if not met.all():
        axes.plot(x, y, alpha=FADED if met.any() else 1, **line)
    axes.plot(x, np.where(met, y, np.nan), **line)
    for chosen, fill in ((met[every], style["color"]), (~met[every], "white")):
        if chosen.any():
            axes.plot(x[every][chosen], y[every][chosen], mfc=fill, **points)


def _shows_infeasible(saved: SavedSweep) -> bool:
    return any(METRICS[name].unpenalised for name in (saved.metric, saved.x_metric) if name)


def _scale(axes: Axes, which: Literal["x", "y"], values: pd.Series) -> None:
    if 0 < LOGARITHMIC_FROM * values.min() < values.max() and values.median() < values.max() / 4:
        axes.set(**{f"{which}scale": "log"})
        getattr(axes, f"{which}axis").set_major_formatter(lambda value, _: f"{value:g}")
        getattr(axes, f"{which}axis").set_minor_formatter(NullFormatter())


def _across_the_grid(axes: Axes, saved: SavedSweep, series: list[tuple[pd.DataFrame, Look]], y: Quantity) -> None:
    summary, fields = saved.summary, saved.axes[0] if saved.axes else ["agent"]
    is_number = len(fields) == 1 and pd.api.types.is_numeric_dtype(summary[fields[0]])
    codes, ticks = pd.Series(["\n".join(as_text(row[field]) for field in fields) for row in saved.rows]).factorize()
    places = summary[fields[0]] if is_number else pd.Series(codes, summary.index)
    x = saved.quantity(saved.x_metric) if saved.x_metric else None
    for unsorted, style in series:
        rows = unsorted.loc[places[unsorted.index].sort_values().index]
        records = rows.to_dict("records")
        means, *ends = np.transpose([y.estimate(row) for row in records])
        along, *x_ends = np.transpose([x.estimate(row) for row in records]) if x else [places[rows.index]]
        _curve(axes, along, means, rows["feasible"] if _shows_infeasible(saved) else 1, style)
        axes.vlines(along, *ends, color=style["color"])
        if x:
            axes.hlines(means, *x_ends, color=style["color"])
    axes.set_xlabel(x.label if x else wrapped(" / ".join(map(column_label, fields)), 64))
    if x:
        if x.name == "transmit_w":
            _scale(axes, "x", summary[x.name])
    elif not is_number:
        slanted = sum(max(map(len, tick.split("\n"))) for tick in ticks) > 50
        axes.set_xticks(range(len(ticks)), ticks, rotation=30 * slanted, ha="right" if slanted else "center")
    else:
        if (places % 1 == 0).all():
            axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        if "(dB" not in axes.get_xlabel():
            _scale(axes, "x", places)
        if axes.get_xscale() == "log" and len(ticks) <= 10:
            axes.xaxis.set(ticks=places.unique(), minor_locator=NullLocator())


def _convergence(
    axes: Axes, saved: SavedSweep, curves: pd.DataFrame, series: list[tuple[pd.DataFrame, Look]], y: Quantity
) -> None:
    """Validation results, with their range over training seeds. Agents that are not trained are level lines."""
    axes.set_xlabel("Training iteration")
    keys = ["agent", *(field for axis in saved.axes for field in axis)]
    for index, (rows, style) in enumerate(series):
        own = curves.merge(rows[keys], on=keys).groupby("iteration")
        if len(own):
            spread = own[f"validation_{y.name}"].agg(["mean", "min", "max"]) / y.scale
            x, means, feasible = spread.index, spread["mean"], own["validation_feasible"].mean()
            axes.fill_between(x, spread["min"], spread["max"], color=style["color"], alpha=0.2, lw=0)
        else:
            x = np.unique(curves["iteration"])
            means, feasible = np.full(len(x), rows[y.name].item() / y.scale), rows["feasible"].item()
        step = max(len(x) // 5, 1)
        _curve(axes, x, means, feasible if _shows_infeasible(saved) else 1, style, slice(index % step, None, step))
