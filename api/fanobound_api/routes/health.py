"""Health checks and Prometheus metrics. They need no key, and expose no project's data."""

from collections.abc import Callable

from anyio import CapacityLimiter, fail_after, to_thread
from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import Gauge, generate_latest

from fanobound.problems import HttpError
from fanobound.store import heartbeats, jobs, listings
from fanobound.store.database import CONNECTION_ERRORS
from fanobound_api.problems import declare_errors
from fanobound_api.routes import metrics
from fanobound_api.service import ServiceDependency

router = APIRouter(tags=["Operations"])

DATABASE_UP = Gauge("fanobound_database_up", "Whether the database answers.")
JOBS = Gauge("fanobound_jobs", "Unfinished jobs in all projects.", ["status"])
FAILED_JOBS = Gauge("fanobound_failed_jobs", "Stored jobs that failed, in all projects.")
PROCESSES = Gauge("fanobound_processes", "Live API processes and workers.")

PROBE_TIMEOUT_SECONDS = 5

# A probe that hangs must not occupy the threads that requests need.
_probe_limiter = CapacityLimiter(4)


async def _run_probe(component: str, probe: Callable[..., object], *args: object) -> None:
    try:
        with fail_after(PROBE_TIMEOUT_SECONDS):
            await to_thread.run_sync(probe, *args, limiter=_probe_limiter, abandon_on_cancel=True)
    except TimeoutError:
        raise HttpError(
            503, f"The {component} timed out after {PROBE_TIMEOUT_SECONDS} s."
        ) from None
    except HttpError as error:
        raise HttpError(503, error.detail, error.code) from error.__cause__


@router.get("/healthz", name="health")
async def check_health() -> dict[str, str]:
    """Return 200 while the process is alive."""
    return {"status": "ok"}


@router.get("/readyz", name="readiness", responses=declare_errors(503))
async def check_readiness(service: ServiceDependency) -> dict[str, str]:
    """Return 200 after warm-up, if the database and storage respond and the disk has space."""
    if not service.engine.ready.is_set():
        raise HttpError(503, "The service is still starting.")
    await _run_probe("disk", service.store.reserve.require_room)
    await _run_probe("database", heartbeats.list_live_processes, service.store)
    await _run_probe("storage", service.store.blobs.check_access)
    return {"status": "ready"}


@router.get("/metrics", name="metrics", response_class=PlainTextResponse)
async def export_metrics(service: ServiceDependency) -> PlainTextResponse:
    """Return the metrics in Prometheus's text format."""

    def update_gauges() -> None:
        for status, job_count in jobs.count_unfinished(service.store).items():
            JOBS.labels(status).set(job_count)
        FAILED_JOBS.set(listings.count_failed_jobs(service.store.database))
        PROCESSES.set(len(heartbeats.list_live_processes(service.store)))

    try:
        await _run_probe("database", update_gauges)
        DATABASE_UP.set(1)
    except (HttpError, *CONNECTION_ERRORS):
        DATABASE_UP.set(0)
    return PlainTextResponse(generate_latest(), media_type=metrics.MEDIA_TYPE)
