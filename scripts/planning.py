"""The tables and the picture of docs/planning.md.

`python scripts/planning.py [FOLDER]` saves the planners', by default in docs/figures.
`python scripts/planning.py --kalman` prints that of `kalman`.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import agents
from polar_env import Scenario, evaluate
from polar_env.data.rollout import Rollout
from polar_env.data.sampler import generator
from polar_env.data.traces import Traces, episode_seeds
from polar_env.evaluation.statistics import gap_of
from polar_env.plotting import agent_styles, figure_bytes, styled

BASELINE, LEARNED = "drift-plus-penalty", "price-gnn"
PLANNERS = ("myopic", BASELINE, LEARNED)
Agents = dict[str, tuple[str, dict[str, Any]]]
EVERYONE: Agents = {name: (name, {}) for name in ("multistart", *PLANNERS)}
TWO: Agents = {name: (name, {}) for name in (BASELINE, LEARNED)}
UNFILTERED: Agents = {f"{name}, no filter": (name, {"filter": False}) for name in TWO}
STATIONARY: Agents = {f"{name}, stationary": (name, {"stationary": True}) for name in TWO}
ALONE: Agents = {f"{LEARNED}, network alone": (LEARNED, {"drift_weight": 0})}
THREE: Agents = {name: (name, {}) for name in PLANNERS}
VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"objective": name} for name in ("min-rate", "energy-efficiency", "transmit-power")},
    "logistic": {"harvester": "logistic"},
}
CASES = {
    "office": (Scenario.load("office"), 160, EVERYONE | STATIONARY | ALONE),
    "crowd": (Scenario.load("crowd"), 48, EVERYONE | STATIONARY | ALONE),
    "office-noisy": (Scenario.load("office-noisy"), 32, EVERYONE | STATIONARY | UNFILTERED),
    "office, battery_slots=300": (Scenario.load("office", battery_slots=300), 32, THREE | STATIONARY),
    "office, 8 users": (Scenario.load("office", num_users=8), 32, TWO),
    "crowd, 8 users": (Scenario.load("crowd", num_users=8), 32, TWO),
    **{f"office, {name}": (Scenario.load("office", **fields), 32, THREE) for name, fields in VARIANTS.items()},
}
TRACKING: dict[str, tuple[int, dict[str, Any]]] = {
    "tracking": (96, {}),
    "no scattered_paths": (24, {"scattered_paths": None}),
    "fading_correlation=0.9": (24, {"fading_correlation": 0.9}),
    "fading_correlation=0": (24, {"fading_correlation": 0}),
    "8 by 8 antennas": (6, {"antennas_x": 8, "antennas_z": 8}),
}


def kalman_table() -> pd.DataFrame:
    """`kalman`'s reward a slot with polarforming and under `circular`, and its paired gain."""
    rows = []
    for case, (episodes, fields) in TRACKING.items():
        scenarios = (Scenario.load("tracking", polarization=kind, **fields) for kind in ("adaptive", "circular"))
        runs = (evaluate({"kalman": agents.make("kalman", each)}, each, episodes) for each in scenarios)
        adaptive, circular = (run.episodes["reward"].to_numpy()[None] for run in runs)
        means = {"adaptive": adaptive.mean(), "circular": circular.mean()}
        rows.append({"scenario": case, "episodes": episodes, **means, **gap_of(adaptive, circular).columns("gain")})
    return pd.DataFrame(rows).round(2)


def table() -> pd.DataFrame:
    """Each agent's reward a slot, and its paired gain over the baseline."""
    rows = []
    for case, (scenario, episodes, chosen) in CASES.items():
        made = {label: agents.make(name, scenario, **options) for label, (name, options) in chosen.items()}
        results = evaluate(made, scenario, episodes).episodes
        rewards = {label: results.loc[results["agent"] == label, "reward"].to_numpy() for label in made}
        for label, each in rewards.items():
            gain = gap_of(each[None], rewards[BASELINE][None]).columns("gain")
            rows.append({"scenario": case, "agent": label, "episodes": episodes, "reward": each.mean(), **gain})
    return pd.DataFrame(rows).round(2)


def picture(results: pd.DataFrame) -> Figure:
    """The most often blocked user of the first episode of `office`, beside the mean rewards."""
    figure, styles = Figure((9, 3.4)), agent_styles(EVERYONE)
    axes = figure.subplot_mosaic(
        [["battery", "reward"], ["slots", "reward"]], width_ratios=[2, 1], height_ratios=[3, 2]
    )
    for name in PLANNERS:
        traces = Traces("office", episode_seeds(generator(0, "evaluation"), 1))
        slots, _, outcomes = zip(*Rollout(traces).play(agents.make(name, "office").act), strict=True)
        blocked = np.concatenate([slot.blocked for slot in slots])
        user, look = blocked.sum(0).argmax(), {key: styles[name][key] for key in ("color", "linestyle")}
        axes["battery"].plot([outcome.battery[0, user] for outcome in outcomes], label=name, **look)
        axes["slots"].plot([outcome.reward[0] for outcome in outcomes], linewidth=1, **look)
    for name in ("battery", "slots"):
        shade: Any = {"color": "0.88", "step": "mid", "transform": axes[name].get_xaxis_transform(), "linewidth": 0}
        axes[name].fill_between(range(len(blocked)), blocked[:, user], label="blocked", **shade)
        axes[name].set_xlim(0, len(blocked) - 1)
    axes["battery"].set(title="One user in an episode of office", ylabel="battery (slots)", xticklabels=[])
    axes["slots"].set(xlabel="slot", ylabel="reward of\nall users")
    figure.legend(*axes["battery"].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    office = results[(results["scenario"] == "office") & results["agent"].isin(EVERYONE)]
    bars = axes["reward"].barh(
        office["agent"], office["reward"], color=[styles[name]["color"] for name in office["agent"]]
    )
    axes["reward"].bar_label(bars, fmt="%.1f", padding=2)
    axes["reward"].set(title=f"Mean of {CASES['office'][1]} episodes", xlabel="reward a slot")
    axes["reward"].margins(x=0.2)
    return figure


if __name__ == "__main__" and sys.argv[1:] == ["--kalman"]:
    print(kalman_table().to_string(index=False))
elif __name__ == "__main__":
    folder, results = Path(sys.argv[1] if sys.argv[1:] else "docs/figures"), table()
    print(results.to_string(index=False))
    results.to_csv(folder / "planning.csv", index=False)
    with styled():
        (folder / "planning.png").write_bytes(figure_bytes(picture(results)))
