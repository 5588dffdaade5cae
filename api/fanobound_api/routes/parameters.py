"""Parameters that several routes take."""

from collections.abc import Iterator
from datetime import date, datetime
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Header, Query, Request
from pydantic import BeforeValidator, Field

from fanobound.errors import InputError
from fanobound.resources import Status
from fanobound.spec.result import GateStatus, Verdict
from fanobound.store.ids import ID_PATTERN
from fanobound.store.listings import AuditFilter
from fanobound.store.records import Pagination
from fanobound_api.service import ServiceDependency

WaitSeconds = Annotated[
    float,
    Query(ge=0, le=3600, description="Hold the reply until the job ends, for this many seconds."),
]
IdempotencyKey = Annotated[
    str | None,
    Header(max_length=255, description="The same request with the same key is acted on once."),
]


async def _get_paging(
    limit: Annotated[int, Query(ge=1, le=1000)] = Pagination.limit,
    after: Annotated[
        str | None, Query(pattern=ID_PATTERN, description="The `next` of the page before.")
    ] = None,
) -> Pagination:
    return Pagination(limit, after)


PagingQuery = Annotated[Pagination, Depends(_get_paging)]


def _create_scratch_directory(service: ServiceDependency) -> Iterator[Path]:
    with service.store.scratch.create_directory() as directory:
        yield directory


ScratchDirectory = Annotated[Path, Depends(_create_scratch_directory)]


def parse_date_or_time(text: str) -> datetime | date:
    """Return the ISO 8601 `text` as a datetime, or as a date, which stands for its whole day."""
    try:
        return date.fromisoformat(text) if len(text) <= 10 else datetime.fromisoformat(text)
    except ValueError:
        message = "Write a date as 2024-03-31, or a time as 2024-03-31T06:00Z."
        raise InputError(message, "invalid_datetime") from None


Tags = Annotated[
    list[Annotated[str, Field(pattern=":")]],
    Query(default_factory=list, max_length=50, description="KEY:VALUE. Repeat it to need several."),
]
_DateTime = Annotated[datetime | date | None, BeforeValidator(parse_date_or_time)]


async def _get_audit_filter(
    tag: Tags,
    status: Status | None = None,
    model: str | None = None,
    dataset: str | None = None,
    verdict: Annotated[
        Verdict | None, Query(description="At any horizon, of `model` or else of any model.")
    ] = None,
    gate: GateStatus | None = None,
    start: Annotated[_DateTime, Query(alias="from", description="Submitted then or later.")] = None,
    end: Annotated[_DateTime, Query(alias="to", description="Submitted then or earlier.")] = None,
) -> AuditFilter:
    return AuditFilter(status, model, tag, dataset, verdict, gate, start, end)


FilterQuery = Annotated[AuditFilter, Depends(_get_audit_filter)]


async def reject_unknown_parameters(request: Request) -> None:
    """Raise for an undeclared query parameter: a misspelled filter would match everything."""
    path = request.app.openapi()["paths"][request.scope["route"].path]
    parameters = (path.get(request.method.lower()) or path["get"]).get("parameters", [])
    declared = [parameter["name"] for parameter in parameters if parameter["in"] == "query"]
    if unknown := [name for name in request.query_params if name not in declared]:
        name, names = unknown[0][:100], ", ".join(declared) or "none"
        message = f"There is no parameter {name!r}. This route takes {names}."
        raise InputError(message, "unknown_parameter", name)
