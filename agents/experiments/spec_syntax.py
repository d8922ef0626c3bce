"""The text of an agent on the command line: `target,key=value,…`, where paths may hold commas and `=`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from polar_env import InputError
from polar_env.data.shell import shell_word

_KEY = re.compile(r",\s*([\w-]+)=")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"(?=,\s*[\w-]+=|$)', re.DOTALL)


class Parts(NamedTuple):
    """What `split` finds."""

    target: str
    options: dict[str, str]
    written: str
    """The options as they were typed."""
    label: str


def split(text: str, folder: Path) -> Parts:
    """Cut the text up. A last `label=` takes the rest; `folder` is where relative paths are looked for.

    >>> split('gnn,checkpoint="lr=1,b=2",label=a,b', Path())
    Parts(target='gnn', options={'checkpoint': 'lr=1,b=2'}, written=',checkpoint="lr=1,b=2"', label='a,b')
    """
    target, rest = _value(text.strip(), folder)
    options, written = {}, ""
    while (key := _KEY.match(rest)) and key[1] != "label":
        name, typed = key[1].replace("-", "_"), rest[key.start(1) :]
        if name in options:
            raise InputError(f"{text} gives {name} twice")
        options[name], rest = _value(rest[key.end() :], folder)
        written += "," + typed.removesuffix(rest)
    return Parts(target, options, written, rest[key.end() :] if key else "")


def joined(target: str, options: Mapping[str, object]) -> str:
    """Text that `split` reads back."""
    return ",".join([_quoted(target), *(f"{key}={_quoted(str(value))}" for key, value in options.items())])


def spec_word(target: str, **options: object) -> str:
    """One word for a shell that names this agent, whatever its paths hold.

    >>> print(spec_word("gnn", checkpoint="runs/lr=0.1,b=32"))
    'gnn,checkpoint="runs/lr=0.1,b=32"'
    """
    return shell_word(joined(target, options))


def _quoted(value: str) -> str:
    plain = "," not in value and not value.startswith('"') and value == value.strip()
    return value if plain else '"' + value.replace('"', '""') + '"'


def _value(text: str, folder: Path) -> tuple[str, str]:
    """The value with which the text begins, and the rest. An unquoted one runs on only as far as a path that exists."""
    if quoted := _QUOTED.match(text):
        return quoted[1].replace('""', '"'), text[quoted.end() :]
    ends = [*(key.start() for key in _KEY.finditer(text)), len(text)]
    paths = [end for end in ends if _exists(text[:end], folder)] if len(ends) > 1 else []
    if len(paths) > 1:
        first, second = (text[:end] for end in paths[:2])
        raise InputError(f"both {first} and {second} exist; put the one that you mean in double quotes")
    end = (paths or ends)[0]
    return text[:end], text[end:]


def _exists(value: str, folder: Path) -> bool:
    path = re.sub(r"(?<=\.py):\w+$", "", value, flags=re.IGNORECASE)
    return bool(path) and os.path.exists(folder / os.path.expanduser(path))  # noqa: PTH110, PTH111 (Path raises on odd text)
