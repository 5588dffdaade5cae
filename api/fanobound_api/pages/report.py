"""The page of one audit: its progress, its report, or its failure."""

import re

from anyio import to_thread
from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from fanobound.jobs import subprocess_tasks
from fanobound.jobs.kinds import AUDITS
from fanobound.report.html import StoredAuditInfo
from fanobound.resources import AuditSummary
from fanobound.store import jobs, listings
from fanobound_api.access import Project
from fanobound_api.pages import rendering
from fanobound_api.problems import declare_errors
from fanobound_api.routes.audits import get_succeeded_audit

router = APIRouter(tags=["Audits"], responses=declare_errors(401, 403, 422, 503))

_META_POLICY = re.compile(r'<meta http-equiv="Content-Security-Policy"[^>]*>')


@router.get(
    "/v1/audits/{id}/report",
    name="audit_report",
    response_class=HTMLResponse,
    responses=declare_errors(404, 409),
)
async def get_audit_report(request: Request, project: Project, id: str) -> Response:
    """Return the report as one self-contained page. Until then, a browser gets the progress."""
    audit = await to_thread.run_sync(listings.get_audit_summary, project.database, project.name, id)
    if not rendering.accepts_html(request):
        return await _render_report(project, audit, str(request.base_url))
    if audit.status != "succeeded":
        return rendering.render_page(
            request, "unfinished.html", title=_format_title(audit), job=audit
        )
    navigation = rendering.render_template(request, "navigation.html")
    return await _render_report(project, audit, "/", navigation)


@router.get("/audits/{id}/download", include_in_schema=False)
async def download_report(request: Request, project: Project, id: str) -> Response:
    """Return the self-contained report as an attachment."""
    audit = await to_thread.run_sync(listings.get_audit_summary, project.database, project.name, id)
    response = await _render_report(project, audit, str(request.base_url))
    response.headers["Content-Disposition"] = f'attachment; filename="{audit.id}.html"'
    return response


@router.post("/audits/{id}/cancel", include_in_schema=False)
def cancel_audit(project: Project, id: str) -> Response:
    """Cancel the audit, and return a redirect to its page."""
    job = jobs.cancel_job(project.store, project.name, AUDITS.name, id)
    return rendering.redirect_to(f"/v1/audits/{job.id}/report")


async def _render_report(
    project: Project, audit: AuditSummary, root: str, navigation: str = ""
) -> Response:
    """Return the report. `root` prefixes its links, and must be absolute in a saved report."""
    job = await get_succeeded_audit(project, audit.id)
    stored = StoredAuditInfo(audit.id, project.name, audit.created_at, root, navigation)
    html = await project.run_in_subprocess(
        subprocess_tasks.render_audit_report, job.result, _format_title(audit), stored
    )
    # The standalone file's policy would block the navigation's script. The header's still applies.
    return rendering.build_html_response(
        _META_POLICY.sub("", html, count=1) if navigation else html
    )


def _format_title(audit: AuditSummary) -> str:
    return f"Audit of {audit.dataset_name or 'a deleted dataset'}"
