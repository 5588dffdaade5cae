"""Loads a job's inputs from the store."""

from pathlib import Path

import sqlalchemy as sa

from fanobound.errors import InputError
from fanobound.jobs.kinds import AUDITS, JobKind
from fanobound.jobs.tasks import TaskInput
from fanobound.problems import OperationError
from fanobound.schema import Request
from fanobound.store import datasets, jobs, schema
from fanobound.store.database import Row
from fanobound.store.store import Store
from fanobound.tables.table import Table


class JobInputs:
    """The datasets and the baseline audit that `request` names. They must belong to `project`."""

    def __init__(self, store: Store, project: str, kind: JobKind, request: Request) -> None:
        self._store, dataset_ids = store, kind.get_dataset_ids(request)
        self._datasets = [get_input_dataset(store, project, id) for id in dataset_ids]
        baseline = kind.get_baseline_id(request)
        self._baseline = _get_baseline_result(store, project, baseline) if baseline else None
        self.ids = dataset_ids + ([baseline] if baseline else [])

    def build_schema_tables(self) -> dict[str, Table]:
        """Return a table without data for each dataset id."""
        return {row.id: datasets.build_schema_table(row) for row in self._datasets}

    def find_deleted(self, connection: sa.Connection) -> set[str]:
        """Return those of `ids` that no longer exist."""
        tables = (schema.datasets, schema.jobs)
        existing = sa.union(*(sa.select(t.c.id).where(t.c.id.in_(self.ids)) for t in tables))
        return set(self.ids) - set(connection.scalars(existing))

    def fetch_task_input(self, job_id: str, request: str, directory: Path) -> TaskInput:
        """Fetch the datasets into `directory`, and return the input of the job's task."""
        sources = {}
        for row in self._datasets:
            path = datasets.fetch_file(self._store, row, directory)
            sources[row.id] = (path, row.sha256, datasets.parse_reading(row))
        return TaskInput(job_id, request, sources, directory, self._baseline)


def get_input_dataset(store: Store, project: str, id: str) -> Row:
    """Return the row of a dataset that a request's body names, or raise `InputError`."""
    try:
        return datasets.get_dataset(store, project, id)
    except OperationError as error:
        message = f"{error.detail} Upload the table, and use its id."
        raise InputError(message, "unknown_dataset") from error


def _get_baseline_result(store: Store, project: str, audit_id: str) -> str:
    try:
        row = jobs.get_job(store, project, AUDITS.name, audit_id)
    except OperationError as error:
        message = f"gate.baseline {audit_id!r} is neither a model nor an audit in this project."
        raise InputError(message, "unknown_baseline", "gate.baseline") from error
    if row.result is None:
        message = f"gate.baseline names an audit that has no result: it is {row.status}."
        raise InputError(message, "baseline_without_result", "gate.baseline")
    return row.result
