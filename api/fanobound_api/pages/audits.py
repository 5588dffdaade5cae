"""The list of audits, and the history page of each model."""

from dataclasses import replace
from typing import Annotated, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response

from fanobound.report.history_chart import plot_audit_history
from fanobound.report.units import Units
from fanobound.resources import Page, Status
from fanobound.spec.result import GateStatus, Verdict
from fanobound.store import datasets, listings
from fanobound.store.records import Pagination
from fanobound_api.access import Project
from fanobound_api.pages.rendering import redirect_to, render_page
from fanobound_api.routes.parameters import FilterQuery, PagingQuery

router = APIRouter(include_in_schema=False)

_CHOICES = {"verdict": get_args(Verdict), "gate": get_args(GateStatus), "status": get_args(Status)}


@router.get("/")
def show_audit_list(
    request: Request, project: Project, paging: PagingQuery, filters: FilterQuery
) -> Response:
    """Return the front page, which lists the audits that match `filters`."""
    audits = listings.list_audits(project.database, project.name, filters, paging)
    return render_page(
        request,
        "audits.html",
        audits=audits.items,
        next_url=_build_next_url(request, audits),
        query=request.query_params,
        is_filtered=replace(filters, tags=tuple(filters.tags)) != listings.AuditFilter(),
        choices=_CHOICES,
        datasets=datasets.list_datasets(project.store, project.name, Pagination()).items,
    )


@router.get("/find")
def redirect_search(request: Request) -> Response:
    """Return a redirect to the audit list without the form's empty fields, for a shareable URL."""
    query = [
        (name, value.replace(": ", ":", 1) if name == "tag" else value)
        for name, value in request.query_params.multi_items()
        if value
    ]
    return redirect_to(f"/?{urlencode(query)}" if query else "/")


@router.get("/model")
def show_model_history(
    request: Request,
    project: Project,
    paging: PagingQuery,
    filters: FilterQuery,
    name: Annotated[str, Query(min_length=1)],
) -> Response:
    """Return the history page of model `name`. A URL path could not hold `..` or `a/b`."""
    history = listings.list_model_history(
        project.database, project.name, replace(filters, model=name), paging
    )
    entries = [(entry, Units(entry.loss, entry.target)) for entry in history.items]
    return render_page(
        request,
        "model.html",
        name=name,
        entries=entries,
        charts_by_task=plot_audit_history(entries),
        next_url=_build_next_url(request, history),
        tags=filters.tags,
    )


def _build_next_url(request: Request, page: Page) -> str | None:
    return page.next and "?" + request.url.include_query_params(after=page.next).query
