"""Stored tables. A blob stays in `loose_blobs` until its dataset is inserted, so none leaks."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

import pyarrow as pa
import sqlalchemy as sa

from fanobound.problems import OperationError, StorageError, build_not_found_error
from fanobound.resources import Column, Dataset, Page
from fanobound.store.database import Row
from fanobound.store.jobs import find_unfinished_reader
from fanobound.store.new_dataset import NewChallenger, NewDataset
from fanobound.store.records import IdempotencyRecord, Pagination, match_project_id
from fanobound.store.schema import challengers, datasets, loose_blobs, processes
from fanobound.store.store import Store
from fanobound.tables.options import Reading
from fanobound.tables.table import Table

log = logging.getLogger(__name__)


def add_dataset(
    store: Store, project: str, new_dataset: NewDataset, idempotency: IdempotencyRecord
) -> Dataset:
    """Store `new_dataset` and return it, or the one already stored under the idempotency key."""
    with stage_blobs(store, [new_dataset]), store.database.begin_write(project) as connection:
        row = idempotency.find_existing(connection, datasets, project)
        return describe_dataset(
            row or insert_dataset(store, connection, project, new_dataset, idempotency)
        )


def find_by_idempotency_key(
    store: Store, project: str, idempotency: IdempotencyRecord
) -> Dataset | None:
    """Return the dataset stored under the idempotency key, or None."""
    with store.database.engine.connect() as connection:
        row = idempotency.find_existing(connection, datasets, project)
    return describe_dataset(row) if row else None


@contextmanager
def stage_blobs(store: Store, blobs: Sequence[NewDataset | NewChallenger]) -> Iterator[None]:
    """Store the files of `blobs`, and on exit delete those whose row was not inserted."""
    ids = {blob.id for blob in blobs}
    store.staged_blob_ids.update(ids)
    try:
        for blob in blobs:
            store.database.write(loose_blobs.insert().values(id=blob.id, process=store.process_id))
            store.blobs.put_file(blob.id, blob.file)
        yield
    finally:
        store.staged_blob_ids.difference_update(ids)
        if ids:
            delete_loose_blobs(store, loose_blobs.c.id.in_(ids))


def insert_dataset(
    store: Store,
    connection: sa.Connection,
    project: str,
    new_dataset: NewDataset,
    idempotency: IdempotencyRecord,
) -> Row:
    """Insert and return the row of a dataset whose blob is staged."""
    claim_blob(store, connection, project, new_dataset)
    insert = datasets.insert().values(
        id=new_dataset.id,
        project=project,
        name=new_dataset.name,
        rows=new_dataset.row_count,
        size=new_dataset.size,
        sha256=new_dataset.sha256,
        reading=new_dataset.reading and new_dataset.reading.model_dump_json(),
        arrow_schema=new_dataset.schema.remove_metadata().serialize().to_pybytes(),
        **asdict(idempotency),
    )
    return connection.execute(insert.returning(datasets)).one()


def claim_blob(
    store: Store, connection: sa.Connection, project: str, blob: NewDataset | NewChallenger
) -> None:
    """Take the staged `blob` out of `loose_blobs`, in the transaction that inserts its row."""
    check_quota(store, connection, project, blob.size)
    claim = loose_blobs.delete().filter_by(id=blob.id, process=store.process_id)
    if not connection.execute(claim).rowcount:
        store.blobs.delete(blob.id)
        raise StorageError("The heartbeat timed out while the file was being stored. Try again.")


def check_quota(store: Store, connection: sa.Connection, project: str, size: int = 1) -> None:
    """Raise if `size` more bytes would take `project` past `max_storage`."""
    totals = (
        sa.select(sa.func.sum(table.c.size)).where(table.c.project == project)
        for table in (datasets, challengers)
    )
    used_bytes = sum(int(connection.scalar(total) or 0) for total in totals)
    if used_bytes + size > (max_bytes := int(store.settings.max_storage)):
        raise OperationError(
            f"The project stores {used_bytes:,} bytes, and this would take it past its limit of "
            f"{max_bytes:,}. Delete the datasets or challengers that are no longer needed.",
            "storage_quota_exceeded",
        )


def get_dataset(store: Store, project: str, id: str) -> Row:
    """Return the row of dataset `id` in `project`, or raise `not_found`."""
    query = sa.select(datasets).where(match_project_id(datasets, project, id))
    if row := store.database.fetch_first(query):
        return row
    raise build_not_found_error("dataset", id)


def fetch_file(
    store: Store,
    row: Row,
    scratch_directory: Path,
    get_row: Callable[[Store, str, str], Row] = get_dataset,
) -> Path:
    """Return a local path of the blob of `row`, from `get_row`. Download it if it is on S3."""
    try:
        size = (file := store.blobs.fetch_file(row.id, scratch_directory)).stat().st_size
    except FileNotFoundError as error:
        # These raise a more specific error if the row was deleted or the storage is down.
        get_row(store, row.project, row.id)
        store.blobs.check_access()
        raise OperationError(
            f"The storage has no file for {row.id}. Give every process the same "
            "FANOBOUND_BLOB_URL, restore the file, or create it again.",
            "blob_missing",
        ) from error
    if size != row.size:
        raise OperationError(
            f"The stored file of {row.id} is damaged: it has {size:,} bytes, not {row.size:,}. "
            "Restore the file, or create it again.",
            "blob_corrupt",
        )
    return file


def list_datasets(store: Store, project: str, paging: Pagination) -> Page[Dataset]:
    """Return one page of the project's datasets, newest first."""
    query = sa.select(datasets).filter_by(project=project)
    return paging.read_page(store.database, query, describe_dataset)


def delete_dataset(store: Store, project: str, id: str) -> None:
    """Delete a dataset and its blob, unless an unfinished job reads it."""
    store.reserve.release_if_needed()
    with store.database.begin_write(project) as connection:
        statement = datasets.delete().where(match_project_id(datasets, project, id))
        if not connection.execute(statement).rowcount:
            raise build_not_found_error("dataset", id)
        if job := find_unfinished_reader(connection, id):
            message = f"Job {job} still needs this dataset. Wait for it, or cancel it."
            raise OperationError(message, "resource_in_use")
        connection.execute(loose_blobs.insert().values(id=id))
    delete_loose_blobs(store, loose_blobs.c.id == id)


def delete_orphaned_blobs(store: Store) -> None:
    """Delete the loose blobs that no live process is staging."""
    owner = loose_blobs.c.process
    other_processes = sa.select(processes.c.id).where(processes.c.id != store.process_id)
    delete_loose_blobs(store, owner.is_(None) | owner.not_in(other_processes))


def delete_loose_blobs(store: Store, condition: sa.ColumnElement[bool]) -> None:
    """Delete the loose blobs that match `condition`. `delete_orphaned_blobs` retries failures."""
    try:
        for (id,) in store.database.fetch_rows(sa.select(loose_blobs.c.id).where(condition)):
            if id in store.staged_blob_ids:
                continue
            # With `process` cleared, `insert_dataset` can no longer claim the blob.
            if store.database.write(loose_blobs.update().filter_by(id=id).values(process=None)):
                store.blobs.delete(id)
                store.database.write(loose_blobs.delete().filter_by(id=id))
    except (OperationError, OSError, sa.exc.SQLAlchemyError):
        log.warning("A loose blob could not be removed yet", exc_info=True)


def _read_schema(row: Row) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(row.arrow_schema))


def build_schema_table(row: Row) -> Table:
    """Return a `Table` with the dataset's schema and row count, whose columns cannot be read."""
    return Table(_read_schema(row), row.rows, _reject_read)


def _reject_read(column: str) -> NoReturn:
    raise NotImplementedError("Only the schema has been fetched.")


def parse_reading(row: Row) -> Reading | None:
    """Return how the dataset's file was read, or None if a job created the dataset."""
    return row.reading and Reading.model_validate_json(row.reading)


def describe_dataset(row: Row) -> Dataset:
    """Return the response model of a dataset's row."""
    columns = [_describe_column(column) for column in _read_schema(row)]
    return Dataset(**row._asdict() | {"columns": columns, "reading": parse_reading(row)})


_TYPE_PREDICATES = {
    "boolean": pa.types.is_boolean,
    "integer": pa.types.is_integer,
    "number": pa.types.is_floating,
    "date": pa.types.is_date,
    "timestamp": pa.types.is_timestamp,
    "duration": pa.types.is_duration,
}


def _describe_column(column: pa.Field) -> Column:
    types = (name for name, matches in _TYPE_PREDICATES.items() if matches(column.type))
    return Column.model_validate({"name": column.name, "type": next(types, "text")})
