"""Hashes, labels, pagination and idempotency keys, shared by datasets and jobs."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import sqlalchemy as sa

from fanobound.problems import OperationError
from fanobound.resources import Page
from fanobound.store.database import Database, Row

T = TypeVar("T")

MAX_PAGE_BYTES = 8 * 2**20
"""A page ends early once its items exceed this size."""


def compute_digest(*texts: str) -> str:
    """Return the hexadecimal SHA-256 of `texts`."""
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()


def hash_label(kind: str, text: str) -> str:
    """Return a job's search label. It is hashed, since a tag can be longer than an index entry."""
    return compute_digest(kind, text)


def match_project_id(table: sa.Table, project: str, id: str) -> sa.ColumnElement[bool]:
    """Return the SQL condition for the row `id` of `project` in `table`."""
    # PostgreSQL raises on a NUL character, which no valid id contains.
    return (table.c.project == project) & (table.c.id == id) if id.isprintable() else sa.false()


@dataclass(frozen=True)
class Pagination:
    """The size of a page, and the id after which it starts."""

    limit: int = 50
    after: str | None = None

    def read_page(
        self, database: Database, query: sa.Select, convert: Callable[[Row], T]
    ) -> Page[T]:
        """Return one page of `query` by descending id, with `convert` applied to each row."""
        id = query.selected_columns.id
        query = query.where(id < self.after) if self.after else query
        query = query.order_by(id.desc()).limit(self.limit + 1).execution_options(yield_per=64)
        items: list[T] = []
        byte_count, last_id = 0, None
        with database.engine.connect() as connection, connection.execute(query) as rows:
            for row in rows:
                if len(items) == self.limit or byte_count > MAX_PAGE_BYTES:
                    return Page(items=items, next=last_id)
                items.append(convert(row))
                byte_count += sum(len(value) for value in row if isinstance(value, str | bytes))
                last_id = row.id
        return Page(items=items)


@dataclass(frozen=True)
class IdempotencyRecord:
    """An idempotency key and the hash of its request. Both are None if there is no key."""

    idempotency_key: str | None = None
    fingerprint: str | None = None

    @classmethod
    def from_request(cls, key: str | None, *request: str) -> Self:
        """Return the record for `key` and the strings that identify the request."""
        return cls(compute_digest(key), compute_digest(*request)) if key else cls()

    @classmethod
    def from_job(cls, key: str | None, kind: str, request: str) -> Self:
        """Return the record for a job's JSON `request`, whose key order is ignored."""
        return (
            cls.from_request(key, kind, json.dumps(json.loads(request), sort_keys=True))
            if key
            else cls()
        )

    def find_existing(self, connection: sa.Connection, table: sa.Table, project: str) -> Row | None:
        """Return the row created under this key, or None. Raise if its request was different."""
        if self.idempotency_key is None:
            return None
        query = sa.select(table).filter_by(project=project, idempotency_key=self.idempotency_key)
        row = connection.execute(query).first()
        if row and row.fingerprint != self.fingerprint:
            message = "That Idempotency-Key was used for another request. Use a new one."
            raise OperationError(message, "idempotency_key_reused")
        return row
