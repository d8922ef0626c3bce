"""A sweep's plot, one IEEE column wide."""

import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullFormatter

from polar_env.evaluation.metrics import METRICS, MOSTLY_INFEASIBLE
from polar_env.model.labels import label_of
from polar_env.plotting import agent_styles, figure_files, styled

COLUMN_WIDTH_IN = 3.5
MOST_IN_LEGEND = 24
FADED = 0.45
LOGARITHMIC_FROM = 30
"""Transmit powers that span this ratio get a logarithmic axis."""
_POWER_UNITS = {"W": 1.0, "mW": 1e-3, "µW": 1e-6, "nW": 1e-9, "pW": 1e-12}
_FIELD_PREFIX = "scenario_"


class PlotSettings(NamedTuple):
    """What to plot."""

    metric: str
    x_metric: str | None
    title: str
    varied: list[str]
    """The columns of the varied fields."""


class _Series(NamedTuple):
    name: str
    rows: pd.DataFrame
    style: dict[str, Any]


def column_of(field: str) -> str:
    """The column that holds a varied field.

    >>> column_of("num_users"), column_of("objective")  # The objective's value has a column too.
    ('num_users', 'scenario_objective')
    """
    return _FIELD_PREFIX * (field in METRICS) + field


def field_label(column: str) -> str:
    """The readable name, with units, of a varied field's column."""
    return label_of(column.removeprefix(_FIELD_PREFIX))


def as_text(value: Any) -> str:
    """A field's value, without a float's needless zeros."""
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def plot_files(settings: PlotSettings, summary: pd.DataFrame, curves: pd.DataFrame | None) -> dict[str, bytes]:
    """`plot.png` and `plot.pdf`: the training curves if there are any, or else the summary."""
    with styled(font_size=8):
        figure = Figure()
        axes, marks = figure.subplots(), any(METRICS[name].unpenalised for name in settings[:2] if name)
        if curves is None:
            series = _across_the_grid(axes, settings, summary, marks)
        else:
            series = _convergence(axes, settings, summary, curves, marks)
        _metric_axis(axes, "y", settings.metric, summary)
        axes.set_title(textwrap.fill(settings.title, 48))
        entries = [(each.name, Line2D([], [], **each.style)) for each in series[:MOST_IN_LEGEND]]
        notes = [f"{len(series) - len(entries)} more curves are in summary.csv"] * (len(series) > len(entries))
        if any(line.get_markerfacecolor() == "white" for line in axes.get_lines()):
            notes.append(f"hollow marker: feasible less than {MOSTLY_INFEASIBLE:.0%} of the time")
        if any(_is_marked(each.rows) for each in series):
            notes.append("* see the checkpoint's notes in summary.csv")
        _legend(figure, entries, notes)
        return figure_files(figure, "plot", dpi=200)


def _legend(figure: Figure, entries: list[tuple[str, Line2D]], notes: list[str]) -> None:
    names = [textwrap.fill(name, 48) for name, _ in entries]
    columns = max(1, min(3, 62 // (9 + max(map(len, names), default=0))))
    if entries:
        look: dict[str, Any] = {"frameon": False, "fontsize": 7, "title_fontsize": 6.5, "handlelength": 3}
        lines = [line for _, line in entries]
        figure.legend(lines, names, title="\n".join(notes), loc="outside lower center", ncols=columns, **look)
    rows = sum(1 + name.count("\n") for name in names) / columns + len(notes)
    figure.set_size_inches(COLUMN_WIDTH_IN, 2.5 + 0.15 * rows)


def _is_marked(rows: pd.DataFrame) -> bool:
    return "notes" in rows and bool(rows["notes"].any())


def _series(table: pd.DataFrame, fields: list[str]) -> Iterator[_Series]:
    """Each curve. An agent keeps its colour and marker, and the fields' values differ in their dashes."""
    styles, variants = agent_styles(table["agent"].unique()), dict[tuple[Any, ...], int]()
    groups = table.groupby(["agent", *fields], sort=False)
    for index, ((agent, *values), rows) in enumerate(groups):
        # Earlier curves have larger markers, so that those that coincide can all be seen.
        style = styles[agent] | {"lw": 1, "mew": 0.8, "ms": 6 - 1.8 * index / max(len(groups) - 1, 1)}
        if fields:
            variant = variants.setdefault(tuple(values), len(variants))
            style["linestyle"] = ("-", "--", ":")[variant] if variant < 3 else (0, (5, 1) + (1, 1) * (variant - 2))
        parts = [
            f"{field_label(field)} {as_text(value)}"
            if not str(value)[0].isalpha()
            else f"{field_label(field)}: {value}"
            for field, value in zip(fields, values, strict=True)
        ]
        yield _Series(", ".join([agent + "*" * _is_marked(rows), *parts]), rows, style)


def _curve(axes: Axes, x: Any, y: Any, feasible: Any, style: dict[str, Any], every: slice = slice(None)) -> None:
    """A line whose markers are hollow, and whose strokes are faint, where it is mostly infeasible."""
    x, y = np.asarray(x, float), np.asarray(y, float)
    met = np.broadcast_to(np.asarray(feasible) >= MOSTLY_INFEASIBLE, x.shape)
    line: dict[str, Any] = style | {"marker": ""}
    points: dict[str, Any] = style | {"linestyle": "", "zorder": 3}
    if not met.all():
        axes.plot(x, y, alpha=FADED if met.any() else 1, **line)
    axes.plot(x, np.where(met, y, np.nan), **line)
    for chosen, fill in ((met[every], style["color"]), (~met[every], "white")):
        if chosen.any():
            axes.plot(x[every][chosen], y[every][chosen], mfc=fill, **points)


def _metric_axis(axes: Axes, which: str, metric: str, summary: pd.DataFrame) -> None:
    axis, label, values = getattr(axes, f"{which}axis"), METRICS[metric].label, summary[metric]
    if label.endswith("(W)"):
        unit, watts = next((pair for pair in _POWER_UNITS.items() if values.max() >= pair[1]), ("W", 1.0))
        label = label.replace("(W)", f"({unit})")
        if metric == "transmit_w" and 0 < LOGARITHMIC_FROM * values.min() < values.max():
            axes.set(**{f"{which}scale": "log"})
            axis.set_minor_formatter(NullFormatter())
        axis.set_major_formatter(lambda value, _: f"{value / watts:g}")
    axis.set_label_text(textwrap.fill(label[0].upper() + label[1:], 36 if which == "y" else 56))


def _across_the_grid(axes: Axes, settings: PlotSettings, summary: pd.DataFrame, marks: bool) -> list[_Series]:
    metric, x_metric, field = settings.metric, settings.x_metric, next(iter(settings.varied), "agent")
    is_number = pd.api.types.is_numeric_dtype(summary[field])
    places, ticks = pd.factorize(summary[field])
    summary = summary.assign(place=summary[field] if is_number else places)
    series = list(_series(summary, settings.varied[1:]))
    for _, unsorted, style in series:
        rows, bar = unsorted.sort_values("place"), {"color": style["color"], "lw": 0.8}
        x = rows[x_metric or "place"]
        _curve(axes, x, rows[metric], rows["feasible"] if marks else 1, style)
        axes.vlines(x, rows.get(f"{metric}_low", np.nan), rows.get(f"{metric}_high", np.nan), **bar)
        if x_metric:
            axes.hlines(rows[metric], rows.get(f"{x_metric}_low", np.nan), rows.get(f"{x_metric}_high", np.nan), **bar)
    if x_metric:
        _metric_axis(axes, "x", x_metric, summary)
        return series
    axes.set_xlabel(field_label(field))
    if not is_number:
        slanted = sum(map(len, ticks)) > 40
        axes.set_xticks(range(len(ticks)), ticks, rotation=30 * slanted, ha="right" if slanted else "center")
    elif (summary[field] % 1 == 0).all():
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return series


def _convergence(
    axes: Axes, settings: PlotSettings, summary: pd.DataFrame, curves: pd.DataFrame, marks: bool
) -> list[_Series]:
    """Validation results, with their range over training seeds. Agents that are not trained are level lines."""
    axes.set_xlabel("Training iteration")
    keys, series = ["agent", *settings.varied], list(_series(summary, settings.varied))
    for index, (_, rows, style) in enumerate(series):
        own = curves.merge(rows[keys], on=keys).groupby("iteration")
        if len(own):
            spread = own[f"validation_{settings.metric}"].agg(["mean", "min", "max"])
            x, y, feasible = spread.index, spread["mean"], own["validation_feasible"].mean()
            axes.fill_between(x, spread["min"], spread["max"], color=style["color"], alpha=0.2, lw=0)
        else:
            x = np.unique(curves["iteration"])
            y, feasible = np.full(len(x), rows[settings.metric].item()), rows["feasible"].item()
        step = max(len(x) // 5, 1)
        _curve(axes, x, y, feasible if marks else 1, style, slice(index % step, None, step))
    return series
