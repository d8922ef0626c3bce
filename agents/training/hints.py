"""The commands that messages offer. Each works when pasted into a shell."""

from polar_env import Scenario
from polar_env.data.shell import shell_word
from polar_env.model.effects import unused_fields
from polar_env.model.plugins import plugin_files


def scenario_words(scenario: Scenario) -> list[str]:
    """The flags that state this scenario, with the plugins that are loaded. Fields with no effect would be refused."""
    preset, overrides = scenario.nearest_preset()
    words = [word for path in plugin_files() for word in ("--plugin", str(path))] + ["--scenario", preset]
    for field in (field for field in overrides if field not in unused_fields(scenario)):
        flag, value = field.replace("_", "-"), overrides[field]
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            words += [f"--{flag}", *map(str, value if isinstance(value, tuple | list) else [value])]
    return words


def train_command(agent: str, scenario: Scenario) -> str:
    """The command that trains `agent` for exactly this scenario.

    >>> train_command("gnn", Scenario.load("indoor", num_users=6))
    'polar-swipt train --agent gnn --scenario indoor --num-users 6'
    """
    return " ".join(map(shell_word, ["polar-swipt", "train", "--agent", agent, *scenario_words(scenario)]))
