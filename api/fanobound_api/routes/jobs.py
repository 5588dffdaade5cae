"""The five routes that every kind of job has."""

from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Response

from fanobound.jobs.kinds import JobKind
from fanobound.resources import UNFINISHED, Job, JobSummary, Page, Status
from fanobound.store import jobs, listings
from fanobound.store.database import Row
from fanobound_api.access import Project
from fanobound_api.problems import declare_errors
from fanobound_api.routes.parameters import IdempotencyKey, PagingQuery, WaitSeconds


def add_job_routes(
    router: APIRouter,
    path: str,
    kind: JobKind,
    description: str,
    example: dict[str, Any],
    list_route: Callable[..., Any] | None = None,
) -> None:
    """Add the submit, list, read, cancel and delete routes for jobs of `kind` under `path`.

    `description` and `example` document the submit route. `list_route` replaces the default list
    handler.
    """
    item_path = path + "/{id}"
    job_model = Job[kind.result]  # type: ignore[name-defined]
    item_options: dict[str, Any] = {"response_model": job_model, "responses": declare_errors(404)}
    finished = {"model": job_model, "description": "The job ended within `wait`."}

    @router.post(
        path,
        name=f"submit_{kind.name}",
        description=description,
        status_code=202,
        response_model=job_model,
        response_description="The job is queued or running.",
        responses={201: finished} | declare_errors(404, 408, 413, 415, 429, 507),
    )
    async def submit_job(
        project: Project,
        request: Annotated[kind.request, Body(examples=[example])],  # type: ignore[name-defined]
        wait: WaitSeconds = 0,
        idempotency_key: IdempotencyKey = None,
    ) -> Response:
        job = await project.submit_job(kind, request, idempotency_key)
        job = await project.service.wait_for_job(job, wait)
        status = 202 if job.status in UNFINISHED else 201
        return _build_response(job, status, Location=f"{path}/{job.id}")

    def list_jobs(
        project: Project, paging: PagingQuery, status: Status | None = None
    ) -> Page[JobSummary]:
        """Return the jobs, newest first, without their results."""
        return listings.list_jobs(project.database, project.name, kind.name, status, paging)

    router.get(path, name=f"list_{kind.name}_jobs")(list_route or list_jobs)

    @router.get(item_path, name=f"read_{kind.name}", **item_options)
    async def get_job(project: Project, id: str, wait: WaitSeconds = 0) -> Response:
        job = await project.service.get_job(project.name, kind.name, id)
        return _build_response(await project.service.wait_for_job(job, wait))

    @router.post(f"{item_path}/cancel", name=f"cancel_{kind.name}", **item_options)
    def cancel_job(project: Project, id: str) -> Response:
        """Cancel the job, and return it. A finished job is unchanged."""
        return _build_response(jobs.cancel_job(project.store, project.name, kind.name, id))

    @router.delete(
        item_path, name=f"delete_{kind.name}", status_code=204, responses=declare_errors(404, 409)
    )
    def delete_job(project: Project, id: str) -> None:
        """Delete the job, stopping it if it is running. Datasets that it created are kept."""
        jobs.delete_job(project.store, project.name, kind.name, id)


def _build_response(job: Row, status: int = 200, **headers: str) -> Response:
    return Response(jobs.serialize_job(job), status, headers, "application/json")
