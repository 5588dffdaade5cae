"""API keys. Each is long and random, so an unsalted hash of it is safe to store."""

import re
import secrets

import sqlalchemy as sa

from fanobound.errors import InputError
from fanobound.store.database import Database, Row
from fanobound.store.ids import generate_id
from fanobound.store.records import compute_digest
from fanobound.store.schema import get_utc_now, keys

DEFAULT_PROJECT = "default"
"""The project of every request while the service has no keys."""


def create_key(database: Database, project: str) -> tuple[str, str]:
    """Create a key for `project`. Return its id and the key, which cannot be retrieved later."""
    if not re.fullmatch(r"[\w.-]{1,100}", project):
        message = "A project's name must be 1 to 100 letters, digits, dots and dashes."
        raise InputError(message, "invalid_value", "project")
    id, key = generate_id("key"), f"fb_{secrets.token_hex(24)}"
    database.write(keys.insert().values(id=id, project=project, digest=compute_digest(key)))
    return id, key


def revoke_key(database: Database, id: str) -> None:
    """Revoke the key `id`. A key that is already revoked keeps its `revoked_at`."""
    revocation_time = sa.func.coalesce(
        keys.c.revoked_at, sa.literal(get_utc_now(), keys.c.revoked_at.type)
    )
    if not database.write(keys.update().filter_by(id=id).values(revoked_at=revocation_time)):
        raise InputError("No key has that id. `fanobound keys list` shows the ids.", "not_found")


def list_keys(database: Database) -> list[Row]:
    """Return the rows of all keys, oldest first."""
    return database.fetch_rows(sa.select(keys).order_by(keys.c.id))


def find_key(database: Database, key: str) -> Row | None:
    """Return the row of `key`, or None if it is unknown or revoked."""
    query = sa.select(keys).filter_by(digest=compute_digest(key), revoked_at=None)
    return database.fetch_first(query)


def find_project(database: Database, key: str) -> str | None:
    """Return the project of `key`, or None if it is unknown or revoked."""
    return row.project if (row := find_key(database, key)) else None


def is_key_required(database: Database) -> bool:
    """Return whether any key exists.

    Revoked keys count, so that revoking the last one does not disable authentication.
    """
    return bool(database.fetch_first(sa.select(keys.c.id).limit(1)))
