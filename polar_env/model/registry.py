"""The tables of channel models, harvesters and objectives, built-in and users' alike.

A component's keyword parameters with plain defaults are its own scenario fields.
"""

import inspect
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_type_hints

import numpy as np
from pydantic import Field, create_model
from pydantic.fields import FieldInfo

from polar_env.arrays import Array, any_of, namespace
from polar_env.errors import InputError, describe, unknown
from polar_env.model.fields import ScenarioFields
from polar_env.settings import FieldError, NoneByName, Settings

_RESERVED = {"agent", "agents", "channels", "checkpoint", "device", "episodes", "label", "load", "one_step", "out"} | {
    "plugin", "preset", "render_mode", "scenario", "seed", "stored", "varied", "format_version", "num_envs"
}  # fmt: skip
"""Names that stand beside the scenario's fields in calls, flags and files."""
_TYPES_OF_DEFAULTS: dict[type, Any] = {
    type(None): Annotated[float | None, NoneByName],
    bool: bool,
    int: int | float,
    float: float,
    np.float64: float,
    str: str,
    tuple: tuple[float, ...],
    list: tuple[float, ...],
}
"""The type of a parameter that has no annotation. One with any other default is not a field."""


class Registration(NamedTuple):
    """One named component."""

    title: str
    """How messages name it, as in "the harvester 'logistic'"."""
    target: Callable[..., Any]
    parameters: type[Settings] | None
    """Its own fields, if it has any."""
    reads: tuple[str, ...] | None
    """Which of the built-in fields of its kind it uses; None if that is not known."""
    traits: dict[str, Any]

    @property
    def fields(self) -> dict[str, FieldInfo]:
        """Its own fields by name."""
        return {} if self.parameters is None else self.parameters.model_fields

    def bound(self, scenario: ScenarioFields) -> Callable[..., Any]:
        """The target, with the scenario and its own parameters filled in."""
        given = scenario.model_extra or {}
        return partial(self.target, scenario, **{name: given[name] for name in self.fields if name in given})

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Run some of the component's code, naming the component if it fails."""
        try:
            return function(*arguments)
        except Exception as error:
            raise InputError(f"{self.title} failed: {describe(error)}") from error

    def checked(self, result: Any, shape: tuple[int, ...], like: Array, finite: bool = True) -> Array:
        """`result`, if it is a real array of this shape in the library of `like`, and finite where that is asked."""
        if isinstance(result, np.ndarray | np.generic) != isinstance(like, np.ndarray | np.generic) or not hasattr(
            result, "shape"
        ):
            raise InputError(f"{self.title} must return a {type(like).__name__}, got {type(result).__name__}")
        if tuple(result.shape) != tuple(shape):
            raise InputError(f"{self.title} must return shape {tuple(shape)}, got {tuple(result.shape)}")
        xp = namespace(like)
        if xp.isdtype(result.dtype, "complex floating"):
            raise InputError(f"{self.title} must return real numbers, got {result.dtype}")
        if finite and any_of(~xp.isfinite(result)) and not any_of(~xp.isfinite(like)):
            raise InputError(f"{self.title} returned NaN or infinity")
        return result


class Registry:
    """The components that one scenario field chooses among."""

    changes = 0
    """Counts the registrations of every kind, so that what was built from an earlier one is not reused."""

    def __init__(self, field: str, arguments: tuple[str, ...], family: tuple[str, ...]) -> None:
        self.field, self.arguments = field, arguments
        self.family = family
        """The built-in fields that only components of this kind use."""
        self.entries: dict[str, Registration] = {}

    def add(self, name: str, target: Callable[..., Any], reads: tuple[str, ...] | None, **traits: Any) -> None:
        """Register `target`. The same definition may come again, as when a notebook's cell is run twice."""
        if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", key := name.strip().lower()):
            raise InputError(f"a {self.field}'s name is made of letters, digits, '-', '_' and '.'; got {name!r}")
        title = f"the {self.field} {key!r}"
        if key in self.entries and _origin(self.entries[key].target) != _origin(target):
            raise InputError(
                f"{title} is already registered, by {_origin(self.entries[key].target)}; choose another name"
            )
        self.entries[key] = Registration(title, target, self._parameters(title, target), reads, traits)
        Registry.changes += 1

    def chosen(self, scenario: ScenarioFields) -> Registration:
        """The component that the scenario names."""
        name = getattr(scenario, self.field)
        if name not in self.entries:
            hint = "a plugin's must be loaded first, with --plugin FILE or polar_env.load_plugin"
            raise FieldError(f"{unknown(self.field, name, self.entries)}; {hint}", self.field)
        return self.entries[name]

    def _parameters(self, title: str, target: Callable[..., Any]) -> type[Settings] | None:
        try:
            signature = inspect.signature(target)
            signature.bind(*self.arguments)
        except (TypeError, ValueError) as error:
            raise InputError(f"{title} must be callable with ({', '.join(self.arguments)}): {error}") from None
        own = list(signature.parameters.values())[len(self.arguments) :]
        own = [each for each in own if type(each.default) in _TYPES_OF_DEFAULTS]
        if not own:
            return None
        function = target.__init__ if isinstance(target, type) else target  # type: ignore[misc]
        fields: dict[str, Any] = {}
        for each in own:
            if each.name in ScenarioFields.model_fields.keys() | _RESERVED or hasattr(ScenarioFields, each.name):
                raise InputError(f"{title} cannot have a parameter {each.name!r}, since that name is taken")
            kind = _annotation(each, function) or _TYPES_OF_DEFAULTS[type(each.default)]
            fields[each.name] = (
                kind,
                Field(each.default, validate_default=True, description=f"A parameter of {title}."),
            )
        try:
            parameters = create_model("Parameters", __base__=Settings, **fields)
            parameters().model_dump_json()
        except Exception as error:
            raise InputError(f"{title} has a parameter that cannot be a scenario field: {describe(error)}") from None
        return parameters


def _annotation(parameter: inspect.Parameter, function: Any) -> Any:
    """One parameter's annotation, evaluated if it is text; None if it has none."""
    if parameter.annotation is parameter.empty:
        return None
    holder = type("Holder", (), {"__annotations__": {parameter.name: parameter.annotation}})
    return get_type_hints(holder, getattr(function, "__globals__", {}), include_extras=True)[parameter.name]


def _origin(target: Any) -> str:
    target = getattr(target, "func", target)
    named = target if hasattr(target, "__qualname__") else type(target)
    file = getattr(sys.modules.get(named.__module__), "__file__", None)
    return f"{named.__qualname__} in {Path(file).resolve() if file else named.__module__}"
