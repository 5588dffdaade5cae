"""The types and limits that the parts of a request share."""

from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    model_validator,
)

from fanobound.errors import InputError
from fanobound.schema import Name, Request
from fanobound.spec.leads import POOLED_SEPARATOR, Lead, parse_lead, parse_unit

MAX_HORIZONS = 500
MAX_VARIABLES = 400
"""The limit on observables times their lags, plus the full state and the candidates."""
MAX_EVENTS = 20
MAX_MODELS = 50
MAX_GROUPS = 500
MAX_MEMBERS = 1000
MAX_ENTRIES = 10_000
"""Events × horizons × groups × models. Each takes 10 to 50 kB of a result."""

CHOOSE = "CHOOSE"
"""The placeholder that a draft writes for a value that it cannot infer."""
TIME_GROUPS = tuple(f"time.{x}" for x in ("hour", "week", "month", "season", "year", "year_month"))

T = TypeVar("T")


def _build_validator(parse: Callable[[T], object]) -> AfterValidator:
    """Return a validator that runs `parse` for its errors, and keeps the value as written."""

    def validate_value(value: T) -> T:
        parse(value)
        return value

    return AfterValidator(validate_value)


def _wrap_scalar(value: object) -> object:
    return [value] if isinstance(value, str | int | float) else value


def _format_date(value: object) -> object:
    return value.isoformat() if isinstance(value, date) else value


def _convert_keys(value: Any) -> Any:
    """Convert keys to strings, since YAML parses the station 101 as a number."""
    return {str(key): item for key, item in value.items()} if isinstance(value, dict) else value


OneOrMore = BeforeValidator(_wrap_scalar)
TextKeys = BeforeValidator(_convert_keys)

Names = Annotated[list[Name], OneOrMore, Field(max_length=MAX_VARIABLES)]
DurationInput = Annotated[StrictInt | StrictFloat | Name, _build_validator(parse_lead)]
LeadUnit = Annotated[Name, _build_validator(parse_unit)]
TimeInput = Annotated[StrictInt | StrictFloat | Name, BeforeValidator(_format_date)]
TimeColumns = Name | Annotated[list[Name], Field(min_length=1, max_length=6)]
SeriesColumns = Name | Annotated[list[Name], Field(min_length=1, max_length=5)]
Cell = bool | int | float | Name
Where = Annotated[dict[Name, Cell | list[Cell]], Field(max_length=20)]
Codes = Annotated[list[float | Name], OneOrMore, Field(max_length=50)]


class _Range(Request):
    # `from` is a keyword in Python.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class PooledLeads(_Range):
    """The leads from one to another, both included, scored as one horizon."""

    start: DurationInput = Field(alias="from")
    to: DurationInput

    @model_validator(mode="after")
    def _validate_order(self) -> Self:
        if parse_lead(self.start).length >= parse_lead(self.to).length:
            raise InputError("Pooled leads need from to be shorter than to.", "invalid_range", "to")
        return self


class Period(_Range):
    """Valid times from one to another, both included. A date means its whole day."""

    start: TimeInput | None = Field(default=None, alias="from")
    to: TimeInput | None = None
    last: DurationInput | None = None
    """In place of both ends: the valid times within this duration of the newest outcome."""

    @model_validator(mode="after")
    def _validate_ends(self) -> Self:
        if self.last is not None and (self.start is not None or self.to is not None):
            raise InputError("Give last, or from and to, not both.", "conflicting_fields", "last")
        return self


Horizons = Annotated[
    list[DurationInput | PooledLeads], OneOrMore, Field(min_length=1, max_length=MAX_HORIZONS)
]


def format_horizon(horizon: Lead | PooledLeads) -> Lead:
    """Return `horizon` as a result labels it."""
    return (
        f"{horizon.start}{POOLED_SEPARATOR}{horizon.to}"
        if isinstance(horizon, PooledLeads)
        else horizon
    )


def as_list(field: str | list[str] | None) -> list[str]:
    """Return a field that holds one name, several or None as a list."""
    return [field] if isinstance(field, str) else field or []
