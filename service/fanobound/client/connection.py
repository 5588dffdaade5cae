"""Idempotent HTTP requests, retried with exponential backoff."""

import random
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from time import sleep
from typing import Any, TypeVar
from urllib.parse import quote
from uuid import uuid4

import httpx2
from pydantic import BaseModel, ValidationError

from fanobound.client.errors import build_error
from fanobound.resources import STORAGE_FULL, Page, Problem
from fanobound.schema import Request

T = TypeVar("T")
RequestT = TypeVar("RequestT", bound=Request)
ResponseT = TypeVar("ResponseT", bound=BaseModel)

INITIAL_BACKOFF = 0.25
MAX_BACKOFF = 30

_CHECK_ADDRESS = "Is the service's address right?"
_RETRYABLE_STATUSES = (408, 429, 502, 503, 504)
_RETRYABLE_ERRORS = (httpx2.TimeoutException, httpx2.NetworkError, httpx2.RemoteProtocolError)


@dataclass(frozen=True)
class Connection:
    """An HTTP client that retries each request up to `retries` times."""

    http: httpx2.Client
    retries: int

    def fetch_model(
        self, response_type: type[ResponseT], method: str, path: str, **options: Any
    ) -> ResponseT:
        """Send a request and return its JSON response, parsed as `response_type`."""
        content = self.send_request(method, path, httpx2.Response.read, **options)
        try:
            return response_type.model_validate_json(content)
        except ValidationError as error:
            raise ConnectionError(f"Invalid response from {path}. {_CHECK_ADDRESS}") from error

    def iter_items(
        self, item_type: type[ResponseT], path: str, **params: Any
    ) -> Iterator[ResponseT]:
        """Yield the items of every page at `path`, fetching each page when it is needed."""
        while True:
            page = self.fetch_model(Page[item_type], "GET", path, params=params)  # type: ignore[valid-type]
            yield from page.items
            if page.next is None:
                return
            params["after"] = page.next

    def download_file(self, path: str, target: Path, **params: Any) -> Path:
        """Save the response of `path` as `target`, and return that."""
        # Rename at the end, so that a truncated download never looks like a shorter file.
        with TemporaryDirectory(dir=target.parent) as directory:
            partial = Path(directory, target.name)

            def save_response(response: httpx2.Response) -> None:
                with partial.open("wb") as stream:
                    stream.writelines(response.iter_bytes())

            self.send_request("GET", path, save_response, params=params)
            return partial.replace(target)

    def send_request(
        self,
        method: str,
        path: str,
        receive: Callable[[httpx2.Response], T],
        *,
        params: dict[str, Any] | None = None,
        idempotency_key: str | None = None,
        body: Request | None = None,
        file: Path | None = None,
        **options: Any,
    ) -> T:
        """Send a request and return `receive(response)`.

        Every attempt at a POST has the same idempotency key, so the service executes it only once.
        """
        headers = {"Idempotency-Key": idempotency_key or uuid4().hex} if method == "POST" else {}
        if body:
            options["json"] = body.model_dump(mode="json", exclude_unset=True)
        if file:
            headers["Content-Type"] = "application/octet-stream"
            headers["Content-Length"] = str(file.stat().st_size)
        params = {name: value for name, value in (params or {}).items() if value is not None}
        attempt = 0
        while True:
            delay = INITIAL_BACKOFF * 2**attempt * random.uniform(0.75, 1.25)
            content = _iter_chunks(file) if file else None
            request = self.http.build_request(
                method, path, params=params, headers=headers, content=content, **options
            )
            try:
                with closing(self.http.send(request, stream=True)) as response:
                    # An earlier attempt may have deleted it, with only the response lost.
                    is_deleted = attempt and method == "DELETE" and response.status_code == 404
                    if response.is_success or is_deleted:
                        return receive(response)
                    problem = _parse_problem(response)
                    is_retryable = response.status_code in _RETRYABLE_STATUSES
                    if not is_retryable or problem.type == STORAGE_FULL or attempt >= self.retries:
                        raise build_error(problem)
                    retry_after = response.headers.get("Retry-After", "")
                    delay = int(retry_after) if retry_after.isdecimal() else delay
            except httpx2.RequestError as error:
                if not isinstance(error, _RETRYABLE_ERRORS) or attempt >= self.retries:
                    address = self.http.base_url.copy_with(userinfo=b"")
                    raise ConnectionError(f"No answer from {address}: {error}") from error
            sleep(min(delay, MAX_BACKOFF))
            attempt += 1


def build_resource_path(path: str, id: str) -> str:
    """Return `path/id`, with `id` escaped so that it is one path segment."""
    return f"{path}/{quote(id, safe='').replace('.', '%2E')}"


def _iter_chunks(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        yield from iter(lambda: stream.read(2**20), b"")


def _parse_problem(response: httpx2.Response) -> Problem:
    try:
        return Problem.model_validate_json(response.read())
    except ValidationError:
        status, title = response.status_code, response.reason_phrase
        detail = f"{response.url.path} answered {status} {title}. {_CHECK_ADDRESS}"
        return Problem(title=title, status=status, detail=detail, code="invalid_response")
