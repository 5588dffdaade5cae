"""Job records. Only an unfinished job can be updated, so each job ends exactly once."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import sqlalchemy as sa

from fanobound.errors import LimitError
from fanobound.problems import OperationError, build_not_found_error
from fanobound.resources import UNFINISHED, JobState, Problem, Status
from fanobound.store import listings
from fanobound.store.database import Row
from fanobound.store.records import IdempotencyRecord, hash_label, match_project_id
from fanobound.store.schema import get_utc_now, jobs, labels, parts
from fanobound.store.store import Store

MAX_RESULT_BYTES = 512 * 2**20
"""Above 1 GB, PostgreSQL drops the connection, which would look like an outage."""

_IS_UNFINISHED = jobs.c.status.in_(UNFINISHED)
_SUMMARY_COLUMNS = [column for column in jobs.c if column is not jobs.c.result]


def insert_job(
    store: Store,
    connection: sa.Connection,
    idempotency: IdempotencyRecord,
    job_labels: Iterable[str],
    **values: str,
) -> Row:
    """Insert a queued job with the column `values`, its labels and its listing. Return its row."""
    count = sa.select(sa.func.count()).where(_IS_UNFINISHED, jobs.c.project == values["project"])
    if connection.execute(count).scalar_one() >= (max_jobs := store.settings.max_queued_jobs):
        message = f"The project has {max_jobs:,} unfinished jobs, its limit. Wait, or cancel some."
        raise OperationError(message, "too_many_jobs")
    row_values = {"status": "queued", **values, **asdict(idempotency)}
    row = connection.execute(jobs.insert().returning(jobs), row_values).one()
    if entries := [{"job": row.id, "label": text} for text in set(job_labels)]:
        connection.execute(labels.insert(), entries)
    listings.insert_listing(connection, row.id, row.request)
    return row


def get_job(store: Store, project: str, kind: str, id: str) -> Row:
    """Return the row of job `id` of `kind` in `project`, or raise `not_found`."""
    query = sa.select(jobs).where(match_project_id(jobs, project, id), jobs.c.kind == kind)
    if row := store.database.fetch_first(query):
        return row
    raise build_not_found_error(kind, id)


def find_unfinished_reader(connection: sa.Connection, id: str) -> str | None:
    """Return the id of an unfinished job that reads the dataset or audit `id`, or None."""
    readers = sa.select(jobs.c.id).join(labels).where(labels.c.label == hash_label("reads", id))
    return connection.scalar(readers.where(_IS_UNFINISHED).limit(1))


def count_unfinished(store: Store) -> dict[str, int]:
    """Return the number of unfinished jobs with each status."""
    query = sa.select(jobs.c.status, sa.func.count().label("jobs")).where(_IS_UNFINISHED)
    job_counts = {
        row.status: row.jobs for row in store.database.fetch_rows(query.group_by(jobs.c.status))
    }
    return {status: job_counts.get(status, 0) for status in UNFINISHED}


def start_job(store: Store, id: str) -> Row | None:
    """Mark a job as running and return its row, or None if it has ended or been deleted."""
    with store.database.begin_write() as connection:
        update = _update_unfinished(id).values(status="running")
        return connection.execute(update.returning(*_SUMMARY_COLUMNS)).first()


def filter_unfinished(store: Store, *ids: str) -> set[str]:
    """Return those of `ids` that are queued or running."""
    query = sa.select(jobs.c.id).where(jobs.c.id.in_(ids), _IS_UNFINISHED)
    return {row.id for row in store.database.fetch_rows(query)}


def update_progress(store: Store, id: str, fraction: float) -> None:
    """Raise a job's progress to `fraction`, at most 0.99: only a succeeded job shows 1."""
    progress = min(round(fraction, 3), 0.99)
    update = _update_unfinished(id).where(jobs.c.progress < progress)
    store.database.write(update.values(progress=progress))


def check_result_size(result: str) -> str:
    """Return `result`, or raise `LimitError` if it exceeds `MAX_RESULT_BYTES`."""
    if len(result) > MAX_RESULT_BYTES:
        raise LimitError(
            f"The result is past the limit of {MAX_RESULT_BYTES:,} bytes. Ask for fewer groups, "
            "events, horizons or models at a time.",
            "result_too_large",
        )
    return result


def end_job(connection: sa.Connection, id: str, status: Status, **values: Any) -> bool:
    """Set a job's final `status` and column `values`. Return False if it had already ended."""
    check_result_size(values.get("result", ""))
    update = _update_unfinished(id).values(status=status, finished_at=get_utc_now(), **values)
    ended = bool(connection.execute(update).rowcount)
    connection.execute(parts.delete().filter_by(job=id))
    return ended


def fail_job(store: Store, id: str, problem: Problem) -> bool:
    """Mark a job as failed with `problem`. Return False if it had already ended."""
    with store.database.begin_write() as connection:
        return end_job(connection, id, "failed", error=problem.model_dump_json())


def cancel_job(store: Store, project: str, kind: str, id: str) -> Row:
    """Cancel a job if it is unfinished, and return its row."""
    get_job(store, project, kind, id)
    store.reserve.release_if_needed()
    with store.database.begin_write() as connection:
        end_job(connection, id, "cancelled")
    return get_job(store, project, kind, id)


def delete_job(store: Store, project: str, kind: str, id: str) -> None:
    """Delete a job, unless it is the baseline of an unfinished job."""
    store.reserve.release_if_needed()
    with store.database.begin_write(project) as connection:
        statement = jobs.delete().where(match_project_id(jobs, project, id), jobs.c.kind == kind)
        if not connection.execute(statement).rowcount:
            raise build_not_found_error(kind, id)
        if job := find_unfinished_reader(connection, id):
            message = f"Job {job} has this audit as its baseline. Wait for it, or cancel it."
            raise OperationError(message, "resource_in_use")


def parse_state(row: Row) -> JobState:
    """Return the status, progress and error of a job's row."""
    return JobState.model_validate(row._asdict() | {"error": json.loads(row.error or "null")})


def serialize_job(row: Row) -> str:
    """Return a `Job` as JSON. The request and result can be large, so they are not parsed."""
    prefix = parse_state(row).model_dump_json().removesuffix("}")
    return f'{prefix},"request":{row.request},"result":{row.result or "null"}}}'


def _update_unfinished(id: str) -> sa.Update:
    return jobs.update().filter_by(id=id).where(_IS_UNFINISHED)
