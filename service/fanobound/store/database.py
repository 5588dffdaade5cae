"""Queries, transactions and migrations, on SQLite and on PostgreSQL."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import sqlalchemy as sa

from fanobound.errors import InputError
from fanobound.settings import Settings
from fanobound.store import postgres
from fanobound.store.scratch import lock_directory

log = logging.getLogger(__name__)

T = TypeVar("T")
Row = sa.Row[*tuple[Any, ...]]

CONNECTION_ERRORS = (sa.exc.OperationalError, sa.exc.InterfaceError, sa.exc.TimeoutError)
"""The errors of a database that is down, full or overloaded. A later retry may succeed."""

STARTUP_TIMEOUT = 120
"""Seconds that a starting process waits for PostgreSQL, which may be starting too."""

# Keyed by PostgreSQL's SQLSTATE.
_ADVICE = {
    "42501": "The role must be able to create tables, and needs a schema named dbos for the "
    "queue. Have an administrator run: GRANT CREATE ON SCHEMA public TO the_role; "
    "CREATE SCHEMA dbos AUTHORIZATION the_role;",
    "42P07": "Another application has a table of that name. Give fanobound a database of its own, "
    "or a schema: CREATE SCHEMA AUTHORIZATION the_role;",
}


class Database:
    """The connection pool of the database that `settings` names."""

    def __init__(self, settings: Settings) -> None:
        self.url = _build_url(settings)
        self.engine = create_engine(self.url)
        self._data_directory = settings.data_dir
        self._is_sqlite = self.engine.dialect.name == "sqlite"
        self._write_lock = threading.Lock()

    def fetch_rows(self, query: sa.Select) -> list[Row]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))

    def fetch_first(self, query: sa.Select) -> Row | None:
        return next(iter(self.fetch_rows(query)), None)

    def write(self, statement: sa.Executable) -> int:
        """Execute `statement` in its own transaction and return the number of changed rows."""
        with self.begin_write() as connection:
            return connection.execute(statement).rowcount

    @contextmanager
    def begin_write(self, lock_key: str | None = None) -> Iterator[sa.Connection]:
        """Yield a connection in a write transaction.

        Transactions with the same `lock_key` are serialized, so what one reads stays valid.
        """
        if self._is_sqlite:
            # SQLite has one writer at a time and polls for its lock; a mutex has lower latency.
            with self._write_lock, self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        else:
            with self.engine.begin() as connection:
                if lock_key:
                    lock = sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(lock_key, 0))
                    connection.execute(sa.select(lock))
                yield connection

    def apply_migrations(self) -> None:
        """Upgrade the schema to the newest revision. Concurrent processes are serialized."""
        self._data_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.retry_at_startup(self._upgrade_schema)

    def _upgrade_schema(self) -> None:
        from fanobound_migrations import UnknownRevision, upgrade

        try:
            with lock_directory(self._data_directory):
                with self.begin_write("the schema") as connection:
                    upgrade(connection)
                if self._is_sqlite:
                    with self.engine.connect() as connection:
                        connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        except UnknownRevision as error:
            raise InputError(
                f"The database was written by a newer fanobound (schema {error}), and has been "
                "left as it is. Upgrade fanobound, or restore a backup.",
                "unknown_schema_revision",
            ) from error

    def retry_at_startup(self, operation: Callable[[], T]) -> T:
        """Return `operation()`, retrying while the server is down.

        Any other database error becomes an `InputError`.
        """
        deadline, was_up = time.monotonic() + STARTUP_TIMEOUT, False
        while True:
            try:
                return operation()
            except sa.exc.DBAPIError as error:
                is_transient = isinstance(error, CONNECTION_ERRORS) and not self._is_sqlite
                is_up = not is_transient or postgres.is_accepting(self.engine)
                # The server may have come up since the failure, so retry once more.
                if not is_transient or (is_up and was_up) or time.monotonic() > deadline:
                    raise InputError(_describe_error(error), "database_unavailable") from error
                if not (was_up := is_up):
                    log.warning("Waiting for the database", extra={"cause": str(error.orig)})
                    time.sleep(1)


def _describe_error(error: sa.exc.DBAPIError) -> str:
    cause = str(error.orig).partition("\nLINE ")[0]
    advice = _ADVICE.get(getattr(error.orig, "sqlstate", ""), "")
    return f"The database cannot be opened: {cause}\n{advice}".strip()


def create_engine(url: sa.URL, durable: bool = True) -> sa.Engine:
    """Return an engine for `url`.

    With `durable=False`, SQLite may lose the last commits on power loss, but stays consistent.
    """
    if url.get_backend_name() == "postgresql":
        return postgres.create_engine(url)
    arguments = {"timeout": 30, "isolation_level": "IMMEDIATE"}
    engine = sa.create_engine(url, pool_size=15, hide_parameters=True, connect_args=arguments)

    @sa.event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA wal_autocheckpoint = 500")  # Pages: see `RESERVE_BYTES`.
        connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")

    return engine


def _build_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "fanobound.db"))
    text = settings.database_url.get_secret_value()
    if text.startswith("sqlite:///"):
        return sa.make_url(text)
    if text.startswith(("postgres://", "postgresql://", "postgresql+psycopg://")):
        return postgres.parse_url(text)
    message = "FANOBOUND_DATABASE_URL must start with postgresql:// or sqlite:///."
    raise InputError(message, "invalid_setting")
