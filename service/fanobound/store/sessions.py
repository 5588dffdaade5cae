"""Browser sessions. A browser holds a random token instead of its API key."""

import secrets
from datetime import timedelta

import sqlalchemy as sa

from fanobound.store.database import Database
from fanobound.store.keys import find_key
from fanobound.store.records import compute_digest
from fanobound.store.schema import get_utc_now, keys, sessions

LIFETIME = timedelta(hours=12)
"""A working day."""


def create_session(database: Database, key: str) -> str | None:
    """Create a session and return its token, or None if `key` is unknown or revoked."""
    if (row := find_key(database, key)) is None:
        return None
    token = secrets.token_hex(24)
    database.write(sessions.delete().where(sessions.c.expires_at < get_utc_now()))
    values = {
        "digest": compute_digest(token),
        "key": row.id,
        "expires_at": get_utc_now() + LIFETIME,
    }
    database.write(sessions.insert().values(values))
    return token


def find_project(database: Database, token: str) -> str | None:
    """Return the session's project, or None if it has expired or its key is revoked."""
    is_valid = (sessions.c.expires_at > get_utc_now()) & keys.c.revoked_at.is_(None)
    query = sa.select(keys.c.project).join(sessions, sessions.c.key == keys.c.id)
    row = database.fetch_first(query.where(sessions.c.digest == compute_digest(token), is_valid))
    return row.project if row else None


def delete_session(database: Database, token: str) -> None:
    """Delete the session of `token`."""
    database.write(sessions.delete().filter_by(digest=compute_digest(token)))
