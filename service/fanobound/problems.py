"""The service's errors, and their conversion to RFC 9457 problems with an HTTP status."""

import errno
from http import HTTPStatus

from fanobound.errors import InputError
from fanobound.resources import STORAGE_FULL, FieldError, Problem

DISK_FULL = "The service's disk is full. Delete datasets or free some space, then try again."

CODES_BY_STATUS = {
    400: ["bad_request"],
    401: ["unauthorized"],
    403: ["forbidden"],
    404: ["not_found"],
    405: ["method_not_allowed"],
    408: ["request_timeout"],
    409: ["conflict", "resource_in_use"],
    413: ["content_too_large"],
    415: ["unsupported_media_type"],
    422: ["invalid_request", "idempotency_key_reused"],
    429: ["too_many_requests", "too_many_jobs", "storage_quota_exceeded"],
    500: ["internal_error", "storage_misconfigured", "blob_missing", "blob_corrupt", "crashed"],
    503: ["unavailable", "storage_unavailable", "shutting_down"],
    507: ["disk_full"],
}
"""The first code of each status is its default. Every `InputError` has status 422."""
_STATUS_BY_CODE = {code: status for status, codes in CODES_BY_STATUS.items() for code in codes}


class HttpError(Exception):
    """An error with an HTTP status. `code` and `field` are as in `InputError`."""

    def __init__(
        self, status: int, detail: str, code: str | None = None, field: str | None = None
    ) -> None:
        super().__init__(detail)
        self.status, self.detail, self.code, self.field = status, detail, code, field


class OperationError(HttpError):
    """A store or job operation failed. `CODES_BY_STATUS` gives the status of its `code`."""

    def __init__(self, detail: str, code: str) -> None:
        super().__init__(_STATUS_BY_CODE[code], detail, code)


class StorageError(OperationError):
    """The blob storage is unavailable or misconfigured. A later retry may succeed."""

    def __init__(self, detail: str, code: str = "storage_unavailable") -> None:
        super().__init__(detail, code)


def build_not_found_error(kind: str, id: str) -> OperationError:
    """Return the error for an unknown `id` of a resource `kind`, such as `dataset`."""
    return OperationError(f"There is no {kind} {id[:100]!r} in this project.", "not_found")


def build_problem(
    status: int,
    detail: str,
    errors: list[FieldError] | None = None,
    code: str | None = None,
    field: str | None = None,
) -> Problem:
    """Return a problem. `code` defaults to the first code of `status` in `CODES_BY_STATUS`."""
    # Both may quote the input, and JSON cannot encode an unpaired surrogate.
    return Problem(
        type=STORAGE_FULL if code == "storage_quota_exceeded" else "about:blank",
        title=HTTPStatus(status).phrase,
        status=status,
        detail=detail.encode(errors="replace").decode(),
        code=code or CODES_BY_STATUS.get(status, ["http_error"])[0],
        field=field and field.encode(errors="replace").decode(),
        errors=errors or [],
    )


def convert_to_problem(error: Exception) -> Problem:
    """Return the problem for `error`, hiding an unexpected message: it may contain secrets."""
    if isinstance(error, HttpError):
        return build_problem(error.status, error.detail, code=error.code, field=error.field)
    if isinstance(error, InputError):
        return build_problem(422, str(error), code=error.code, field=error.field)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return build_problem(507, DISK_FULL)
    return build_problem(500, "The service failed unexpectedly. Its log has the cause.")
