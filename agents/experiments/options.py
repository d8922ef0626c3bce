"""The options that several commands share."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import AfterValidator, Field
from pydantic.fields import FieldInfo
from threadpoolctl import threadpool_limits

from agents.experiments.flags import CommandOptions, flag_of
from polar_env import PRESETS, ChannelFile, InputError, Scenario
from polar_env.model.components import plugin_fields
from polar_env.model.effects import unused_fields
from polar_env.model.fields import ScenarioFields
from polar_env.model.scenario import scenario_fields
from polar_env.settings import FieldError, Settings

if TYPE_CHECKING:
    from rich.progress import Progress

Threads = Annotated[int, Field(ge=1, le=1024)]
READING_OPTIONS = ("channels_variable", "channels_axes", "channels_gain_db")


class ScenarioOptions(CommandOptions):
    """The flags that choose a scenario."""

    groups: ClassVar[dict[str, tuple[type[Settings], ...]]] = {"fields": (Scenario,)}

    scenario: str = Field(default="paper", description=f"A preset ({', '.join(PRESETS)}) or a TOML file.")
    fields: dict[str, Any] = {}  # noqa: RUF012
    """scenario fields, each overriding the preset or file (give a value for each user as in -30,-35,none,-30)"""

    @classmethod
    def group_fields(cls, group: str) -> Mapping[str, FieldInfo]:
        """The scenario's flags include the parameters of the plugins' components."""
        if group != "fields":
            return super().group_fields(group)
        own = {*cls.model_fields, *(name for other in cls.groups.keys() - {group} for name in cls.group_fields(other))}
        if taken := sorted(own & plugin_fields().keys()):
            raise InputError(f"a plugin has a parameter {taken[0]!r}, but {flag_of(taken[0])} is taken; rename it")
        return scenario_fields()

    @property
    def draws_from_a_file(self) -> bool:
        return False

    def load_scenario(self) -> Scenario:
        """The scenario, unless a flag would have no effect on it."""
        base = Scenario.load(self.scenario)
        scenario = Scenario.load(base, **self.fields)
        refuse_unused(changed_fields(base, self.fields), [scenario], self.draws_from_a_file)
        return scenario


class ChannelOptions(ScenarioOptions):
    """The flags that choose a scenario, and perhaps a file of its draws."""

    channels: Path | None = None
    """A .npy, .npz, .mat or .h5 file of draws, in place of the scenario's channel model."""
    channels_variable: str | None = None
    """The array in that file, where several would fit."""
    channels_axes: str | None = None
    """Its axes, such as K,N,i,j,draws or draws,K,j,i*N,sum."""
    channels_gain_db: float = 0.0
    """A gain for channels saved without their path loss."""

    @property
    def draws_from_a_file(self) -> bool:
        return self.channels is not None

    def open_channels(self, scenario: Scenario) -> ChannelFile | None:
        """The file of draws, if there is one. Without one, the flags that say how to read it are refused."""
        if self.channels is not None:
            return ChannelFile(self.channels, scenario, *(getattr(self, name) for name in READING_OPTIONS))
        for name in READING_OPTIONS:
            if getattr(self, name) != ChannelOptions.model_fields[name].default:
                raise FieldError(f"{flag_of(name)} has no effect without a file of draws; add --channels FILE", name)
        return None


def changed_fields(base: Scenario, fields: Mapping[str, Any]) -> list[str]:
    """Those of `fields` that do not merely repeat the value in `base`."""
    typed = ScenarioFields(**fields)
    return [name for name in fields if getattr(typed, name) != getattr(base, name, ...)]


def refuse_unused(names: Iterable[str], scenarios: Iterable[Scenario], from_file: bool) -> None:
    """Refuse any of these fields that has no effect on every one of the scenarios."""
    reasons = dict.fromkeys(names, "")
    for scenario in scenarios:
        unused = unused_fields(scenario, from_file)
        if not (reasons := {name: unused[name] for name in reasons if name in unused}):
            return
    for name, reason in reasons.items():
        raise FieldError(f"{name} has no effect {reason}; leave it out", name)


def announced(channels: ChannelFile | None) -> ChannelFile | None:
    """The file, after saying on standard error how it was read."""
    if channels is not None:
        print(f"Read {channels}", file=sys.stderr)
    return channels


def _readable_style(file: Path) -> Path:
    from polar_env.plotting import read_style

    read_style(file)
    return file


StylePath = Annotated[Path, AfterValidator(_readable_style)] | None
"""A flag that refuses a bad style file before any work."""


def use_threads(count: int) -> None:
    """Limit NumPy and torch, whether or not torch has been imported yet."""
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(count)
    threadpool_limits(count)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)


def progress_bar() -> "Progress":
    """A bar on standard error, shown only on a terminal."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    console = Console(stderr=True, markup=False, highlight=False)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=2)
