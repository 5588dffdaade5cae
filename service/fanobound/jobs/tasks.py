"""The task of each kind of job, run in a child process. Slow imports are deferred to it."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
from pydantic import TypeAdapter

from fanobound.alignment import columns as audit_columns
from fanobound.information import columns as distribution_columns
from fanobound.information.requests import DistributionsRequest
from fanobound.jobs.process_pool import report_progress
from fanobound.jobs.subprocess_tasks import save_challenger, save_table
from fanobound.resources import ReferenceResult
from fanobound.runtime.threads import get_thread_count
from fanobound.spec.request import AuditRequest
from fanobound.spec.result import AuditResultData, HorizonResult
from fanobound.store.model_records import ModelRecord, build_model_records
from fanobound.store.new_dataset import NewChallenger, NewDataset
from fanobound.systems.requests import KolmogorovRequest, RosslerRequest
from fanobound.tables.options import Reading
from fanobound.tables.stacking import stack_tables
from fanobound.tables.table import Table

if TYPE_CHECKING:
    from fanobound.auditing import Audit
    from fanobound.systems.reference import Reference

MAX_PARTS = 32

_HORIZONS_ADAPTER = TypeAdapter(list[HorizonResult])


@dataclass(frozen=True)
class TaskInput:
    """Everything that a child process needs to run a job, since it has no database access."""

    job_id: str
    request: str
    sources: dict[str, tuple[Path, str, Reading | None]] = field(hash=False)
    """Each dataset's file, SHA-256 and read settings, by id."""
    output_directory: Path = field(compare=False)
    """The directory for the tables that the task creates."""
    baseline: str | None = field(default=None, compare=False)

    def open_tables(self) -> dict[str, Table]:
        """Return the input tables by dataset id."""
        return {id: Table.from_parquet(*source) for id, source in self.sources.items()}


@dataclass(frozen=True)
class TaskOutput:
    """A job's JSON `result`, its new datasets, and the summary fields of an audit."""

    result: str
    datasets: list[NewDataset] = field(default_factory=list)
    headline: str | None = None
    gate: str | None = None
    models: list[ModelRecord] = field(default_factory=list)
    challengers: list[NewChallenger] = field(default_factory=list)


def check_audit_columns(request: AuditRequest, tables: dict[str, Table]) -> None:
    """Raise `InputError` if `request` does not match the schemas of `tables`."""
    parts = [tables[id] for id in request.dataset_ids]
    stacked = pa.schema({column.name: column for t in parts for column in t.schema}.values())
    audit_columns.check_columns(request, replace(parts[0], schema=stacked), tables)


def check_distributions_columns(request: DistributionsRequest, tables: dict[str, Table]) -> None:
    """Raise `InputError` if `request` does not match the schema of its table."""
    distribution_columns.check_columns(request, tables[request.dataset])


def check_audit(task_input: TaskInput) -> int:
    """Validate the audit's data without fitting, and return the number of entries in its result."""
    return _prepare_audit(task_input).check_data()


def run_audit(task_input: TaskInput) -> TaskOutput:
    """Run a whole audit and return its output."""
    prepared = _prepare_audit(task_input)
    horizons = prepared.evaluate_horizons(range(len(prepared.tasks)), report_progress)
    return _build_audit_output(task_input, horizons)


def count_audit_parts(task_input: TaskInput) -> int:
    """Return the number of parts, such that each gives every thread equally many horizons."""
    horizons, threads = len(_prepare_audit(task_input).tasks), get_thread_count()
    return ceil(horizons / (threads * ceil(horizons / (threads * MAX_PARTS))))


def run_audit_part(task_input: TaskInput, number: int, part_count: int) -> str:
    """Evaluate the horizons of part `number` of `part_count`, and return them as JSON."""
    prepared = _prepare_audit(task_input)
    size = ceil(len(prepared.tasks) / part_count)
    indexes = range(len(prepared.tasks))[number * size : (number + 1) * size]
    return _HORIZONS_ADAPTER.dump_json(
        prepared.evaluate_horizons(indexes, report_progress)
    ).decode()


def join_audit_parts(task_input: TaskInput, outputs: list[str]) -> TaskOutput:
    """Return the audit's output, from the JSON `outputs` of all its parts."""
    horizons = [row for part in outputs for row in _HORIZONS_ADAPTER.validate_json(part)]
    return _build_audit_output(task_input, horizons)


@lru_cache(maxsize=1)
def _prepare_audit(task_input: TaskInput) -> "Audit":
    """Return the prepared audit, cached across the calls that one child runs for a job."""
    from fanobound.auditing import Audit

    request, tables = AuditRequest.model_validate_json(task_input.request), task_input.open_tables()
    return Audit(request, stack_tables({id: tables[id] for id in request.dataset_ids}), tables)


def _build_audit_output(task_input: TaskInput, horizons: list[HorizonResult]) -> TaskOutput:
    from fanobound.report.summary import build_headline

    prepared, new_datasets, challengers = _prepare_audit(task_input), [], []
    baseline_json = task_input.baseline
    baseline = AuditResultData.model_validate_json(baseline_json) if baseline_json else None
    result = prepared.build_result(horizons, baseline)
    if prepared.spec.save_challenger:
        forecasts = prepared.export_challenger_forecasts()
        new_datasets = [save_table(forecasts, task_input.output_directory, "challenger.parquet")]
        result.challenger_dataset = new_datasets[0].id
        if challenger := prepared.fit_challenger(result):
            challengers = [save_challenger(challenger, task_input.output_directory)]
            result.challenger_id = challengers[0].id
    _prepare_audit.cache_clear()
    gate = result.gate.outcome if result.gate else None
    models = build_model_records(row.model_dump(exclude={"groups"}) for row in result.horizons)
    return TaskOutput(
        result.model_dump_json(), new_datasets, build_headline(result), gate, models, challengers
    )


def run_rossler(task_input: TaskInput) -> TaskOutput:
    """Simulate the Rössler system, and return its dataset and audit request."""
    from fanobound.systems.rossler import simulate_rossler

    request = RosslerRequest.model_validate_json(task_input.request)
    return _save_reference(simulate_rossler(request, report_progress), task_input, "rossler")


def run_kolmogorov(task_input: TaskInput) -> TaskOutput:
    """Simulate Kolmogorov flow, and return its datasets and audit request."""
    from fanobound.systems.kolmogorov import simulate_kolmogorov

    request = KolmogorovRequest.model_validate_json(task_input.request)
    return _save_reference(simulate_kolmogorov(request, report_progress), task_input, "kolmogorov")


def _save_reference(reference: "Reference", task_input: TaskInput, name: str) -> TaskOutput:
    tables = {f"{name}.parquet": reference.table, f"{name}-snapshots.parquet": reference.snapshots}
    series, *snapshots = (
        save_table(table, task_input.output_directory, file)
        for file, table in tables.items()
        if table
    )
    result = ReferenceResult(
        dataset=series.id,
        audit=AuditRequest(dataset=series.id, **reference.audit.model_dump(exclude_unset=True)),
        eddy_time=reference.eddy_time,
        snapshots=snapshots[0].id if snapshots else None,
    )
    return TaskOutput(result.model_dump_json(exclude_unset=True), [series, *snapshots])


def run_distributions(task_input: TaskInput) -> TaskOutput:
    """Compare the distributions of a dataset's columns, and return the output."""
    from fanobound.information.distributions import distributions

    request = DistributionsRequest.model_validate_json(task_input.request)
    table = task_input.open_tables()[request.dataset]
    return TaskOutput(distributions(table, request, progress=report_progress).model_dump_json())
