"""Converts exceptions to RFC 9457 problems, or to error pages for browsers."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from fanobound.errors import InputError, filter_union_errors, format_field_path
from fanobound.problems import HttpError, build_problem, convert_to_problem
from fanobound.resources import FieldError, Problem
from fanobound.store.database import CONNECTION_ERRORS
from fanobound_api.pages.rendering import accepts_html, render_problem_page

log = logging.getLogger(__name__)

MEDIA_TYPE = "application/problem+json"
MAX_FIELD_ERRORS = 20

_HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "2"},
}


def declare_errors(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Return the OpenAPI `responses` that declare a problem body for each of `statuses`."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {status: {"content": content} for status in statuses}


async def handle_error(request: Request, error: Exception) -> Response:
    """Return the response for `error`: an HTML page for a browser, otherwise a problem in JSON."""
    headers: Mapping[str, str] = {}
    if isinstance(error, RequestValidationError):
        body = _describe_invalid_request(error)
    elif isinstance(error, HTTPException):
        body, headers = build_problem(error.status_code, error.detail), error.headers or {}
        # Starlette names the methods of only the first route with this path.
        path = getattr(request.scope.get("route"), "path", None)
        if body.status == 405 and (methods := request.app.openapi()["paths"].get(path)):
            headers = {"Allow": ", ".join(methods).upper()}
    elif isinstance(error, CONNECTION_ERRORS):
        body = build_problem(503, "The database is down, full or overloaded. Try again.")
    else:
        body = convert_to_problem(error)
    if body.status >= 500 and (error.__cause__ or not isinstance(error, HttpError)):
        log.error("Request failed", exc_info=error)
    headers = {**_HEADERS_BY_STATUS.get(body.status, {}), **headers}
    if accepts_html(request):
        response = render_problem_page(request, body)
        response.headers.update(headers)
        return response
    return Response(body.model_dump_json(), body.status, headers, MEDIA_TYPE)


def _describe_invalid_request(error: RequestValidationError) -> Problem:
    if isinstance(error.body, bytes):
        return build_problem(415, "Send the request as JSON, with Content-Type: application/json.")
    # The first element of `loc` is the part of the HTTP request, such as `body` or `query`.
    errors = convert_validation_errors(
        [entry | {"loc": entry["loc"][1:]} for entry in error.errors()]
    )
    detail = " ".join(f"{e.field}: {e.message}" if e.field else e.message for e in errors)
    return build_problem(422, detail, errors, errors[0].code, errors[0].field or None)


def convert_validation_errors(errors: Sequence[Mapping[str, Any]]) -> list[FieldError]:
    """Return a field error for each of the first `MAX_FIELD_ERRORS` relevant pydantic `errors`."""
    return [
        _convert_validation_error(error) for error in filter_union_errors(errors)[:MAX_FIELD_ERRORS]
    ]


def _convert_validation_error(error: Mapping[str, Any]) -> FieldError:
    code, field = error["type"], format_field_path(error["loc"])
    message = error["msg"].removeprefix("Value error, ")
    if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
        code = cause.code
        # A model validator names a field relative to its model. A field validator's is in `loc`.
        if cause.field and not f".{field}".endswith(f".{cause.field}"):
            field = f"{field}.{cause.field}".removeprefix(".")
    elif code == "json_invalid":
        field, message = "", f"The body is not JSON: {cause} at character {error['loc'][0]}"
    elif code == "extra_forbidden":
        message = "There is no such field. Check its spelling against /docs"
    field, message = (text.encode(errors="replace").decode() for text in (field, message))
    return FieldError(field=field[:200], message=message.removesuffix(".") + ".", code=code)
