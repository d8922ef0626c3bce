"""An evaluation as pictures."""

import math
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, FuncFormatter, NullLocator

from polar_env.arrays import Array
from polar_env.evaluation.metrics import MOSTLY_INFEASIBLE
from polar_env.evaluation.page import LINE_IN, marked_names, page, text_width_in, wrapped
from polar_env.evaluation.results_data import ResultsData
from polar_env.plotting import agent_styles, figure_files, line_style, styled

QUANTILES = np.linspace(0, 1, 401)
MOST_SAMPLES = 2**18
"""A distribution is drawn from about this many values at most, taken from the first episodes."""
MOST_USERS_SHOWN = 12


def comparison(results: ResultsData) -> Figure:
    """The mean rewards with their intervals, and the rewards' distribution."""
    names, styles = [wrapped(name) for name in marked_names(results)], agent_styles(results.outcomes)
    height_in = max(2.2, len(names) * max(0.3, *(LINE_IN * (1 + name.count("\n")) for name in names)))
    legend = dict(zip(styles, marked_names(results), strict=True))
    figure, ((means, spread),) = page(results, legend, 1, 2, height_in, left_in=0.2 + text_width_in(names))
    for index, row in enumerate(results.rows):
        style = styles[row["agent"]]
        means.errorbar(row["reward"], index, xerr=row["reward_high"] - row["reward"], capsize=3, ms=5, **style)
        means.annotate(f"{row['reward']:.2f}", (row["reward"], index), (0, 5), textcoords="offset points", ha="center")
        _distribution(spread, _sample(results.outcomes[row["agent"]].metrics["reward"]), index, style)
    reward = "reward a slot" if results.scenario.sequential else "reward"
    means.set_yticks(range(len(names)), names)
    means.set(xlabel=f"mean {reward}, with its 95% interval", ylim=(len(names) - 0.5, -0.8), xmargin=0.15)
    spread.set(xlabel=reward, ylabel="share of episodes at or below")
    return figure


def users(results: ResultsData) -> Figure:
    """The distributions of the users' rates and harvested powers, over the users that each concerns."""
    legend = {
        row["agent"]: name + (f" ({row['feasible']:.0%} feasible)" if row["feasible"] < MOSTLY_INFEASIBLE else "")
        for row, name in zip(results.rows, marked_names(results), strict=True)
    }
    hollow = {row["agent"] for row in results.rows if row["feasible"] < MOSTLY_INFEASIBLE}
    figure, ((rates, harvest),) = page(results, legend, 1, 2, 2.2, hollow=hollow)
    scenario, lowest = results.scenario, []
    decoders = (scenario.rate_weights > 0) | (scenario.rate_thresholds > 0)
    harvesters = (scenario.harvest_thresholds_w > 0) | (not scenario.harvest_thresholds_w.any())
    for index, (name, style) in enumerate(agent_styles(results.outcomes).items()):
        kept, style["fillstyle"] = results.outcomes[name].users, "none" if name in hollow else "full"
        powers_dbm = _dbm(_sample(kept["harvested_w"])[..., harvesters])
        _distribution(rates, _sample(kept["rates"])[..., decoders], index, style)
        _distribution(harvest, powers_dbm, index, style)
        lowest.append(np.quantile(powers_dbm, [0.002, 1.0]))
    thresholds_dbm = _dbm(scenario.harvest_thresholds_w[scenario.harvest_thresholds_w > 0])
    low, high = np.min([*np.ravel(lowest), *thresholds_dbm]), np.max([*np.ravel(lowest), *thresholds_dbm])
    harvest.set_xlim(max(low, high - 60) - 2, high + 2)  # A user that harvests nothing is at minus infinity.
    for axes, levels in ((rates, scenario.rate_thresholds[scenario.rate_thresholds > 0]), (harvest, thresholds_dbm)):
        for level in np.unique(levels)[:MOST_USERS_SHOWN]:
            axes.axvline(level, color="0.3", lw=0.6, zorder=1.5)
        if len(levels):
            axes.text(
                levels.min(),
                1.01,
                "threshold",
                transform=axes.get_xaxis_transform(),
                ha="center",
                va="bottom",
                color="0.3",
            )
        axes.set_ylabel("share of users at or below")
    mean = "mean " * scenario.sequential
    rates.set_xlabel(f"a user's {mean}rate (bit/s/Hz)")
    harvest.set_xlabel(f"a user's {mean}harvested power (dBm)")
    return figure


def speed(results: ResultsData) -> Figure:
    """Each agent's gap to the best against its time a decision, both on log scales. The best is an upright line."""
    rows = [row for row in results.rows if row["decision_s"] > 0]
    legend = {
        row["agent"]: name + " (best: no gap)" * (row["gap_to_best"] <= 0) + " (not batched)" * (row["batch_size"] == 0)
        for row, name in zip(results.rows, marked_names(results), strict=True)
        if row in rows
    }
    figure, ((axes,),) = page(results, legend, 1, 1, 2.4, width_in=5.0, lines=False)
    styles, gaps = agent_styles(results.outcomes), [row["gap_to_best"] for row in rows if row["gap_to_best"] > 0]
    axes.set(xscale="log", yscale="log", xlabel="time a decision", ylabel="gap to the best mean reward")
    axes.set(xlim=_decades([row["decision_s"] for row in rows]), ylim=_decades(gaps or [1.0]))
    for row in rows:
        look = styles[row["agent"]] | {"linestyle": "none"}
        if row["gap_to_best"] > 0:
            axes.plot(row["decision_s"], row["gap_to_best"], ms=7, **look)
            axes.vlines(row["decision_s"], row["gap_to_best_low"], row["gap_to_best_high"], color=look["color"], lw=1)
        else:
            upright = {"linestyle": "--", "transform": axes.get_xaxis_transform(), "markevery": slice(1, None, 2)}
            axes.plot([row["decision_s"]] * 11, np.linspace(0, 1, 11), lw=1, ms=4, **look | upright)
    axes.xaxis.set(major_formatter=EngFormatter("s"), minor_locator=NullLocator())
    axes.yaxis.set(major_formatter=FuncFormatter(lambda value, _: f"{value:g}"), minor_locator=NullLocator())
    return figure


def episode(results: ResultsData) -> Figure:
    """The first episode: the users' channels and the agents' rewards, then each agent's batteries and queues."""
    histories, styles = results.first_episodes, agent_styles(results.outcomes)
    legend = dict(zip(styles, marked_names(results), strict=True))
    figure, ((gains, rewards), *rest) = page(results, legend, 1 + len(histories), 2, 1.0)
    gain_db = next(iter(histories.values()))["gain_db"]
    shown = "each user" if gain_db.shape[1] <= MOST_USERS_SHOWN else f"the first {MOST_USERS_SHOWN} users"
    _each_user(gains, gain_db, f"episode 0: the channel of {shown}", "gain (dB)")
    rewards.set_title("the reward so far", y=1.0, pad=3)
    rewards.set_ylabel("mean a slot")
    for index, ((name, history), (battery, queue)) in enumerate(zip(histories.items(), rest, strict=True)):
        so_far = history["reward"].cumsum() / np.arange(1, len(gain_db) + 1)
        rewards.plot(so_far, lw=1, ms=4, markevery=(0.03 * index, 0.2), **styles[name])
        short = textwrap.shorten(name, 36, placeholder="…") if " " in name else name[-36:]
        _each_user(battery, history["battery"], f"{short}: batteries", "charge (slots)")
        _each_user(queue, history["queue"], f"{short}: queues", "data (bit/Hz)")
        for axes, size in ((battery, results.scenario.battery_slots), (queue, _queue_size(results))):
            axes.set_ylim(-0.05 * (size or 1), 1.05 * (size or 1))
    for axes in rest[-1]:
        axes.set_xlabel("slot")
    return figure


def figures(results: ResultsData) -> Iterator[tuple[str, bytes]]:
    """The name and the bytes of each figure that these results allow, as PNG and PDF."""
    wanted: dict[str, tuple[Callable[[ResultsData], Figure], Any]] = {
        "figure": (comparison, True),
        "users": (users, all(outcome.users for outcome in results.outcomes.values())),
        "speed": (speed, any(row["decision_s"] > 0 for row in results.rows)),
        "episode": (episode, results.first_episodes),
    }
    with styled(font_size=8, layout=False):
        files = [
            figure_files(draw(results), stem, outlines=True) for stem, (draw, possible) in wanted.items() if possible
        ]
    return (item for pair in files for item in pair.items())


def _sample(values: Array) -> Array:
    """The first episodes of values [runs, episodes, ...]."""
    return values[:, : max(1, MOST_SAMPLES * values.shape[1] // math.prod(values.shape))]


def _distribution(axes: Axes, values: Array, index: int, style: dict[str, Any]) -> None:
    levels = np.quantile(values, QUANTILES, method="inverted_cdf")
    axes.plot(levels, QUANTILES, markevery=(20 + 13 * index % 80, 80), ms=4, lw=1, **style)


def _each_user(axes: Axes, values: Array, title: str, label: str) -> None:
    for user, series in enumerate(values.T[:MOST_USERS_SHOWN]):
        axes.plot(series, lw=0.8, color=line_style(user)["color"])
    axes.set_title(title, y=1.0, pad=3)
    axes.set_ylabel(label)


def _queue_size(results: ResultsData) -> float:
    return results.scenario.buffer_slots * results.scenario.rate_thresholds.max()


def _dbm(powers_w: Array) -> Array:
    return 10 * np.log10(np.maximum(powers_w, 1e-30)) + 30


def _decades(values: Sequence[float]) -> tuple[float, float]:
    """The powers of ten that enclose positive values, with some room."""
    return 10.0 ** math.floor(math.log10(min(values) / 1.3)), 10.0 ** math.ceil(math.log10(max(values) * 1.3))
