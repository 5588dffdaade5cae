"""The routes that every kind of job has, and those that only audits have."""

import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from math import inf
from typing import Any, Generic, TypeVar

import httpx2
from pydantic import RootModel

from fanobound.client.connection import Connection, RequestT, build_resource_path
from fanobound.client.errors import JobFailed, build_error
from fanobound.resources import AuditSummary, Job, JobSummary, Problem, Status
from fanobound.result import AuditResult
from fanobound.schema import ProgressCallback, ignore_progress
from fanobound.spec.request import AuditRequest
from fanobound.spec.result import GateStatus, Verdict

ResultT = TypeVar("ResultT")

# Long-poll timeouts in seconds, with and without a progress callback.
PROGRESS_POLL_TIMEOUT, POLL_TIMEOUT = 0.5, 20


@dataclass(frozen=True)
class Jobs(Generic[RequestT, ResultT]):
    """The client's operations on one kind of job."""

    _connection: Connection
    _path: str
    _request_type: type[RequestT]
    _job_type: type[Job[ResultT]]

    def run(
        self,
        request: RequestT | Mapping[str, Any] | None = None,
        *,
        progress: ProgressCallback = ignore_progress,
        timeout: float = inf,
        **fields: Any,
    ) -> ResultT:
        """Submit a job and return its result."""
        job = self.submit(request, **fields)
        return self.result(job.id, progress=progress, timeout=timeout, cancel_on_error=True)

    def submit(
        self,
        request: RequestT | Mapping[str, Any] | None = None,
        *,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Job[ResultT]:
        """Queue a job and return it. With `idempotency_key`, even another process can retry it."""
        body = self._request_type.from_fields(request, **fields)
        return self._connection.fetch_model(
            self._job_type, "POST", self._path, body=body, idempotency_key=idempotency_key
        )

    def result(
        self,
        id: str,
        *,
        progress: ProgressCallback = ignore_progress,
        timeout: float = inf,
        cancel_on_error: bool = False,
    ) -> ResultT:
        """Wait for a job and return its result.

        Raises if the job ends without one, or after `timeout` seconds. With `cancel_on_error`, a
        timeout or a `KeyboardInterrupt` also cancels the job.
        """
        try:
            job = self._wait_until_finished(id, progress, time.monotonic() + timeout)
        except (KeyboardInterrupt, TimeoutError):
            if cancel_on_error:
                with suppress(OSError):
                    self.cancel(id)
            raise
        if job.result is None:
            detail = f"Job {id} was cancelled."
            cancelled = Problem(title="Cancelled", status=409, detail=detail, code="cancelled")
            raise build_error(job.error or cancelled, JobFailed)
        return job.result

    def get(self, id: str, *, wait: float = 0) -> Job[ResultT]:
        """Return the job, after waiting up to `wait` seconds for it to end."""
        read_timeout = self._connection.http.timeout.read
        options = {"params": {"wait": wait}, "timeout": read_timeout and read_timeout + wait}
        return self._connection.fetch_model(self._job_type, "GET", self._build_path(id), **options)

    def list(self, *, status: Status | None = None) -> Iterator[JobSummary]:
        """Return an iterator over the jobs, newest first. Pages are fetched lazily."""
        return self._connection.iter_items(JobSummary, self._path, status=status)

    def cancel(self, id: str) -> Job[ResultT]:
        """Cancel the job if it is unfinished, and return it."""
        return self._connection.fetch_model(self._job_type, "POST", self._build_path(id, "/cancel"))

    def delete(self, id: str) -> None:
        self._connection.send_request("DELETE", self._build_path(id), httpx2.Response.read)

    def _build_path(self, id: str, suffix: str = "") -> str:
        return build_resource_path(self._path, id) + suffix

    def _wait_until_finished(
        self, id: str, progress: ProgressCallback, deadline: float
    ) -> Job[ResultT]:
        poll_timeout = POLL_TIMEOUT if progress is ignore_progress else PROGRESS_POLL_TIMEOUT
        while True:
            wait = max(0, min(poll_timeout, deadline - time.monotonic()))
            job = self.get(id, wait=round(wait, 3))
            progress(job.progress)
            if job.finished:
                return job
            if time.monotonic() >= deadline:
                raise TimeoutError(f"Job {id} was still {job.status} when the timeout expired.")


class Audits(Jobs[AuditRequest, AuditResult]):
    """The client's operations on audits."""

    def list(
        self,
        *,
        status: Status | None = None,
        tags: Mapping[str, str] | None = None,
        model: str | None = None,
        dataset: str | None = None,
        verdict: Verdict | None = None,
        gate: GateStatus | None = None,
        from_: date | str | None = None,
        to: date | str | None = None,
    ) -> Iterator[AuditSummary]:
        """Return the audits that match every filter, newest first.

        `from_` and `to` are inclusive.
        """
        params: dict[str, Any] = {"status": status, "tag": format_tags(tags), "model": model}
        params |= {"dataset": dataset, "verdict": verdict, "gate": gate, "from": from_, "to": to}
        return self._connection.iter_items(AuditSummary, self._path, **params)

    def report(self, id: str) -> str:
        """Return the audit's HTML report."""
        path = self._build_path(id, "/report")
        return self._connection.send_request("GET", path, httpx2.Response.read).decode()

    def metrics(self, id: str) -> dict[str, float]:
        """Return the audit's flat metrics by name."""
        path = self._build_path(id, "/metrics")
        return self._connection.fetch_model(RootModel[dict[str, float]], "GET", path).root


def format_tags(tags: Mapping[str, str] | None) -> list[str]:
    """Return `tags` as the query values `name:value`."""
    return [f"{name}:{value}" for name, value in (tags or {}).items()]
