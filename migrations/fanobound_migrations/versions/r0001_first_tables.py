"""Create the tables of datasets, jobs, API keys and crash recovery."""

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, Float, ForeignKey, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def _build_resource_columns() -> list[Column]:
    return [
        Column("id", Text, primary_key=True),
        Column("project", Text, nullable=False),
        Column("created_at", DateTime(timezone=True), nullable=False),
        Column("idempotency_key", Text),
        Column("fingerprint", Text),
    ]


def _build_job_column() -> Column:
    return Column("job", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    """Create the tables and their indexes."""
    op.create_table(
        "datasets",
        *_build_resource_columns(),
        Column("name", Text, nullable=False),
        Column("rows", BigInteger, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("sha256", Text, nullable=False),
        Column("reading", Text),
        Column("arrow_schema", LargeBinary, nullable=False),
    )
    op.create_index("datasets_listed", "datasets", ["project", "id"])
    op.create_index("datasets_retried", "datasets", ["project", "idempotency_key"], unique=True)

    op.create_table(
        "jobs",
        *_build_resource_columns(),
        Column("kind", Text, nullable=False),
        Column("status", Text, nullable=False),
        Column("progress", Float, nullable=False),
        Column("finished_at", DateTime(timezone=True)),
        Column("headline", Text),
        Column("gate", Text),
        Column("request", Text, nullable=False),
        Column("error", Text),
        Column("result", Text),
    )
    op.create_index("jobs_listed", "jobs", ["project", "kind", "id"])
    op.create_index("jobs_by_status", "jobs", ["status", "project"])
    op.create_index("jobs_retried", "jobs", ["project", "idempotency_key"], unique=True)

    op.create_table("labels", _build_job_column(), Column("label", Text, primary_key=True))
    op.create_index("labels_found", "labels", ["label", "job"])

    op.create_table(
        "parts",
        _build_job_column(),
        Column("number", Integer, primary_key=True),
        Column("runner", Integer),
        Column("seconds", Float),
        Column("output", Text),
    )

    op.create_table(
        "keys",
        Column("id", Text, primary_key=True),
        Column("project", Text, nullable=False),
        Column("digest", Text, nullable=False),
        Column("created_at", DateTime(timezone=True), nullable=False),
        Column("revoked_at", DateTime(timezone=True)),
    )
    op.create_index("keys_found", "keys", ["digest"], unique=True)

    op.create_table(
        "processes",
        Column("id", Text, primary_key=True),
        Column("beats", BigInteger, nullable=False),
    )
    op.create_table("loose_blobs", Column("id", Text, primary_key=True), Column("process", Text))
