"""Export a stored table as Parquet, CSV or JSON."""

import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv
from pydantic_core import to_json

from fanobound.tables.options import ExportFormat
from fanobound.tables.source import CHUNK_CELLS, to_text_array

MEDIA_TYPES: dict[ExportFormat, str] = {
    "parquet": "application/vnd.apache.parquet",
    "csv": "text/csv; charset=utf-8",
    "json": "application/json",
}
# What a spreadsheet would run: a sign that starts anything but a plain number, or = or @.
_FORMULA = r"^(\s*[=@]|[\t\r]|\s*[+-].*[^0-9.eE]|\s*[+-][eE])"


def export_table(parquet: Path, target: Path, format: ExportFormat) -> None:
    """Write the table in the file `parquet` to `target` in `format`."""
    if format == "parquet":
        shutil.copyfile(parquet, target)
        return
    with pq.ParquetFile(parquet) as file, target.open("wb") as output:
        names = file.schema_arrow.names
        for index, batch in enumerate(file.iter_batches(1 + CHUNK_CELLS // len(names))):
            columns = list(map(_to_exportable, batch.columns))
            if format == "csv":
                header = _escape_formulas(pa.array(names)).to_pylist()
                cells = pa.table(list(map(_escape_formulas, columns)), header)
                csv.write_csv(cells, output, csv.WriteOptions(include_header=not index))
            else:
                records = to_json(pa.table(columns, names).to_pylist(), inf_nan_mode="strings")
                output.write((b"," if index else b"[") + records[1:-1])
        if format == "json":
            output.write(b"]")


def _escape_formulas(cells: pa.Array) -> pa.Array:
    """Return `cells` with an apostrophe before text that a spreadsheet would evaluate."""
    if not pa.types.is_string(cells.type):
        return cells
    return pc.replace_substring_regex(cells, f"(?s){_FORMULA}", r"'\1", max_replacements=1)


def _to_exportable(column: pa.Array) -> pa.Array:
    """Return `column` as booleans, numbers or text that is read back as the same values."""
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column
    if pa.types.is_duration(column.type):
        return to_text_array(column.cast(pa.duration("us"), safe=False).to_pylist())
    text = column.cast(pa.string())
    if pa.types.is_temporal(column.type):
        return pc.replace_substring_regex(text, r"\.0+($|[Z+-])", r"\1")
    return text
