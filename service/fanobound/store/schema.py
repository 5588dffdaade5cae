"""The tables. Any change here needs a migration in fanobound_migrations."""

from datetime import UTC, datetime

from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    Dialect,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)


class UtcDateTime(TypeDecorator[datetime]):
    """A datetime read as UTC: SQLite drops the time zone, and PostgreSQL uses the session's."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


def get_utc_now() -> datetime:
    """Return the current time in UTC."""
    return datetime.now(UTC)


def _build_resource_columns() -> list[Column]:
    """Return the columns that datasets and jobs share."""
    return [
        Column("id", Text, primary_key=True),
        Column("project", Text, nullable=False),
        Column("created_at", UtcDateTime, nullable=False, default=get_utc_now),
        Column("idempotency_key", Text),
        Column("fingerprint", Text),
    ]


def _build_job_column() -> Column:
    return Column("job", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


metadata = MetaData()

datasets = Table(
    "datasets",
    metadata,
    *_build_resource_columns(),
    Column("name", Text, nullable=False),
    Column("rows", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("reading", Text),
    Column("arrow_schema", LargeBinary, nullable=False),
    Index("datasets_listed", "project", "id"),
    Index("datasets_retried", "project", "idempotency_key", unique=True),
)

# `audit` is no foreign key, since a challenger outlives its audit.
challengers = Table(
    "challengers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False, default=get_utc_now),
    Column("audit", Text, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("description", Text, nullable=False),
    Index("challengers_listed", "project", "id"),
)

jobs = Table(
    "jobs",
    metadata,
    *_build_resource_columns(),
    Column("kind", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("progress", Float, nullable=False, default=0),
    Column("finished_at", UtcDateTime),
    Column("headline", Text),
    Column("gate", Text),
    # JSON is kept as text, so that it is served byte for byte as it was stored.
    Column("request", Text, nullable=False),
    Column("error", Text),
    Column("result", Text),
    Index("jobs_listed", "project", "kind", "id"),
    Index("jobs_by_status", "status", "project"),
    Index("jobs_retried", "project", "idempotency_key", unique=True),
)

# A job's search labels: its tags, models, verdicts and inputs. See `records.hash_label`.
labels = Table(
    "labels",
    metadata,
    _build_job_column(),
    Column("label", Text, primary_key=True),
    Index("labels_found", "label", "job"),
)

# Job summaries as JSON, separate from `jobs` since its rows can be huge.
listings = Table(
    "listings",
    metadata,
    _build_job_column(),
    Column("request", Text, nullable=False),
    Column("left_out", Text, nullable=False),
    Column("models", Text, nullable=False),
)

# One model's results in one audit. `model` is the model's label.
model_histories = Table(
    "model_histories",
    metadata,
    _build_job_column(),
    Column("model", Text, primary_key=True),
    Column("horizons", Text, nullable=False),
)

# The parts of a long audit, deleted when it ends.
parts = Table(
    "parts",
    metadata,
    _build_job_column(),
    Column("number", Integer, primary_key=True),
    Column("runner", Integer),
    Column("seconds", Float),
    Column("output", Text),
    Column("version", Text),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("created_at", UtcDateTime, nullable=False, default=get_utc_now),
    Column("revoked_at", UtcDateTime),
    Index("keys_found", "digest", unique=True),
)

# Browser sessions, each opened with an API key.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("key", Text, ForeignKey("keys.id"), nullable=False),
    Column("expires_at", UtcDateTime, nullable=False),
)

processes = Table(
    "processes",
    metadata,
    Column("id", Text, primary_key=True),
    Column("beats", BigInteger, nullable=False),
)

# Blobs that no row refers to: being written by `process`, or else due for removal.
loose_blobs = Table(
    "loose_blobs", metadata, Column("id", Text, primary_key=True), Column("process", Text)
)
