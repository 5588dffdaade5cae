"""Stored challengers. Their files are staged, counted and deleted as the datasets' are."""

import json

import sqlalchemy as sa

from fanobound.problems import build_not_found_error
from fanobound.resources import Challenger, Page
from fanobound.store import datasets
from fanobound.store.database import Row
from fanobound.store.new_dataset import NewChallenger
from fanobound.store.records import Pagination, match_project_id
from fanobound.store.schema import challengers, loose_blobs
from fanobound.store.store import Store


def insert_challenger(
    store: Store, connection: sa.Connection, job: Row, new_challenger: NewChallenger
) -> None:
    """Insert the row of a challenger that the audit `job` fitted, and whose blob is staged."""
    datasets.claim_blob(store, connection, job.project, new_challenger)
    values = {n: getattr(new_challenger, n) for n in ("id", "size", "sha256", "description")}
    connection.execute(challengers.insert().values(project=job.project, audit=job.id, **values))


def get_challenger(store: Store, project: str, id: str) -> Row:
    """Return the row of challenger `id` in `project`, or raise `not_found`."""
    query = sa.select(challengers).where(match_project_id(challengers, project, id))
    if row := store.database.fetch_first(query):
        return row
    raise build_not_found_error("challenger", id)


def list_challengers(store: Store, project: str, paging: Pagination) -> Page[Challenger]:
    """Return one page of the project's challengers, newest first."""
    query = sa.select(challengers).filter_by(project=project)
    return paging.read_page(store.database, query, describe_challenger)


def delete_challenger(store: Store, project: str, id: str) -> None:
    """Delete a challenger and its blob."""
    store.reserve.release_if_needed()
    with store.database.begin_write(project) as connection:
        statement = challengers.delete().where(match_project_id(challengers, project, id))
        if not connection.execute(statement).rowcount:
            raise build_not_found_error("challenger", id)
        connection.execute(loose_blobs.insert().values(id=id))
    datasets.delete_loose_blobs(store, loose_blobs.c.id == id)


def describe_challenger(row: Row) -> Challenger:
    """Return the response model of a challenger's row."""
    return Challenger.model_validate(row._asdict() | json.loads(row.description))
