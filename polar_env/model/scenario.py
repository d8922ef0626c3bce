"""One frozen, validated description of the problem."""

import math
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Self, TypeAlias

from pydantic.fields import FieldInfo

from polar_env.errors import InputError, unknown
from polar_env.model.components import REGISTRIES, components_of, plugin_fields
from polar_env.model.effects import switched_off
from polar_env.model.fields import BOX_FIELDS, PER_USER_FIELDS, TIME_FIELDS, ScenarioFields
from polar_env.model.polarization import polarizations_of
from polar_env.model.presets import PRESETS
from polar_env.settings import FieldError, toml_settings

MAX_ANTENNAS = 4096
MAX_PATH_GAIN_DB = 100


class Scenario(ScenarioFields):
    """Everything that defines the problem. The defaults are the `paper` preset (Table I).

    The parameters of a registered channel model, harvester or objective are fields too, when it is the chosen one.
    A field that belongs to a part that the scenario does not have is refused.

    Examples:
        >>> scenario = Scenario.load("indoor", rate_threshold=[2, 6, 1, 0])
        >>> scenario.rate_thresholds
        array([2., 6., 1., 0.])
        >>> print(scenario.replace(rate_threshold=1, receiver="time-switching"))
        indoor, receiver=time-switching
    """

    def __init__(self, /, **fields: Any) -> None:
        super().__init__(**fields)
        self._fill_in_parameters()
        _check_limits(self)
        for name, reason in switched_off(self).items():
            if name in fields and (name not in vars(self) or getattr(self, name) != self._default(name)):
                raise FieldError(f"{name} = {fields[name]!r} has no effect {reason}", name)
        components_of(self).harvester.check_physical()
        components_of(self).objective.check_batched()

    def _fill_in_parameters(self) -> None:
        """Validate the chosen components' own parameters, and record the defaults of those not given."""
        given = self.model_extra
        assert given is not None
        for name in given.keys() - plugin_fields().keys():
            raise FieldError(unknown("field", name, scenario_fields()), name)
        for registry in REGISTRIES:
            entry = registry.chosen(self)
            if entry.parameters is not None:
                given.update(entry.parameters(**{name: given[name] for name in entry.fields if name in given}))

    @classmethod
    def load(cls, source: "ScenarioLike" = "paper", /, **overrides: Any) -> "Scenario":
        """Build a scenario from a preset's name, a TOML file or another scenario, then override fields.

        Examples:
            >>> Scenario.load("dense", antennas_x=8).num_antennas
            32
        """
        if isinstance(source, Scenario):
            return source.replace(**overrides) if overrides else source
        if not isinstance(source, str | os.PathLike):
            raise InputError(f"a scenario is a preset's name, a TOML file or a Scenario; got {type(source).__name__}")
        if (name := str(source).strip().lower()) in PRESETS:
            return cls.load(_preset(name), **overrides)
        path = Path(source)
        if not (path.suffix or path.is_file()):
            raise FieldError(unknown("preset", str(source), PRESETS), "preset")
        with toml_settings(path) as table:
            from_file = _preset(str(table.pop("preset", "paper")).strip().lower()).replace(**table)
        return cls.load(from_file, **overrides)

    @classmethod
    def stored(cls, fields: Mapping[str, Any]) -> "Scenario":
        """The scenario of a stored record, as it was: it needs no plugin, and may hold what is now refused.

        A record from before `user_gain_db` gets its nearest preset's value wherever that changes no number.
        """
        scenario = cls._unchecked(fields)
        if "user_gain_db" in fields:
            return scenario
        gains_db = dict.fromkeys(_preset(name).user_gain_db for name in PRESETS)
        options = [cls._unchecked({**fields, "user_gain_db": gain_db}) for gain_db in gains_db]
        alike = [option for option in options if polarizations_of(option) == polarizations_of(scenario)]
        return min(alike, key=lambda option: len(option.nearest_preset()[1]))

    @classmethod
    def _unchecked(cls, fields: Mapping[str, Any]) -> "Scenario":
        typed = {name: tuple(value) if isinstance(value, list) else value for name, value in ScenarioFields(**fields)}
        return cls.model_construct(None, **typed)

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed. Other fields that thereby lose their effect are reset."""
        return type(self)(**self._in_effect(changes) | changes)

    def varied(self, **changes: Any) -> Self:
        """As `replace`, but a change that has no effect here is left out, as one point of a sweep needs."""
        return type(self)(**self._in_effect(changes))

    def _in_effect(self, changes: dict[str, Any]) -> dict[str, Any]:
        """The fields after `changes`, without those of parts that are then switched off."""
        fields = {name: value for name, value in vars(self).items() if value != self._default(name)}
        fields |= self.model_extra or {}
        for registry in REGISTRIES:  # One component's default must not pass to another's parameter of the same name.
            if registry.field in changes and (entry := registry.entries.get(getattr(self, registry.field))):
                defaults = dict(entry.parameters()) if entry.parameters else {}
                fields = {name: value for name, value in fields.items() if defaults.get(name, ...) != value}
        fields |= changes
        idle = switched_off(ScenarioFields(**fields))
        return {name: value for name, value in fields.items() if name not in idle}

    def one_step(self) -> "Scenario":
        """This scenario with the time fields at their defaults. A slot's score and action stay as they are."""
        defaults = {name: self._default(name) for name in TIME_FIELDS}
        return self._unchecked(dict(self) | defaults) if self.sequential else self

    @classmethod
    def _default(cls, name: str) -> Any:
        return cls.model_fields[name].default

    @property
    def preset(self) -> str | None:
        """The name of the preset that this scenario equals, if any."""
        name, overrides = self.nearest_preset()
        return None if overrides else name

    def nearest_preset(self) -> tuple[str, dict[str, Any]]:
        """The shortest way to state this scenario: a preset and the overrides on it."""
        options = [(name, self.differences(_preset(name))) for name in PRESETS]
        if self.user_positions_m is not None:  # It resets the preset's box.
            options = [
                (name, {key: fields[key] for key in fields if key not in BOX_FIELDS}) for name, fields in options
            ]
        return min(options, key=lambda option: len(option[1]))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scenario) and dict(self) == dict(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __str__(self) -> str:
        name, overrides = self.nearest_preset()
        return ", ".join([name, *(f"{field}={value}" for field, value in overrides.items())])


ScenarioLike: TypeAlias = Scenario | str | os.PathLike[str]


def as_scenario(source: ScenarioLike) -> Scenario:
    """`source` itself if it is a scenario, at the least cost; otherwise what `Scenario.load` makes of it."""
    return source if type(source) is Scenario else Scenario.load(source)


def scenario_fields() -> dict[str, FieldInfo]:
    """Every field that a scenario can have: the built-in ones, then those of the components registered so far."""
    return Scenario.model_fields | plugin_fields()


@cache
def _preset(name: str) -> Scenario:
    if name not in PRESETS:
        raise FieldError(unknown("preset", name, PRESETS), "preset")
    return Scenario(**PRESETS[name])


def _check_limits(scenario: Scenario) -> None:
    """Refuse fields that are each in range, but not together."""
    if scenario.num_antennas > MAX_ANTENNAS:
        raise FieldError(f"antennas_x × antennas_z is {scenario.num_antennas}; the limit is {MAX_ANTENNAS}")
    if scenario.pilot_power_dbm is not None and scenario.estimation_nmse_db is not None:
        raise FieldError("pilot_power_dbm and estimation_nmse_db each set the estimate's error; make one of them none")
    points_m = scenario.user_positions_m
    if points_m is not None and len(points_m) != scenario.num_users:
        users = f"num_users = {scenario.num_users}"
        raise FieldError(f"user_positions_m has {len(points_m)} points, but {users}", "user_positions_m")
    nearest_in_box_m = [min(max(0.0, low), high) for low, high in scenario.box_m]
    nearest_m = min(math.hypot(*point) for point in points_m or [nearest_in_box_m])
    loss_db = 10 * scenario.path_loss_exponent * math.log10(max(nearest_m, scenario.min_distance_m))
    if 20 * math.log10(scenario.wavelength_m / (4 * math.pi)) - loss_db > MAX_PATH_GAIN_DB:
        raise FieldError(
            f"carrier_ghz, min_distance_m and path_loss_exponent give a path gain above {MAX_PATH_GAIN_DB} dB"
        )
    for name in PER_USER_FIELDS:
        if isinstance(each := getattr(scenario, name), tuple) and len(each) != scenario.num_users:
            users = f"K = {scenario.num_users} users"
            raise FieldError(f"{name} has {len(each)} values; give one, or one for each of the {users}", name)
    if not scenario.rate_weights.any():
        raise FieldError("rate_weight must be above 0 for at least one user", "rate_weight")
    if scenario.blocked_share > scenario.blocked_slots * (1 - scenario.blocked_share) + 1e-12:
        least = f"{scenario.blocked_share / (1 - scenario.blocked_share):g}"
        raise FieldError(
            f"blocked_share = {scenario.blocked_share} needs blocked_slots of {least} or more", "blocked_share"
        )
