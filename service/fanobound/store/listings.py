"""Job lists and model histories. They read small denormalized copies, never the full JSON."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from typing import Any

import sqlalchemy as sa

from fanobound.problems import build_not_found_error
from fanobound.resources import AuditSummary, HistoryEntry, JobSummary, ListedModel, Page, Status
from fanobound.spec.request import AuditRequest
from fanobound.spec.result import GateStatus, Verdict
from fanobound.store.database import Database, Row
from fanobound.store.model_records import ModelRecord
from fanobound.store.records import Pagination, hash_label, match_project_id
from fanobound.store.schema import datasets, jobs, labels, listings, model_histories

MAX_REQUEST_BYTES = 8000
"""The maximum size of a request in a list. A hand-written request is far shorter."""
_ALWAYS_LISTED = ("dataset", "tags", "target", "loss")
MAX_LATEST_MODELS = 1000


@dataclass(frozen=True)
class AuditFilter:
    """An audit matches if it meets every field that is set."""

    status: Status | None = None
    model: str | None = None
    tags: Sequence[str] = ()
    """Each as KEY:VALUE."""
    dataset: str | None = None
    verdict: Verdict | None = None
    """At any horizon: of `model` where that is set, or else of any model."""
    gate: GateStatus | None = None
    start: datetime | date | None = None
    end: datetime | date | None = None
    """Bounds on the submission time. Both are inclusive, and a date means its whole day in UTC."""

    def iter_conditions(self) -> Iterable[sa.ColumnElement[bool]]:
        label_filters = [("model", self.model), ("reads", self.dataset)]
        label_filters += [("tag", tag) for tag in self.tags]
        label_filters.append(("verdict", self.verdict and f"{self.verdict}:{self.model or ''}"))
        for kind, text in label_filters:
            if text is not None:
                yield jobs.c.id.in_(sa.select(labels.c.job).filter_by(label=hash_label(kind, text)))
        if self.status:
            yield jobs.c.status == self.status
        if self.gate:
            yield jobs.c.gate == self.gate
        if self.start:
            yield jobs.c.created_at >= _to_utc(self.start, time.min)
        if self.end:
            yield jobs.c.created_at <= _to_utc(self.end, time.max)


def _to_utc(bound: datetime | date, time_of_day: time) -> datetime:
    """Return `bound` in UTC. A date is combined with `time_of_day`."""
    timestamp = bound if isinstance(bound, datetime) else datetime.combine(bound, time_of_day)
    # Converting the first or the last day of the calendar could overflow.
    first, last = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
    return min(max(timestamp.replace(tzinfo=timestamp.tzinfo or UTC), first), last).astimezone(UTC)


def list_jobs(
    database: Database, project: str, kind: str, status: Status | None, paging: Pagination
) -> Page[JobSummary]:
    """Return one page of the project's jobs of `kind`, optionally only those with `status`."""
    query = _select_listings(project, kind, AuditFilter(status))
    return paging.read_page(database, query, lambda row: JobSummary(**_parse_row(row)))


def list_audits(
    database: Database, project: str, filters: AuditFilter, paging: Pagination
) -> Page[AuditSummary]:
    """Return one page of the project's audits that match `filters`."""
    return _read_audit_page(database, _select_listings(project, "audit", filters), paging)


def get_audit_summary(database: Database, project: str, id: str) -> AuditSummary:
    """Return the summary of audit `id`, or raise `not_found`."""
    is_audit = match_project_id(jobs, project, id)
    query = _select_listings(project, "audit", AuditFilter()).where(is_audit)
    if summaries := _read_audit_page(database, query, Pagination()).items:
        return summaries[0]
    raise build_not_found_error("audit", id)


def _read_audit_page(
    database: Database, query: sa.Select, paging: Pagination
) -> Page[AuditSummary]:
    def build_summary(row: Row) -> AuditSummary:
        return AuditSummary(**_parse_row(row), models=json.loads(row.models))

    summaries = paging.read_page(database, query, build_summary)
    names = sa.select(datasets.c.id, datasets.c.name).where(
        datasets.c.id.in_({item.dataset_ids[0] for item in summaries.items})
    )
    names_by_id = {row.id: row.name for row in database.fetch_rows(names)}
    for item in summaries.items:
        item.dataset_name = names_by_id.get(item.dataset_ids[0])
    return summaries


def list_model_history(
    database: Database, project: str, filters: AuditFilter, paging: Pagination
) -> Page[HistoryEntry]:
    """Return one page with a `HistoryEntry` of `filters.model` for each succeeded audit."""
    is_model = model_histories.c.model == hash_label("model", filters.model or "")
    query = _select_histories(project, filters).where(is_model)
    return paging.read_page(database, query, _build_history_entry)


def list_latest_results(
    database: Database, project: str, filters: AuditFilter
) -> list[tuple[str, HistoryEntry]]:
    """Return each model's name and its results in the newest audit that matches `filters`.

    Only the `MAX_LATEST_MODELS` most recently audited models are listed.
    """
    model, newest = model_histories.c.model, sa.func.max(jobs.c.id)
    latest = _select_histories(project, filters).with_only_columns(model, newest.label("job"))
    keys = latest.group_by(model).order_by(newest.desc()).limit(MAX_LATEST_MODELS).subquery()
    is_latest = (keys.c.model == model) & (keys.c.job == jobs.c.id)
    query = _select_histories(project, AuditFilter()).join(keys, is_latest).add_columns(model)
    return [
        (listed["name"], _build_history_entry(row))
        for row in database.fetch_rows(query)
        for listed in json.loads(row.models)
        if hash_label("model", listed["name"]) == row.model
    ]


def count_failed_jobs(database: Database) -> int:
    """Return the number of stored jobs that failed, in all projects."""
    query = sa.select(sa.func.count()).where(jobs.c.status == "failed")
    return database.fetch_rows(query)[0][0]


def _select_histories(project: str, filters: AuditFilter) -> sa.Select:
    query = _select_listings(project, "audit", filters).join_from(jobs, model_histories)
    return query.add_columns(model_histories.c.horizons)


def _build_history_entry(row: Row) -> HistoryEntry:
    request = json.loads(row.request)
    return HistoryEntry(
        audit=row.id,
        created_at=row.created_at,
        gate=row.gate,
        tags=request.get("tags", {}),
        horizons=json.loads(row.horizons),
        loss=request.get("loss") or "cost",
        target=request.get("target"),
    )


def _select_listings(project: str, kind: str, filters: AuditFilter) -> sa.Select:
    column_names = (
        "id",
        "status",
        "progress",
        "created_at",
        "finished_at",
        "headline",
        "gate",
        "error",
    )
    query = sa.select(*jobs.c[column_names], *listings.c["request", "left_out", "models"])
    scope = (jobs.c.project == project, jobs.c.kind == kind)
    return query.join_from(jobs, listings).where(*scope, *filters.iter_conditions())


def _parse_row(row: Row) -> dict[str, Any]:
    fields = {name: value for name, value in row._asdict().items() if name != "models"}
    return fields | {
        name: json.loads(fields[name] or "null") for name in ("request", "left_out", "error")
    }


def insert_listing(connection: sa.Connection, job: str, request: str) -> None:
    """Insert a new job's listing. The longest fields of `request` are omitted until it fits."""
    fields = json.loads(request)
    if fields.get("target"):
        # The default loss depends on `models`, which may be omitted below.
        fields["loss"] = AuditRequest.model_validate(fields).loss_name
    models = dict.fromkeys(model["name"] for model in fields.get("models", []))
    sizes = {name: len(json.dumps(fields[name])) for name in fields if name not in _ALWAYS_LISTED}
    left_out = []
    while sum(sizes.values()) > MAX_REQUEST_BYTES:
        left_out.append(longest := max(sizes, key=sizes.__getitem__))
        del sizes[longest], fields[longest]
    connection.execute(
        listings.insert().values(
            job=job,
            request=json.dumps(fields),
            left_out=json.dumps(left_out),
            models=_serialize_models(ListedModel(name=name) for name in models),
        )
    )


def insert_verdicts(connection: sa.Connection, job: str, records: Sequence[ModelRecord]) -> None:
    """Insert a succeeded audit's verdict counts, model histories and verdict labels."""
    if not records:
        return
    models = [record.summary for record in records]
    connection.execute(
        listings.update().filter_by(job=job).values(models=_serialize_models(models))
    )
    connection.execute(
        model_histories.insert().values(job=job),
        [{"model": hash_label("model", r.summary.name), "horizons": r.horizons} for r in records],
    )
    texts = {f"{v}:{name}" for m in models for v in m.verdicts for name in (m.name, "")}
    connection.execute(
        labels.insert().values(job=job), [{"label": hash_label("verdict", text)} for text in texts]
    )


def _serialize_models(models: Iterable[ListedModel]) -> str:
    return json.dumps([model.model_dump() for model in models])
