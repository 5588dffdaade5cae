"""Synchronous tasks that a request runs in a child process. Slow imports are deferred to it."""

import hashlib
import json
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from fanobound.information.requests import MaximumEntropyRequest
from fanobound.report.html import StoredAuditInfo, render_report
from fanobound.report.metrics import flat_metrics
from fanobound.spec.challenger import ForecastRequest
from fanobound.spec.result import AuditResultData
from fanobound.store.new_dataset import NewChallenger, NewDataset
from fanobound.tables.options import ExportFormat, Reading, ReadLimits, ReadOptions
from fanobound.tables.table import Table

if TYPE_CHECKING:
    from fanobound.forecaster.challenger import SavedChallenger


def convert_upload(
    source: Path, name: str, sha256: str, options: ReadOptions, limits: ReadLimits
) -> NewDataset:
    """Convert the uploaded file `source` to Parquet beside it, and return the new dataset."""
    from fanobound.tables.convert import convert_to_parquet

    output_path = source.with_name("converted.parquet")
    reading = convert_to_parquet(source, output_path, name=name, options=options, limits=limits)
    return _describe_file(output_path, name, sha256, reading)


def save_table(table: pa.Table, directory: Path, name: str) -> NewDataset:
    """Write `table` as the Parquet file `directory / name`, and return the new dataset."""
    output_path = directory / name
    # Simulated and predicted numbers hardly repeat, so a dictionary would only cost time.
    dictionary_columns = [
        column.name for column in table.schema if not pa.types.is_floating(column.type)
    ]
    pq.write_table(table, output_path, use_dictionary=dictionary_columns)
    with output_path.open("rb") as file:
        return _describe_file(output_path, name, hashlib.file_digest(file, "sha256").hexdigest())


def _describe_file(
    file: Path, name: str, sha256: str, reading: Reading | None = None
) -> NewDataset:
    table = Table.from_parquet(file)
    return NewDataset(
        file, name, table.row_count, file.stat().st_size, table.schema, sha256, reading
    )


def save_challenger(challenger: "SavedChallenger", directory: Path) -> NewChallenger:
    """Write the file of `challenger` in `directory`, and return it with its metadata."""
    challenger.save(file := directory / "challenger.safetensors")
    sha256 = hashlib.sha256(content := file.read_bytes()).hexdigest()
    return NewChallenger(file, len(content), sha256, challenger.description.model_dump_json())


def write_forecasts(
    challenger_file: Path,
    request: ForecastRequest,
    dataset_file: Path | None,
    target: Path,
    format: ExportFormat,
    limits: ReadLimits,
) -> None:
    """Write to `target` the forecasts from `dataset_file`, or else from the request's rows."""
    from fanobound.forecaster.challenger import load_challenger
    from fanobound.tables.export import export_table

    if not dataset_file:
        (source := target.with_name("rows.json")).write_text(json.dumps(request.rows))
        dataset_file = convert_upload(source, source.name, "", ReadOptions(), limits).file
    table = Table.from_parquet(dataset_file)
    forecasts = load_challenger(challenger_file).predict(table, start=request.start)
    pq.write_table(forecasts, parquet := target.with_name("forecasts.parquet"))
    export_table(parquet, target, format)


def solve_maximum_entropy(request: MaximumEntropyRequest) -> str:
    """Return the maximum-entropy distribution of `request`, as JSON."""
    from fanobound.information.maximum_entropy import maximum_entropy

    return maximum_entropy(request).model_dump_json()


def render_audit_report(result: str, title: str, stored: StoredAuditInfo) -> str:
    """Return the HTML report of the JSON audit `result`."""
    return render_report(AuditResultData.model_validate_json(result), title, stored)


def extract_audit_metrics(result: str) -> dict[str, float]:
    """Return the flat metrics of the JSON audit `result`."""
    return flat_metrics(AuditResultData.model_validate_json(result))
