"""The `polar-swipt` command. Each module of `commands` has `run(options)`, whose annotation gives its flags."""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from typing import get_type_hints

from agents.experiments.console import safe_printing
from agents.experiments.flags import CommandOptions, Parser, parse
from polar_env.errors import InputError, choose

COMMANDS = {
    "evaluate": "compare agents and your own policies on the same draws",
    "train": "train an agent's weights",
    "sweep": "evaluate agents over a grid of scenario fields, and plot it",
    "suite": "score agents on seven frozen tasks",
    "reproduce": "make the paper's figures, and further studies",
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
        run, options = parse_command(words)
        return int(run(options))
    except (InputError, OSError) as error:
        print(f"error: {' '.join(str(error).split())}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print(
            "interrupted; train and reproduce resume when they are run again, and so do sweep and suite with --resume",
            file=sys.stderr,
        )
        return 130


def parse_command(words: list[str]) -> tuple[Callable[..., int], CommandOptions]:
    """The function that a command line names, and its options."""
    summary, name = choose("command", words[0], COMMANDS), words[0].lower()
    run = import_module(f"agents.experiments.commands.{name}").run
    return run, parse(f"polar-swipt {name}", summary, get_type_hints(run)["options"], words[1:])


def _overview(words: list[str]) -> int:
    parser = Parser(prog="polar-swipt", description="A benchmark for polarforming-enabled power-splitting SWIPT.")
    parser.add_argument("--version", action="version", version=version("polar-swipt"))
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(words)
    parser.print_help()
    return 0
