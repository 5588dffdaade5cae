"""The state that routes share, and non-blocking access to threads, subprocesses and jobs."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import Depends, Request

from fanobound.jobs.engine import Engine
from fanobound.jobs.kinds import JobKind
from fanobound.resources import UNFINISHED
from fanobound.runtime.threads import get_thread_count
from fanobound.store import jobs
from fanobound.store.database import CONNECTION_ERRORS, Row
from fanobound_api.project_limiter import ProjectLimiter
from fanobound_api.uploads import UploadTracker

T = TypeVar("T")

LARGE_FILE_BYTES = 16 * 2**20
POLL_SECONDS = 0.05


class Service:
    """The job engine, the store and the per-project concurrency limiters of one API process."""

    def __init__(self, engine: Engine, is_loopback_only: bool) -> None:
        self.engine, self.store = engine, engine.store
        self.is_loopback_only = is_loopback_only
        self.is_stopping = False
        self.upload_tracker = UploadTracker(self.store)
        quota = max(2, get_thread_count() // 2)
        self._results, self._requests = ProjectLimiter(quota), ProjectLimiter(quota)
        self._small_files, self._large_files = ProjectLimiter(quota), ProjectLimiter(quota)
        self._poller: asyncio.Task[None] | None = None
        self._waiters: defaultdict[str, set[asyncio.Event]] = defaultdict(set)

    def get_limiter(self, file_size: int) -> ProjectLimiter:
        """Return the limiter for work on a file of `file_size` bytes, or on no file if it is 0.

        Files have separate limiters, since even a small one may decompress to hours of work.
        """
        if file_size > LARGE_FILE_BYTES:
            return self._large_files
        return self._small_files if file_size else self._requests

    def notify_waiters(self, job_id: str) -> None:
        """Wake the requests that are waiting for `job_id`."""
        for event in self._waiters.get(job_id, ()):
            event.set()

    async def get_job(self, project: str, kind: str, id: str) -> Row:
        """Return the job's row, including its result, which may be large."""
        return await self._results.run_in_thread(
            project, jobs.get_job, self.store, project, kind, id
        )

    async def wait_for_job(self, job: Row, timeout: float) -> Row:
        """Return the job's row once it finishes, `timeout` seconds pass, or shutdown begins."""
        deadline, finished = time.monotonic() + timeout, asyncio.Event()
        should_stop = not timeout
        self._waiters[job.id].add(finished)
        try:
            while job.status in UNFINISHED and not should_stop:
                if not self._poller or self._poller.done():
                    self._poller = asyncio.create_task(self._poll_jobs())
                with suppress(TimeoutError):
                    await asyncio.wait_for(finished.wait(), min(0.25, deadline - time.monotonic()))
                should_stop = self.is_stopping or time.monotonic() >= deadline
                if should_stop or finished.is_set():
                    finished.clear()
                    # The job is accepted, and a 503 would have the client send it again.
                    with suppress(*CONNECTION_ERRORS):
                        job = await self.get_job(job.project, job.kind, job.id)
            return job
        finally:
            self._waiters[job.id].discard(finished)
            if not self._waiters[job.id]:
                del self._waiters[job.id]

    async def _poll_jobs(self) -> None:
        """Detect jobs that finish in other processes, with one query for all waiters."""
        while ids := set(self._waiters):
            with suppress(*CONNECTION_ERRORS):
                for job_id in ids - await to_thread.run_sync(
                    jobs.filter_unfinished, self.store, *ids
                ):
                    self.notify_waiters(job_id)
            await asyncio.sleep(POLL_SECONDS)


class ProjectScope:
    """The service as one project uses it, within that project's concurrency quotas."""

    def __init__(self, service: Service, name: str) -> None:
        self.service, self.name = service, name
        self.store, self.database = service.store, service.store.database

    async def run_in_thread(self, function: Callable[..., T], *args: Any, size: int = 0) -> T:
        """Return `function(*args)`, run in a thread. Work on a file gives its `size` in bytes."""
        return await self.service.get_limiter(size).run_in_thread(self.name, function, *args)

    def call_subprocess(self, function: Callable[..., T], *args: Any) -> T:
        """Return `function(*args)`, run in a subprocess. Blocks, so call it from a thread."""
        return self.service.engine.process_pool.call(self.name, function, *args)

    async def run_in_subprocess(self, function: Callable[..., T], *args: Any) -> T:
        """Return `function(*args)`, run in a subprocess without blocking the event loop."""
        return await self.run_in_thread(self.call_subprocess, function, *args)

    async def submit_job(self, kind: JobKind, request: Any, key: str | None) -> Row:
        """Queue `request`, and return its job's row. `key` is the idempotency key."""
        return await self.run_in_thread(self.service.engine.submit, self.name, kind, request, key)


async def _get_service(request: Request) -> Service:
    return request.app.state.service


ServiceDependency = Annotated[Service, Depends(_get_service)]
