"""Create the tables that lists and histories read. Revision 0005 fills them for existing jobs."""

from alembic import op
from sqlalchemy import Column, ForeignKey, Text, inspect

revision = "0003"
down_revision = "0002"


def _build_job_column() -> Column:
    return Column("job", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


def upgrade() -> None:
    """Create `listings` and `model_histories`, and update the queued jobs."""
    op.create_table(
        "listings",
        _build_job_column(),
        Column("request", Text, nullable=False),
        Column("left_out", Text, nullable=False),
        Column("models", Text, nullable=False),
    )
    op.create_table(
        "model_histories",
        _build_job_column(),
        Column("model", Text, primary_key=True),
        Column("horizons", Text, nullable=False),
    )
    _assign_partition_key()
    # Unfinished audits start again, even where both builds give the same version number.
    op.execute("DELETE FROM parts")


def _assign_partition_key() -> None:
    """Give queued jobs a partition key: the queues are now partitioned, and DBOS skips a job
    without one.
    """
    schema = "dbos" if op.get_bind().dialect.name == "postgresql" else "main"
    if inspect(op.get_bind()).has_table("workflow_status", schema):
        op.execute(
            f"UPDATE {schema}.workflow_status SET queue_partition_key = '(earlier)' "
            "WHERE name = 'run' AND queue_partition_key IS NULL "
            "AND queue_name IN ('short', 'medium', 'long')"
        )
