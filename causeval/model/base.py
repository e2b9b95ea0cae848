"""Bases for records that are stored as camelCase JSON or YAML."""

import re
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "false": False}
_INTEGER = re.compile(r"-?(0|[1-9]\d{0,300})")
_DECIMAL = re.compile(r"-?(0|[1-9]\d*)?(\.\d+|(?<=\d))([eE][-+]?\d{1,2})?")


class Unquoted(str):
    """A scalar typed without quotes. It stays text until a field asks for something else."""

    __slots__ = ()


class _TypedFloat(float):
    """A number that a template prints as it was typed: 1.10, not 1.1."""

    typed: str

    def __new__(cls, typed: str) -> Self:
        number = super().__new__(cls, typed)
        number.typed = str(typed)
        return number

    def __str__(self) -> str:
        return self.typed


def to_json_value(value: Any) -> Any:
    """Give unquoted scalars their JSON types. `no`, `0123` and `12:30` stay text."""
    if isinstance(value, dict):
        return {str(key): to_json_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [to_json_value(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if value in _NULLS:
        return None
    if _INTEGER.fullmatch(value):
        return int(value)
    if _DECIMAL.fullmatch(value):
        return _TypedFloat(value)
    return _BOOLEANS.get(value.lower(), str(value))


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | dict) else value


FromYaml = BeforeValidator(to_json_value)
OneOrMany = BeforeValidator(_listed)
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Rate = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[int, Field(gt=0)]
NonEmpty = Annotated[str, Field(min_length=1)]
JsonObject = Annotated[dict[str, Any], FromYaml]
Texts = Annotated[list[str], OneOrMany]
VersionOne = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]


def shorthand_for(key: str) -> BeforeValidator:
    """Lets a user write a bare text in place of a mapping with only this key."""

    def _from_text(value: Any) -> Any:
        return {key: value} if isinstance(value, str) else value

    return BeforeValidator(_from_text)


class Record(BaseModel):
    """Something that causeval writes. Unknown keys are ignored, so a newer file still opens."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
    )

    def to_json(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


class Written(Record):
    """Something that a user writes. An unknown key is an error, since it may be a misspelt check that never runs."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_means_unset(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = {field.alias for field in cls.model_fields.values()}
        return {key: value for key, value in data.items() if key not in known or not _is_null(value)}


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Unquoted) and value in _NULLS)


@dataclass(frozen=True)
class Usage:
    """What some work spent. The cost is None when a price is unknown."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.cost_usd is None or other.cost_usd is None else self.cost_usd + other.cost_usd,
        )


IGNORED_FILES_NEEDED = "ignored-files-needed"
"""The code of the warning that some tests need git-ignored files. Every rule that is not covered is then undecided."""


class Notice(Record):
    """A warning. The codes are stable and listed in docs/warnings.md."""

    code: str
    message: str
