"""The error raised for bad input, and the helpers that word it."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from importlib import import_module
from typing import Any, TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Something the user gave is wrong. The message is one line and names the cause.

    Examples:
        >>> import polar_env
        >>> polar_env.Scenario(num_users=0)
        Traceback (most recent call last):
        polar_env.settings.FieldError: num_users = 0: input should be greater than or equal to 1
    """


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Word the refusal of `name`, offering the nearest known one."""
    names = list(known)
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0)
    choices = f" (choices: {', '.join(names)})" if len(names) <= 15 else ""
    return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?{choices}"


def choose(kind: str, name: str, table: Mapping[str, T]) -> T:
    """Look `name` up in any letter case, or refuse it."""
    key = str(name).strip().lower()
    if key not in table:
        raise InputError(unknown(kind, name, table))
    return table[key]


def describe(error: BaseException) -> str:
    """One line for any exception; foreign ones keep their type's name."""
    text = " ".join(str(error).split())
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"


def check_version(what: object, found: object, newest: int) -> None:
    """Refuse stored data whose format this release does not know."""
    if found not in range(1, newest + 1):
        raise InputError(
            f"{what} has format version {found!r}, but this release reads up to version {newest}; upgrade polar-swipt"
        )


def extra(module: str, name: str) -> Any:
    """Import a module that comes with one of the package's extras."""
    try:
        return import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the {name} extra ({describe(error)}); in the checkout, run: pip install '.[{name}]'"
        ) from None
