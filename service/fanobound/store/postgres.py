"""Connections to PostgreSQL, direct or through PgBouncer, with a timeout on every operation."""

import re
import time
from typing import Any, TypeVar

import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen

from fanobound.errors import InputError

T = TypeVar("T")

PING_TIMEOUT = 10
STATEMENT_TIMEOUT = 120
"""Read timeouts in seconds: a frozen server still answers TCP keepalives.

Every checkout of a connection starts with a ping, and a statement may have to store the largest
result.
"""

# By default, TCP takes up to two hours to detect that the database host is down.
_TIMEOUTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
# Releases the locks of a frozen client. A timeout that is already configured is kept.
_SET_IDLE_TRANSACTION_TIMEOUT = """
SELECT set_config('idle_in_transaction_session_timeout', '60s', false)
WHERE current_setting('idle_in_transaction_session_timeout') = '0'
"""


def parse_url(text: str) -> sa.URL:
    """Return the URL for the libpq URI `text`.

    SQLAlchemy accepts multiple hosts only in the query string.
    """
    query = dict(_TIMEOUTS)
    try:
        if multi_host := re.fullmatch(r"([^/]*//(?:[^/]*@)?)([^/?@]*,[^/?@]*)(/[^@]*)", text):
            prefix, hosts, suffix = multi_host.groups()
            addresses = [sa.make_url(f"postgresql://{host}") for host in hosts.split(",")]
            query["host"] = ",".join(address.host or "" for address in addresses)
            query["port"] = ",".join(str(address.port or 5432) for address in addresses)
            query["target_session_attrs"] = "read-write"
            text = prefix + suffix
        url = sa.make_url(text)
    except (ValueError, sa.exc.ArgumentError):
        url = None
    if not url or not url.database:
        raise InputError(
            "FANOBOUND_DATABASE_URL must look like postgresql://user:password@host:5432/database.",
            "invalid_setting",
        )
    return url.set(drivername="postgresql+psycopg", query={**query, **url.query})


def create_engine(url: sa.URL) -> sa.Engine:
    """Return an engine whose connections have read timeouts."""
    engine = sa.create_engine(url, pool_pre_ping=True, max_overflow=5, hide_parameters=True)

    @sa.event.listens_for(engine, "do_connect")
    def open_connection(
        dialect: object, record: object, arguments: Any, options: Any
    ) -> _Connection:
        # PgBouncer rejects startup parameters, and before 1.21 loses prepared statements.
        connection = _Connection.connect(*arguments, **options, prepare_threshold=None)
        connection.execute(_SET_IDLE_TRANSACTION_TIMEOUT)
        connection.commit()
        return connection

    return engine


def is_accepting(engine: sa.Engine) -> bool:
    """Return whether the server accepts connections, regardless of the credentials."""
    _, options = engine.dialect.create_connect_args(engine.url)
    options.pop("context", None)
    address = psycopg.conninfo.make_conninfo(**options).encode()
    return psycopg.pq.PGconn.ping(address) == psycopg.pq.Ping.OK


class _Connection(psycopg.Connection):
    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        return super().wait(self._enforce_read_timeout(gen), *args, **kwargs)

    def _enforce_read_timeout(self, exchange: PQGen[T]) -> PQGen[T]:
        """Forward `exchange`, and raise on a read timeout. psycopg resumes the generator several
        times a second, passing whether the socket is ready.
        """
        # Only SQLAlchemy's ping runs outside a transaction.
        timeout = PING_TIMEOUT if self.autocommit else STATEMENT_TIMEOUT
        last_ready_time = time.monotonic()
        try:
            awaited = next(exchange)
            while time.monotonic() - last_ready_time < timeout:
                if ready := (yield awaited):
                    last_ready_time = time.monotonic()
                awaited = exchange.send(ready)
        except StopIteration as stop:
            return stop.value
        self.pgconn.finish()
        raise psycopg.OperationalError(f"The database did not respond in {timeout} seconds.")
