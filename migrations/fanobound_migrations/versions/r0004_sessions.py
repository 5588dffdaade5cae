"""Create the table of browser sessions."""

from alembic import op
from sqlalchemy import Column, DateTime, ForeignKey, Text

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    """Create `sessions`."""
    op.create_table(
        "sessions",
        Column("digest", Text, primary_key=True),
        Column("key", Text, ForeignKey("keys.id"), nullable=False),
        Column("expires_at", DateTime(timezone=True), nullable=False),
    )
