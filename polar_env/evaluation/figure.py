"""An evaluation as pictures. Each is drawn inside `paper_style`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from polar_env.arrays import Array
from polar_env.errors import InputError, unknown
from polar_env.evaluation.latex import HOLLOW, caption_file, mark_notes, marked, means_over
from polar_env.evaluation.metrics import MOSTLY_INFEASIBLE
from polar_env.evaluation.results_data import ResultsData
from polar_env.plotting import Look, StyleFile, add_legend, agent_styles, figure_files, panels, paper_style, wrapped

QUANTILES = np.linspace(0, 1, 401)
MOST_SAMPLES = 2**18
"""A distribution is drawn from about this many values at most, taken from the first episodes."""
MOST_USERS_SHOWN = 12


def comparison(results: ResultsData) -> Figure:
    """The mean rewards with their intervals, and the rewards' distribution."""
    looks = _looks(results)
    names = [wrapped(name) for name in looks]
    figure, ((means, spread),) = panels(1, 2, max(1, len(names) * max(2 + name.count("\n") for name in names) / 20))
    for index, (row, look) in enumerate(zip(results.rows, looks.values(), strict=True)):
        means.errorbar(row["reward"], index, xerr=row["reward_high"] - row["reward"], capsize=3, **look)
        value = f"{row['reward']:.2f}".replace("-", "−")
        means.annotate(value, (row["reward"], index), (0, 5), textcoords="offset points", ha="center")
        _distribution(spread, _sample(results.outcomes[row["agent"]].metrics["reward"]), index, look)
    per_slot = " per slot" * results.scenario.sequential
    means.set_yticks(range(len(names)), names)
    means.set(xlabel=f"Mean reward{per_slot}", ylim=(len(names) - 0.5, -0.8), xmargin=0.15)
    spread.set(xlabel=f"Reward{per_slot}", ylabel="CDF")
    add_legend(figure, looks)
    return figure


def users(results: ResultsData) -> Figure:
    """The distributions of the users' rates and harvested powers, over the users that each concerns."""
    figure, ((rates, harvest),) = panels(1, 2)
    scenario, looks, ends = results.scenario, _looks(results), []
    decoders = (scenario.rate_weights > 0) | (scenario.rate_thresholds > 0)
    harvesters = (scenario.harvest_thresholds_w > 0) | (not scenario.harvest_thresholds_w.any())
    for index, (row, look) in enumerate(zip(results.rows, looks.values(), strict=True)):
        look["fillstyle"] = "none" if row["feasible"] < MOSTLY_INFEASIBLE else "full"
        kept = results.outcomes[row["agent"]].users
        powers_dbm = _dbm(_sample(kept["harvested_w"])[..., harvesters])
        _distribution(rates, _sample(kept["rates"])[..., decoders], index, look)
        _distribution(harvest, powers_dbm, index, look)
        ends += list(np.quantile(powers_dbm, [0.002, 1.0]))
    thresholds_dbm = _dbm(scenario.harvest_thresholds_w[scenario.harvest_thresholds_w > 0])
    low, high = min([*ends, *thresholds_dbm]), max([*ends, *thresholds_dbm])
    harvest.set_xlim(max(low, high - 60) - 2, high + 2)  # A user that harvests nothing is at minus infinity.
    threshold: Look = {"color": "0.3", "lw": 0.6}
    for axes, levels in ((rates, scenario.rate_thresholds[scenario.rate_thresholds > 0]), (harvest, thresholds_dbm)):
        for level in np.unique(levels)[:MOST_USERS_SHOWN]:
            axes.axvline(level, zorder=1.5, **threshold)
            looks.setdefault("Threshold", threshold | {"marker": "|", "linestyle": "none", "ms": 8})
    rates.set(xlabel="Rate per user (bit/s/Hz)", ylabel="CDF")
    harvest.set(xlabel="Harvested power per user (dBm)", ylabel="CDF")
    add_legend(figure, looks)
    return figure


def speed(results: ResultsData) -> Figure:
    """Each agent's gap to the best against its time a decision, both on log scales. The best is an upright line."""
    figure, ((axes,),) = panels(1, 1)
    times_ms, gaps, legend = [], [], {}
    for row, (name, look) in zip(results.rows, _looks(results).items(), strict=True):
        if not (time_ms := 1e3 * row["decision_s"]) > 0:
            continue
        times_ms.append(time_ms)
        name += " (not batched)" * (row["batch_size"] == 0)
        if row["gap_to_best"] > 0:
            gaps.append(row["gap_to_best"])
            legend[name] = look | {"linestyle": "none"}
            axes.plot(time_ms, row["gap_to_best"], **legend[name])
            axes.vlines(time_ms, row["gap_to_best_low"], row["gap_to_best_high"], color=look["color"])
        else:
            legend[f"{name} (best)"] = upright = {"color": look["color"], "linestyle": "--"}
            axes.axvline(time_ms, **upright)
    axes.set(xscale="log", xlim=_decades(times_ms), xlabel="Time per decision (ms)")
    axes.set(yscale="log", ylim=_decades(gaps or [1.0]), ylabel="Gap to the best mean reward")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_locator=NullLocator())
    add_legend(figure, legend)
    return figure


def episode(results: ResultsData) -> Figure:
    """The first episode: the users' channels and the agents' rewards, then each agent's batteries and queues."""
    scenario, histories, looks = results.scenario, results.first_episodes, _looks(results)
    figure, ((gains, rewards), *rest) = panels(1 + len(histories), 2, 0.55)
    gains.plot(next(iter(histories.values()))["gain_db"][:, :MOST_USERS_SHOWN])
    gains.set_ylabel("Gain (dB)")
    rewards.set_ylabel("Running reward")
    for index, (history, (name, look)) in enumerate(zip(histories.values(), looks.items(), strict=True)):
        so_far = history["reward"].cumsum() / np.arange(1, len(history["reward"]) + 1)
        rewards.plot(so_far, markevery=(0.03 * index, 0.2), **look)
        stores = {
            "battery": ("Battery (slots)", scenario.battery_slots),
            "queue": ("Queue (bit/Hz)", scenario.buffer_slots * scenario.rate_thresholds.max()),
        }
        for axes, (store, (label, size)) in zip(rest[index], stores.items(), strict=True):
            axes.plot(history[store][:, :MOST_USERS_SHOWN])
            axes.set_title(wrapped(name, 60), loc="left", pad=3)
            axes.set(ylabel=label, ylim=(-0.05 * (size or 1), 1.05 * (size or 1)))
    for axes in rest[-1]:
        axes.set_xlabel("Time slot")
    add_legend(figure, looks)
    return figure


class Picture(NamedTuple):
    """One kind of figure."""

    draw: Callable[[ResultsData], Figure]
    caption: str


def pictures(results: ResultsData) -> dict[str, Picture]:
    """Those that these results allow, by the stem of their files."""
    rows = results.rows
    over = means_over(rows, results.scenario.sequential)
    found = {"figure": Picture(comparison, f"Mean reward with its 95% interval, and the reward's CDF, over {over}.")}
    if all(outcome.users for outcome in results.outcomes.values()):
        hollow = HOLLOW * any(row["feasible"] < MOSTLY_INFEASIBLE for row in rows)
        found["users"] = Picture(users, f"CDFs of the users' rates and harvested powers, over {over}. {hollow}")
    if any(row["decision_s"] > 0 for row in rows):
        words = f"Gap to the best mean reward, with its 95% interval, against the time per decision, over {over}."
        found["speed"] = Picture(speed, f"{words} The dashed line is the time of the best, which has no gap.")
    if results.first_episodes:
        shown = "user" if results.scenario.num_users <= MOST_USERS_SHOWN else f"of the first {MOST_USERS_SHOWN} users"
        words = f"One episode, with a line for each {shown}. The running reward is the mean so far."
        found["episode"] = Picture(episode, words)
    return found if rows else {}


def one_figure(results: ResultsData, stem: str, style: StyleFile) -> Figure:
    """The figure whose files have this stem."""
    if stem not in (possible := pictures(results)):
        raise InputError(unknown("figure", stem, possible) if possible else "every agent failed, so there is no figure")
    with paper_style(style):
        figure = possible[stem].draw(results)
        figure.draw_without_rendering()  # Its ticks are made now, while the style holds.
    return figure


def all_files(results: ResultsData, style: StyleFile) -> dict[str, bytes]:
    """Each figure as PNG and PDF, with its caption, by file name."""
    files: dict[str, bytes] = {}
    with paper_style(style):
        for stem, (draw, caption) in pictures(results).items():
            files |= figure_files(draw(results), stem, outlines=True)
            files |= caption_file(stem, caption, *mark_notes(results.rows))
    return files


def _looks(results: ResultsData) -> dict[str, Look]:
    """By the name that a legend shows."""
    return dict(zip(map(marked, results.rows), agent_styles(results.outcomes).values(), strict=True))


def _sample(values: Array) -> Array:
    """The first episodes of values [runs, episodes, ...]."""
    return values[:, : max(1, MOST_SAMPLES * values.shape[1] // math.prod(values.shape))]


def _distribution(axes: Axes, values: Array, index: int, look: dict[str, Any]) -> None:
    levels = np.quantile(values, QUANTILES, method="inverted_cdf")
    axes.plot(levels, QUANTILES, markevery=(20 + 13 * index % 80, 80), **look)


def _dbm(powers_w: Array) -> Array:
    return 10 * np.log10(np.maximum(powers_w, 1e-30)) + 30


def _decades(values: Sequence[float]) -> tuple[float, float]:
    """The powers of ten that enclose positive values, with some room."""
    return 10.0 ** math.floor(math.log10(min(values) / 1.3)), 10.0 ** math.ceil(math.log10(max(values) * 1.3))
