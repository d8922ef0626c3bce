"""Frozen, validated settings with one-line errors, and the TOML files that hold them."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from polar_env.errors import InputError, check_version, unknown

TOML_VERSION = 1

Lowercase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
NoneByName = BeforeValidator(lambda value: None if str(value).strip().lower() == "none" else value)
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class FieldError(InputError):
    """An error in one named setting."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class Settings(BaseModel):
    """Each field is declared once, and serves as a keyword, a flag and a TOML key."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            problem = error.errors()[0]
            field = str(problem["loc"][0]) if problem["loc"] else ""
            reason = problem["msg"].removeprefix("Value error, ")
            if problem["type"] == "extra_forbidden":
                reason = unknown("field", field, type(self).model_fields)
            elif field in fields:
                reason = f"{field} = {fields[field]!r}: {reason[0].lower()}{reason[1:]}"
            elif field:
                reason = f"{field} is required"
            raise FieldError(reason, field) from None

    @field_validator("*", mode="before")
    @classmethod
    def _booleans_are_not_numbers(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool) and cls.model_fields[info.field_name].annotation is not bool:
            raise ValueError("true and false are not values of this field")
        return value

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})

    def differences(self, other: Self) -> dict[str, Any]:
        """The fields whose values here are not those of `other`."""
        return {name: value for name, value in self if value != getattr(other, name, ...)}


def read_text(path: Path) -> str:
    """A text file that a user wrote."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


@contextmanager
def toml_settings(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a TOML file's table. Errors raised while it is used name the file and the line."""
    try:
        table = tomllib.loads(text := read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if not table:
        raise InputError(f"{path} holds no settings")
    check_version(path, table.pop("format_version", TOML_VERSION), TOML_VERSION)
    try:
        yield table
    except FieldError as error:
        key = re.search(rf"""^[ \t]*["']?{re.escape(error.field)}["']?[ \t]*=""", text, re.MULTILINE)
        line = f", line {len(text[: key.end()].splitlines())}" if key else ""
        raise InputError(f"{path}{line}: {error}") from None
