"""The rewards of "What is open" in docs/rl.md: `python scripts/env_table.py [PRESET…]`."""

import sys

from suite_anchors import CLASSICAL, FORMS, best_constant, constant

from agents.experiments.suite.tasks import TASKS, Task, anchors, rewards_of
from agents.training.checkpoint import shipped
from agents.training.weights_file import Checkpoint
from polar_env import PRESETS, Scenario
from polar_env.envs.registration import env_id
from polar_env.errors import choose

OTHER_PRESETS = {
    "paper": (1000, CLASSICAL["indoor"]),
    "paper-rate": (1000, CLASSICAL["indoor"]),
    "office-noisy": (32, CLASSICAL["office"]),
}
"""The episodes and the classical agent of those that are no task of the suite."""


def shipped_rl(scenario: Scenario, form: str) -> list[str]:
    """The RL agents with weights for this scenario and form."""
    paths = {name: shipped(name, scenario) for name in ("ppo", "sac", "td3")}
    return [name for name, path in paths.items() if path and Checkpoint.read(path).recipe["form"] == form]


def print_rows(preset: str) -> None:
    """One for each of its ids."""
    task = TASKS.get(preset) or Task(preset, OTHER_PRESETS[preset][0])
    scenario = task.scenario

    def best_of(agents: list[str]) -> str:
        rewards = [rewards_of(agent, scenario, task.episodes).mean() for agent in agents]
        return f"{max(rewards):.2f}" if rewards else "–"

    if preset in TASKS:
        classical = f"{anchors()[preset]['classical'].rewards.mean():.2f}"
    else:
        classical = best_of([OTHER_PRESETS[preset][1]])
    for form in (None, *FORMS) if scenario.sounding == "full" else (None,):
        trivial, tuned = (constant(form), [best_constant(form, scenario)]) if form else ("random", [])
        cells = [best_of([trivial]), best_of(tuned), best_of(shipped_rl(scenario, form or "full")), classical]
        print(f"| `{env_id(preset, form)}` |", " | ".join(cells), "|", *tuned, flush=True)


def main() -> None:
    print("| id | trivial | best constant | RL | classical |")
    for preset in [choose("preset", name, {name: name for name in PRESETS}) for name in sys.argv[1:]] or PRESETS:
        print_rows(preset)


if __name__ == "__main__":
    main()
