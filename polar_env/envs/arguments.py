"""Checking what an env is given: its scenario, its channel file, and later changes to the scenario."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from enum import Enum
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from polar_env.arrays import Array
from polar_env.data.files import ChannelFile
from polar_env.data.sampler import Pool
from polar_env.errors import InputError, choose, unknown
from polar_env.model.effects import unused_fields
from polar_env.model.encoding import action_size
from polar_env.model.scenario import Scenario, ScenarioLike

ONE_STEP_ID = "PolarSWIPT-v0"
SEQUENTIAL_ID = "PolarSWIPTSequential-v0"
_OPTIONS_ELSEWHERE = {"arrivals": SEQUENTIAL_ID, "reset_mask": "vector envs"}

ChannelsLike = Pool | str | os.PathLike[str] | Mapping[str, Any]
EnvScenario = ScenarioLike | Mapping[str, Any]
"""A scenario, or a table of fields with an optional `preset`, as in a TOML file."""


def scenario_from(source: EnvScenario) -> Scenario:
    if not isinstance(source, Mapping):
        return Scenario.load(source)
    fields = dict(source)
    return Scenario.load(fields.pop("preset", "paper"), **fields)


def pool_from(channels: ChannelsLike | None, scenario: Scenario) -> Any:
    """The channel file that an env draws from, opened for this scenario."""
    if isinstance(channels, str | os.PathLike):
        return ChannelFile(channels, scenario)
    if isinstance(channels, Mapping):
        return ChannelFile(scenario=scenario, **channels)
    if channels is not None and not hasattr(channels, "read"):
        raise InputError(
            f"channels is a file's path or a ChannelFile, got {type(channels).__name__}; "
            'give an array as reset(options={"channels": ...})'
        )
    return channels


def overridden(scenario: Scenario, fields: Mapping[str, Any], from_file: bool) -> Scenario:
    """The scenario with these fields changed. A change that would have no effect is refused."""
    if not fields:
        return scenario
    changed = scenario.replace(**fields)
    idle = unused_fields(changed, from_file) if from_file else {}
    for name in fields:
        if name in idle and getattr(changed, name, None) != getattr(scenario, name, None):
            raise InputError(f"{name} has no effect {idle[name]}")
    return changed


def check_some_effect(old: Scenario, new: Scenario) -> None:
    """Refuse a scenario that differs only in fields that a channel file makes idle."""
    changed, idle = new.differences(old), unused_fields(new, from_file=True)
    if changed and changed.keys() <= idle.keys():
        name = next(iter(changed))
        raise InputError(f"{name} has no effect {idle[name]}")


def check_kind(scenario: Scenario, sequential: bool) -> None:
    if scenario.sequential and not sequential:
        raise InputError(f"this scenario has {scenario.slots} slots, so it is for {SEQUENTIAL_ID}, not {ONE_STEP_ID}")
    if sequential and not scenario.sequential:
        raise InputError(
            f"this scenario has one slot, so it is for {ONE_STEP_ID}; {SEQUENTIAL_ID} needs slots > 1, as in 'office'"
        )


def check_same_shapes(old: Scenario, new: Scenario) -> None:
    """Refuse a change of scenario that would change the env's spaces."""
    if new.channel_shape != old.channel_shape or action_size(new) != action_size(old):
        sizing = ("num_users", "antennas_x", "antennas_z", "objective", "bs_polarization", "sounding")
        causes = [name for name in sizing if name in new.differences(old)]
        raise InputError(f"changing {', '.join(causes)} would change this env's spaces; make a new env")


def check_option_names(names: Iterable[str], others: Iterable[str], scenario: Scenario) -> None:
    """Refuse a near miss of a reset option that is not a scenario field. The scenario refuses the rest."""
    fields = dict(scenario)
    for name in names:
        if name in _OPTIONS_ELSEWHERE:
            raise InputError(f"the reset option {name!r} is for {_OPTIONS_ELSEWHERE[name]}")
        if name not in fields and get_close_matches(str(name), others, cutoff=0.8):
            raise InputError(unknown("reset option", name, others))


def checked_autoreset_mode(mode: AutoresetMode | str) -> AutoresetMode:
    """Gymnasium's mode, or its name as "NextStep" or "next_step"."""
    name = str(plain(mode)).replace("_", "").replace("-", "")
    return choose("autoreset_mode", name, {each.value.lower(): each for each in AutoresetMode})


def checked_mask(mask: Any, count: int) -> Array:
    array = np.asarray(mask)
    if array.dtype != bool or array.shape != (count,) or not array.any():
        raise InputError(f"reset_mask must be {count} booleans, at least one of them true; got {array.tolist()!r:.80}")
    return array


def plain(value: Any) -> Any:
    """An env's argument as data that JSON can hold and that the env accepts again."""
    if isinstance(value, Scenario):
        preset, fields = value.nearest_preset()
        return {"preset": preset} | plain(fields) if fields else preset
    if isinstance(value, ChannelFile) and value.arguments is not None:
        return plain(value.arguments)
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, Mapping):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.value if isinstance(value, Enum) else value
