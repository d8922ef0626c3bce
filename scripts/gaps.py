"""Each agent's gap to the best known rewards, which a separate implementation found by long searches.

A gap is the mean loss of reward over the best designs' mean objective plus mean penalties. In brackets is the share
of draws on which the agent is feasible, among those on which the best design is.
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np

from agents.experiments.options import use_threads
from agents.experiments.specs import Spec, parse_specs
from polar_env import ChannelFile, InputError, Scenario, evaluate

FOLDER = Path(__file__).parents[1] / "tests" / "data" / "best-rewards"
GROUPS = ("presets", "hard", "problems", "edges")
SETS = {path.stem: path for group in GROUPS for path in sorted((FOLDER / group).glob("*.npz"))}


def measure(agent: Spec, name: str, draws: int | None = None) -> tuple[float, float]:
    """The agent's gap on the first draws of a set, and its feasible share; NaN if no best design is feasible."""
    with np.load(SETS[name]) as known:
        scenario = Scenario.load(str(known["scenario"]), **json.loads(str(known["overrides"])))
        reward, objective, solved = (known[key][:draws] for key in ("reward", "objective", "feasible"))
    file = ChannelFile(SETS[name], scenario, variable="channels")
    results = evaluate({agent.label: agent.build(scenario, seed=0, device="cpu")}, scenario, draws, channels=file)
    if results.failures:
        raise InputError(f"failed {results.failures[agent.label]}")
    own = results.episodes
    return (reward - own["reward"]).mean() / (2 * objective - reward).mean(), own["feasible"][solved].mean()


def report(agents: list[Spec], names: list[str]) -> None:
    """Print a row for each set, and each whole group's mean and worst. An agent that skips a set gets neither."""
    widths = [max(len(agent.label), 14) for agent in agents]

    def show(title: str, cells: list[str]) -> None:
        print(title.ljust(24), *map(str.rjust, cells, widths), sep="  ", flush=True)

    def measured(agent: Spec, name: str) -> tuple[float, float]:
        try:
            return measure(agent, name)
        except InputError as error:
            print(f"{agent.label} on {name}: {error}", file=sys.stderr)
            return np.nan, np.nan

    show("gap (feasible)", [agent.label for agent in agents])
    for group in GROUPS:
        members, gaps = [name for name in SETS if SETS[name].parent.name == group], []
        for name in filter(names.__contains__, members):
            row = [measured(agent, name) for agent in agents]
            show(name, [_percent(gap, 2) + f"({_percent(share, 0)})".rjust(7) for gap, share in row])
            gaps.append([gap for gap, _ in row])
        if len(gaps) == len(members) and group != "presets":
            for title, values in (("mean", np.mean(gaps, 0)), ("worst", np.max(gaps, 0))):
                show(f"{group}: {title}".upper(), [_percent(gap, 2) + " " * 7 for gap in values])


def _percent(share: float, digits: int) -> str:
    return "n/a" if np.isnan(share) else f"{share:z.{digits}%}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", default=["multistart", "unrolled-gnn"], help="named as in evaluate")
    parser.add_argument(
        "--sets", nargs="+", default=GROUPS, choices=[*GROUPS, *SETS], metavar="SET", help="any of: %(choices)s"
    )
    options = parser.parse_args(arguments)
    try:
        agents, _ = parse_specs(options.agents)
    except InputError as error:
        parser.error(str(error))
    use_threads(1)
    report(agents, [name for name, path in SETS.items() if {name, path.parent.name} & {*options.sets}])


if __name__ == "__main__":
    main()
