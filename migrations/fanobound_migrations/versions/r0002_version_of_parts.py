"""Record which fanobound version computes each part of an audit."""

from alembic import op
from sqlalchemy import Column, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    """Add `parts.version`."""
    op.add_column("parts", Column("version", Text))
