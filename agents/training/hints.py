"""The commands that messages offer. Each works when pasted into a shell."""

import shlex

from polar_env import Scenario


def scenario_words(scenario: Scenario) -> list[str]:
    """The flags that state exactly this scenario."""
    preset, overrides = scenario.nearest_preset()
    words = ["--scenario", preset]
    for field, value in overrides.items():
        words += [f"--{field.replace('_', '-')}", *map(str, value if isinstance(value, tuple) else [value])]
    return words


def train_command(agent: str, scenario: Scenario) -> str:
    """The command that trains `agent` for exactly this scenario.

    >>> train_command("gnn", Scenario.load("indoor", num_users=6))
    'polar-swipt train --agent gnn --scenario indoor --num-users 6'
    """
    return shlex.join(["polar-swipt", "train", "--agent", agent, *scenario_words(scenario)])
