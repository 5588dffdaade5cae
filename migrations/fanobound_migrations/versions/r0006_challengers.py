"""Create the table of saved challengers."""

from alembic import op
from sqlalchemy import BigInteger, Column, DateTime, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    """Create `challengers`."""
    op.create_table(
        "challengers",
        Column("id", Text, primary_key=True),
        Column("project", Text, nullable=False),
        Column("created_at", DateTime(timezone=True), nullable=False),
        Column("audit", Text, nullable=False),
        Column("size", BigInteger, nullable=False),
        Column("sha256", Text, nullable=False),
        Column("description", Text, nullable=False),
    )
    op.create_index("challengers_listed", "challengers", ["project", "id"])
