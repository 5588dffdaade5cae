"""Base classes of requests and results. It imports no numerical library, so it loads quickly."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    ValidationInfo,
    computed_field,
    field_validator,
    model_validator,
)
from pydantic_core import CoreSchema

Name = Annotated[str, Field(min_length=1, max_length=500, pattern=r"^[^\x00]*$")]

_SMALL_SIZE = 100
"""Collections up to this size are cheap to validate item by item, even if every item is invalid."""

ProgressCallback = Callable[[float], None]
"""A callback that receives the completed fraction of the work, from 0 to 1."""


def ignore_progress(fraction: float) -> None:
    """Do nothing: the default progress callback."""


def _enable_fail_fast(schema: Any) -> None:
    """Set `fail_fast` on all lists and dicts: an error takes 1,000 times its item's memory."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = list(schema.values())
    if isinstance(schema, list | tuple):
        for part in schema:
            _enable_fail_fast(part)


class Request(BaseModel):
    """An immutable request. Unknown fields are rejected, so a typo never changes a result."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, frozen=True, use_attribute_docstrings=True
    )

    @classmethod
    def from_fields(
        cls, base: "Request | Mapping[str, Any] | None" = None, /, **fields: Any
    ) -> Self:
        """Return a copy of `base`, a request or a mapping, with `fields` overriding its values."""
        if isinstance(base, cls) and not fields:
            return base
        base_fields = base.model_dump(exclude_unset=True) if isinstance(base, Request) else base
        return cls.model_validate({**(base_fields or {}), **fields})

    @model_validator(mode="before")
    @classmethod
    def _check_field_count(cls, value: Any) -> Any:
        if isinstance(value, dict) and len(value) > _SMALL_SIZE:
            raise ValueError(f"Got {len(value):,} fields, but only {len(cls.model_fields)} exist.")
        return value

    @field_validator("*", mode="before")
    @classmethod
    def _check_length(cls, value: Any, info: ValidationInfo) -> Any:
        """Check the length first, since pydantic may validate every item before it does."""
        if isinstance(value, list | dict) and len(value) > _SMALL_SIZE:
            max_length = _get_max_lengths(cls).get(info.field_name or "")
            if max_length is not None and len(value) > max_length:
                raise ValueError(
                    f"It should have at most {max_length:,} items, not {len(value):,}."
                )
        return value

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        _enable_fail_fast(schema := handler(source))
        return schema


@cache
def _get_max_lengths(request: type[Request]) -> dict[str, int]:
    """Return the maximum length of each field whose JSON schema states one."""
    return {
        name: max_length
        for name, field in request.model_json_schema(by_alias=False)["properties"].items()
        for variant in field.get("anyOf", [field])
        if (max_length := variant.get("maxItems", variant.get("maxProperties")))
    }


class Result(BaseModel):
    """A result. Unknown fields are ignored, so a client can read a newer server's responses."""

    model_config = ConfigDict(use_attribute_docstrings=True)


class Diagnostic(Result):
    """A note or a doubt. Programs read its `code` and `field`; people read its `message`."""

    model_config = ConfigDict(frozen=True)

    message: str
    code: str
    """A stable snake_case identifier of the cause, such as `rows_dropped`."""
    field: str | None = None
    """The path of the request field or read option that it concerns, such as `models[0].at`."""

    def __init__(self, message: str, code: str, field: str | None = None, **extra: Any) -> None:
        super().__init__(message=message, code=code, field=field, **extra)


class ResultWithNotes(Result):
    """A result that lists whatever was skipped, dropped, masked or assumed."""

    diagnostics: list[Diagnostic] = []
    """The `notes`, each with its code and field path."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def notes(self) -> list[str]:
        """Whatever was skipped, dropped, masked or assumed."""
        return [diagnostic.message for diagnostic in self.diagnostics]

    def add_note(self, message: str, code: str, field: str | None = None) -> None:
        """Append a `Diagnostic` to `diagnostics`."""
        self.diagnostics.append(Diagnostic(message, code, field))

    @model_validator(mode="before")
    @classmethod
    def _wrap_plain_notes(cls, data: Any) -> Any:
        """Results and result files written by 0.2.0 and earlier hold only the messages."""
        if isinstance(data, dict) and "notes" in data and "diagnostics" not in data:
            return data | {"diagnostics": [Diagnostic(note, "note") for note in data["notes"]]}
        return data


class Estimate(Result):
    """A point estimate and its confidence interval. An undefined value is null."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class ErrorRate(Estimate):
    """An estimate that is also given in units of the trivial error."""

    normalized: float | None = Field(default=None, description="1 is no better than guessing.")
    normalized_low: float | None = None
    normalized_high: float | None = None
