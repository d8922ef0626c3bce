"""Turning settings into command-line flags. Values stay text until the settings validate them."""

import argparse
import re
from collections.abc import Container, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any, ClassVar, NoReturn, TypeVar, get_args, get_origin

from pydantic.fields import FieldInfo

from polar_env.errors import InputError, unknown
from polar_env.model.plugins import load_plugin
from polar_env.settings import Settings

_NUMBER = r"\s*(?:[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?inf|[-+]?nan|none)\s*"
_NUMBERS = re.compile(rf"[\[(]?{_NUMBER}(?:[,:]{_NUMBER})*,?[\])]?", re.IGNORECASE)
_NEGATIVE = re.compile(r"-(\.?\d|inf|nan)", re.IGNORECASE)
_NOT_A_FLAG = "\0"
"""Put before a negative value, since argparse takes -6e1 and -30,-35 for flags. No real argument holds it."""


class CommandOptions(Settings):
    """A command's own flags.

    `groups` names the fields that collect the flags of other settings: each is a dict of just those that were
    given, so the command can lay them over a preset or a recipe.
    """

    groups: ClassVar[dict[str, tuple[type[Settings], ...]]] = {}
    positional: ClassVar[str | None] = None

    plugin: list[Path] = []  # noqa: RUF012
    """A Python file that registers a channel model, harvester or objective; its parameters become flags. Repeatable."""

    @classmethod
    def group_fields(cls, group: str) -> Mapping[str, FieldInfo]:
        """The settings whose flags a group collects. Of two with one name, the first describes it."""
        fields: dict[str, FieldInfo] = {}
        for model in cls.groups[group]:
            fields |= {name: field for name, field in model.model_fields.items() if name not in fields}
        return fields


OptionsT = TypeVar("OptionsT", bound=CommandOptions)


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, and whose errors are `InputError`s."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(allow_abbrev=False, **keywords)

    def error(self, message: str) -> NoReturn:
        raise InputError(message)


def flag_of(name: str) -> str:
    """The flag that sets a field.

    >>> flag_of("max_power_dbm")
    '--max-power-dbm'
    """
    return f"--{name.replace('_', '-')}"


def field_value(text: str) -> str | list[str]:
    """A field's value as the command line spells it: a range or a value for each user becomes a list.

    >>> field_value("-30,none"), field_value("-4:4"), field_value("slant")
    (['-30', 'none'], ['-4', '4'], 'slant')
    """
    if not _NUMBERS.fullmatch(text) or re.fullmatch(_NUMBER, text, re.IGNORECASE):
        return text
    return [part.strip() for part in re.split("[,:]", text.strip("[]()")) if part.strip()]


def parse(program: str, summary: str, options: type[OptionsT], words: list[str]) -> OptionsT:
    """A command's options from its words. The plugins that they name are loaded first, since they add flags."""
    # Fields are spelt with underscores everywhere else, so their flags may be too.
    words = [re.sub(r"^--[\w-]+", lambda flag: flag_of(flag[0][2:]), word) for word in words]
    _load_plugins(words)
    parser = Parser(prog=program, usage=f"{program} [options]", description=summary, argument_default=argparse.SUPPRESS)
    owners: dict[str, str | None] = {}
    for name, field in options.model_fields.items():
        if name == options.positional:
            parser.add_argument(name, nargs="?", help=field.description)
        elif name not in options.groups:
            _add(parser, name, field, grouped=False)
            owners[name] = None
    for owner in options.groups:
        section = parser.add_argument_group(options.model_fields[owner].description)
        for name, field in options.group_fields(owner).items():
            if name not in owners:
                _add(section, name, field, grouped=True)
                owners[name] = owner
    words = list(_lists_joined(words, {flag_of(name) for name, owner in owners.items() if owner}))
    given, extra = parser.parse_known_args([_NOT_A_FLAG + word if _NEGATIVE.match(word) else word for word in words])
    if extra:
        raise InputError(unknown("option", _unmarked(extra[0]).split("=")[0], map(flag_of, owners)))
    fields: dict[str, Any] = {}
    for name, value in vars(given).items():
        group = owners.get(name)
        (fields if group is None else fields.setdefault(group, {}))[name] = value
    return options(**fields)


def _load_plugins(words: list[str]) -> None:
    parser = Parser(add_help=False)
    parser.add_argument("--plugin", action="append", default=[])
    for path in parser.parse_known_args(words)[0].plugin:
        load_plugin(path)


def _unmarked(word: str) -> str:
    return word.removeprefix(_NOT_A_FLAG)


def _lists_joined(words: list[str], flags: Container[str]) -> Iterator[str]:
    """The numbers after one of these flags become one word, so that a list never swallows a file's name."""
    previous = ""
    for are_numbers, run in groupby(words, lambda word: bool(_NUMBERS.fullmatch(word))):
        group = list(run)
        yield from [",".join(word.rstrip(",") for word in group)] if are_numbers and previous in flags else group
        previous = group[-1]


def _add(parser: Any, name: str, field: FieldInfo, grouped: bool) -> None:
    keywords: dict[str, Any] = {"metavar": name.rsplit("_")[-1].upper(), "type": _unmarked}
    if field.annotation is bool:
        keywords = {"action": argparse.BooleanOptionalAction if grouped else "store_true"}
    elif name == "plugin":  # One file a flag, which leaves `sweep --plugin mine.py sweep.toml` its file.
        keywords |= {"action": "append", "metavar": "FILE"}
    elif get_origin(field.annotation) is list:
        keywords |= {"nargs": "+", "action": "extend"}
    elif grouped:
        keywords["type"] = lambda word: field_value(_unmarked(word))
        if get_origin(field.annotation) is tuple and ... not in get_args(field.annotation):
            keywords["metavar"] = "LOW HIGH"
    text = field.description or ""
    if not grouped and not field.is_required() and field.default not in (None, [], "") and field.default is not False:
        default = " ".join(map(str, field.default)) if isinstance(field.default, list) else field.default
        text += f" Default: {default}."
    parser.add_argument(flag_of(name), help=text.replace("%", "%%"), **keywords)
