"""The second step of a new audit: the form, from a draft or from an earlier audit."""

import json
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, TypeVar

from anyio import to_thread
from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError

from fanobound.errors import InputError
from fanobound.jobs.kinds import AUDITS
from fanobound.problems import HttpError
from fanobound.resources import Dataset, FieldError
from fanobound.spec.fields import as_list
from fanobound.spec.request import AuditRequest
from fanobound.store import datasets, jobs
from fanobound.store.database import Row
from fanobound.store.ids import generate_id
from fanobound.store.records import Pagination
from fanobound.systems import river
from fanobound_api import problems
from fanobound_api.access import Project
from fanobound_api.bodies import MAX_JSON_BYTES
from fanobound_api.pages import field_errors, fields, preview
from fanobound_api.pages.form import LIST_CONTROLS, MAX_CARDS, AuditForm
from fanobound_api.pages.new_file import render_file_page
from fanobound_api.pages.rendering import redirect_to, render_page

T = TypeVar("T")

router = APIRouter(prefix="/new", include_in_schema=False)

MAX_RECENT_TABLES = 20
MAX_POSTED_FIELDS = 10_000


@router.get("")
async def show_new_audit(
    request: Request,
    project: Project,
    dataset: Annotated[list[str], Query(default_factory=list, max_length=1000)],
    audit: str | None = None,
    forecasts: str | None = None,
    event: str | None = None,
    example: bool = False,
) -> Response:
    """Return the page of the next step: choosing a file, choosing its outcome, or the form."""
    if audit:
        return await _render_rerun_form(request, project, audit, dataset)
    if not dataset:
        return await render_file_page(request, project)
    rows = await _find_datasets(project, dataset)
    if example:
        return await _render_form(request, project, rows, AuditForm.from_spec(river.AUDIT_SPEC))
    (source,) = await _find_datasets(project, [forecasts]) if forecasts else rows[:1]
    draft = await _run_on_file(project, source, preview.build_draft, source.id, event or None)
    if draft.is_forecasts_only and not forecasts:
        return redirect_to(f"/new?forecasts={source.id}")
    if draft.lacks_outcome and event is None and not forecasts:
        # Inference depends on the outcome: a column that leaks it is not an observable.
        data_preview = await _run_on_file(project, source, preview.build_preview, {})
        described = [datasets.describe_dataset(row) for row in rows]
        return render_page(request, "new_outcome.html", datasets=described, preview=data_preview)
    form = await project.run_in_subprocess(AuditForm.from_spec, draft.spec)
    hints = field_errors.map_errors_to_controls(form, draft.choices)
    form.mark_unresolved(hints)
    return await _render_form(request, project, rows, form, hints=draft.hints | hints)


async def _render_rerun_form(
    request: Request, project: Project, audit: str, ids: list[str]
) -> Response:
    """Return the form of an earlier `audit`, for datasets `ids` or else for its own."""
    job = await to_thread.run_sync(jobs.get_job, project.store, project.name, AUDITS.name, audit)
    spec, errors = json.loads(job.request), []
    audited_ids = as_list(spec.pop("dataset"))
    rows = await _find_datasets(project, ids)
    if not ids and "file" not in request.query_params:
        with suppress(HttpError):  # If its dataset was deleted, ask for another file.
            rows = await _find_datasets(project, audited_ids)
        if error := jobs.parse_state(job).error:
            errors = [FieldError(field=error.field or "", message=error.detail)]
    if not rows:
        return await render_file_page(request, project)
    form = await project.run_in_subprocess(AuditForm.from_spec, spec)
    return await _render_form(request, project, rows, form, errors, audit=audit)


@router.post("")
async def submit_form(request: Request, project: Project) -> Response:
    """Queue the audit if `run` was pressed. Otherwise, or on an error, return the form again."""
    async with request.form(
        max_files=0, max_fields=MAX_POSTED_FIELDS, max_part_size=MAX_JSON_BYTES
    ) as form_data:
        posted = {name: list(map(str, form_data.getlist(name))) for name in form_data}
    ids, form = posted.get("dataset", [""]), AuditForm.from_posted(posted)
    rows = await _find_datasets(project, ids)
    if "run" not in posted:
        return await _render_form(request, project, rows, form)
    spec, errors = await project.run_in_subprocess(form.to_spec)
    try:
        if not errors:
            spec["dataset"] = ids if ids[1:] else ids[0]
            audit_request = AuditRequest.model_validate(spec)
            # The idempotency key makes a double click return the first audit.
            key = json.dumps([posted["run"], audit_request.model_dump_json()])
            job = await project.submit_job(AUDITS, audit_request, key)
            return redirect_to(f"/v1/audits/{job.id}/report")
    except ValidationError as error:
        errors = problems.convert_validation_errors(error.errors())
    except (InputError, HttpError) as error:
        errors = [FieldError(field=error.field or "", message=str(error))]
    return await _render_form(request, project, rows, form, errors, status=422)


async def _render_form(
    request: Request,
    project: Project,
    rows: list[Row],
    form: AuditForm,
    errors: list[FieldError] | None = None,
    hints: dict[str, str] | None = None,
    *,
    audit: str | None = None,
    status: int = 200,
) -> Response:
    spec, _ = await project.run_in_subprocess(form.to_spec)
    data_preview = await _run_on_file(project, rows[0], preview.build_preview, spec)

    def render_response() -> Response:
        tables = _find_tables(project, form)
        return render_page(
            request,
            "new_form.html",
            status,
            datasets=[datasets.describe_dataset(row) for row in rows],
            tables={id: table for id, table in tables.items() if id != rows[0].id},
            preview=data_preview,
            form=form,
            fields=fields,
            max_cards=MAX_CARDS,
            errors=field_errors.map_errors_to_controls(form, errors or []),
            hints=hints or {},
            spec=fields.format_yaml(_replace_dataset_ids(spec, tables)),
            command=shlex.join(["fanobound", "check", rows[0].name, "--spec", "audit.yaml"]),
            audit=audit,
            submission_id=generate_id("form"),
        )

    return await to_thread.run_sync(render_response)


async def _find_datasets(project: Project, ids: list[str]) -> list[Row]:
    find_dataset = partial(datasets.get_dataset, project.store, project.name)
    return await to_thread.run_sync(lambda: [find_dataset(id) for id in ids])


async def _run_on_file(project: Project, row: Row, function: Callable[..., T], *args: Any) -> T:
    """Return `function(file, *args)`, run in a subprocess on the file of dataset `row`."""

    def fetch_and_call() -> T:
        with project.store.scratch.create_directory() as directory:
            return project.call_subprocess(
                function, datasets.fetch_file(project.store, row, directory), *args
            )

    return await project.run_in_thread(fetch_and_call, size=row.size)


def _replace_dataset_ids(spec: dict[str, Any], tables: dict[str, Dataset]) -> dict[str, Any]:
    """Return `spec` with file names instead of dataset ids, as a spec file needs."""

    def replace_id(entry: Any) -> Any:
        if isinstance(entry, list):
            return [replace_id(item) for item in entry]
        table = tables.get(str(entry.get("dataset"))) if isinstance(entry, dict) else None
        return entry | {"dataset": table.name} if table else entry

    return spec | {name: replace_id(spec[name]) for name in LIST_CONTROLS if name in spec}


def _find_tables(project: Project, form: AuditForm) -> dict[str, Dataset]:
    """Return the recent datasets and those that `form` refers to, by id."""
    recent = datasets.list_datasets(
        project.store, project.name, Pagination(MAX_RECENT_TABLES)
    ).items
    tables = {table.id: table for table in recent}
    for id in {group.table for group in form.iter_groups()} - {"", *tables}:
        with suppress(HttpError):  # A deleted dataset is reported on submission.
            tables[id] = datasets.describe_dataset(
                datasets.get_dataset(project.store, project.name, id)
            )
    return tables
