"""Audits, and the views of their results: metrics and history."""

from fastapi import APIRouter

from fanobound.jobs import subprocess_tasks
from fanobound.jobs.kinds import AUDITS
from fanobound.problems import HttpError
from fanobound.resources import AuditSummary, HistoryEntry, Page
from fanobound.store import listings
from fanobound.store.database import Row
from fanobound_api.access import Project
from fanobound_api.bodies import JsonRoute
from fanobound_api.problems import declare_errors
from fanobound_api.routes import examples
from fanobound_api.routes.jobs import add_job_routes
from fanobound_api.routes.parameters import FilterQuery, PagingQuery

router = APIRouter(tags=["Audits"], route_class=JsonRoute)


def list_audits(project: Project, paging: PagingQuery, filters: FilterQuery) -> Page[AuditSummary]:
    """Return the audits that match every filter, newest first, with their models and verdicts."""
    return listings.list_audits(project.database, project.name, filters, paging)


add_job_routes(
    router,
    "/v1/audits",
    AUDITS,
    "Estimates the lowest error that any model could reach, and splits each model's error.",
    examples.AUDIT,
    list_audits,
)


@router.get("/v1/audits/{id}/metrics", name="audit_metrics", responses=declare_errors(404, 409))
async def get_audit_metrics(project: Project, id: str) -> dict[str, float]:
    """Return the result's metrics under flat names, for an experiment tracker."""
    job = await get_succeeded_audit(project, id)
    return await project.run_in_subprocess(subprocess_tasks.extract_audit_metrics, job.result)


@router.get("/v1/history", name="model_history")
def get_model_history(
    project: Project, paging: PagingQuery, model: str, filters: FilterQuery
) -> Page[HistoryEntry]:
    """Return one model's results in each succeeded audit, newest first."""
    return listings.list_model_history(project.database, project.name, filters, paging)


async def get_succeeded_audit(project: Project, id: str) -> Row:
    """Return the audit's job row with its result, or raise 409 if it has none."""
    job = await project.service.get_job(project.name, AUDITS.name, id)
    if job.result is None:
        raise HttpError(409, f"The audit has no result: its status is {job.status}.", "no_result")
    return job
