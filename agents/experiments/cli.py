"""The `polar-swipt` command. Each module of `commands` has `run`, and names the class of its flags as `Options`."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from agents.experiments.console import safe_printing
from agents.experiments.flags import Parser, parse
from polar_env.errors import InputError, choose

COMMANDS = {
    "evaluate": "compare agents and your own policies on the same draws",
    "train": "train an agent's weights",
    "sweep": "evaluate agents over a grid of scenario fields, and plot it",
    "reproduce": "make the paper's figures, and three further studies",
    "channels": "write a file of channel draws",
    "benchmark": "time every feature against CartPole-v1",
}


@safe_printing()
def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if not words or words[0].startswith("-"):
            return _overview(words)
        summary, name = choose("command", words[0], COMMANDS), words[0].lower()
        command = import_module(f"agents.experiments.commands.{name}")
        return int(command.run(parse(f"polar-swipt {name}", summary, command.Options, words[1:])))
    except (InputError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "interrupted; train and reproduce resume when they are run again, and so does sweep with --resume",
            file=sys.stderr,
        )
        return 130


def _overview(words: list[str]) -> int:
    parser = Parser(prog="polar-swipt", description="A benchmark for polarforming-enabled power-splitting SWIPT.")
    parser.add_argument("--version", action="version", version=version("polar-swipt"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(words)
    parser.print_help()
    return 0
