"""The database's schema, as Alembic revisions that ship in the wheel."""

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

VERSION_TABLE = "fanobound_version"
"""Not Alembic's default, which another application in the same database may be using."""


class UnknownRevision(Exception):
    """The database has a newer revision than this version of fanobound."""


def upgrade(connection: Connection) -> None:
    """Upgrade the database to the newest revision, within the transaction of `connection`."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", f"{__name__}:")
    tables = inspect(connection).get_table_names()
    # Up to revision 0002, the revision was kept in Alembic's default table.
    uses_default_table = VERSION_TABLE not in tables and "loose_blobs" in tables
    options = {} if uses_default_table else {"version_table": VERSION_TABLE}
    current = MigrationContext.configure(connection, opts=options).get_current_revision()
    known_revisions = {
        script.revision for script in ScriptDirectory.from_config(config).walk_revisions()
    }
    if current and current not in known_revisions:
        raise UnknownRevision(current)
    if uses_default_table and current:
        command.stamp(config, current)
        connection.exec_driver_sql("DROP TABLE alembic_version")
    command.upgrade(config, "head")
