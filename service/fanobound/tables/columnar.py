"""Read Parquet and Arrow data, and convert nested or unusual types to the supported ones."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fanobound.errors import InputError
from fanobound.schema import Diagnostic
from fanobound.tables.frames import compute_period_starts, get_period_frequency, read_range_indexes
from fanobound.tables.options import Reading, ReadLimits
from fanobound.tables.source import (
    CHUNK_CELLS,
    Columns,
    Notes,
    Source,
    clean_names,
    map_by_name,
    wrap_errors,
)

_TEXT_TYPES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_CHUNK_BYTES = 16 * 2**20
_DAMAGED = "The Parquet file is damaged, truncated or encrypted."


def flatten_columns(table: pa.Table, notes: Notes, limits: ReadLimits) -> Columns:
    """Return the columns of `table` in supported types.

    A struct's fields become columns such as a.b, and a list's items a_0, a_1 and so on.
    """
    pairs = []
    for field, column in zip(table.schema, table.columns, strict=True):
        if frequency := get_period_frequency(field):
            column = compute_period_starts(column, frequency)
        for pair in _flatten_column(field.name, column, notes):
            pairs.append(pair)
            limits.enforce_limit("columns", len(pairs))
    return map_by_name(pairs, notes)


def is_canonical_parquet(path: Path, limits: ReadLimits) -> bool:
    """Return whether a Parquet file needs no conversion. Raise if it exceeds `limits`."""
    with wrap_errors(_DAMAGED):
        metadata = pq.read_metadata(path)
        schema, indexes = metadata.schema.to_arrow_schema(), read_range_indexes(metadata)
    limits.enforce_limit("rows", metadata.num_rows)
    limits.enforce_limit("columns", metadata.num_columns)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    limits.enforce_limit("decompressed_bytes", sum(group.total_byte_size for group in groups))
    if sum(group.num_rows for group in groups) != metadata.num_rows:
        raise InputError(_DAMAGED, "corrupt_file")
    has_int96 = any(column.physical_type == "INT96" for column in metadata.schema)
    is_supported = all(_is_supported(f.type) and not get_period_frequency(f) for f in schema)
    has_valid_names = clean_names(schema.names, []) == schema.names
    return is_supported and has_valid_names and not indexes and not has_int96


def iter_parquet_batches(path: Path, limits: ReadLimits) -> Iterator[pa.RecordBatch]:
    """Yield every row of a Parquet file in decoded and validated batches."""
    byte_count = row_count = 0
    with wrap_errors(_DAMAGED):
        schema = pq.read_schema(path)
        with pq.ParquetFile(
            path,
            # Long text that repeats is small on disk, so it is measured before it is decoded.
            read_dictionary=[field.name for field in schema if field.type in _TEXT_TYPES],
            buffer_size=2**18,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit="us",  # Nanoseconds reach back only to 1677.
        ) as file:
            indexes = read_range_indexes(file.metadata)
            for batch in file.iter_batches(1 + CHUNK_CELLS // max(1, len(schema))):
                batch.validate(full=True)
                for name, index in indexes.items():
                    labels = pa.array(index[row_count : row_count + len(batch)])
                    batch = batch.add_column(0, name, labels)
                decoded_bytes = sum(map(_count_decoded_bytes, batch.columns))
                byte_count, row_count = byte_count + decoded_bytes, row_count + batch.num_rows
                limits.enforce_limit("decompressed_bytes", byte_count)
                step = 1 + batch.num_rows * _CHUNK_BYTES // max(1, decoded_bytes)
                yield from (batch[start : start + step] for start in range(0, len(batch), step))
            if row_count != file.metadata.num_rows:
                raise InputError(_DAMAGED, "corrupt_file")


def read_parquet(path: Path, limits: ReadLimits) -> Source:
    """Return a Parquet file as a `Source` of flattened columns."""
    reading = Reading(format="parquet")
    read = partial(flatten_columns, notes=reading.diagnostics, limits=limits)
    return Source(reading, lambda: iter_parquet_batches(path, limits), read)


def _is_supported(data_type: pa.DataType) -> bool:
    if pa.types.is_dictionary(data_type):
        return data_type.value_type in (pa.string(), pa.large_string())
    return (
        data_type in (pa.bool_(), pa.float32(), pa.float64(), pa.string(), pa.large_string())
        or pa.types.is_integer(data_type)
        or (pa.types.is_temporal(data_type) and not pa.types.is_interval(data_type))
    )


def _count_decoded_bytes(column: pa.Array) -> int:
    if not pa.types.is_dictionary(column.type) or column.type.value_type not in _TEXT_TYPES:
        return column.nbytes
    return pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0


def _flatten_column(name: str, column: pa.Array, notes: Notes) -> Iterator[tuple[str, pa.Array]]:
    data_type = column.type
    if _is_supported(data_type):
        yield name, column
    elif isinstance(data_type, pa.BaseExtensionType):
        yield from _flatten_column(name, column.cast(data_type.storage_type), notes)
    elif pa.types.is_dictionary(data_type):
        target = pa.string() if data_type.value_type == pa.string_view() else data_type.value_type
        decoded = column.cast(pa.dictionary(pa.int32(), target)).cast(target)
        yield from _flatten_column(name, decoded, notes)
    elif pa.types.is_struct(data_type):
        for field, child in zip(data_type, column.flatten(), strict=True):
            yield from _flatten_column(f"{name}.{field.name}", child, notes)
    elif type(data_type) in (pa.ListType, pa.LargeListType, pa.FixedSizeListType):
        for index in range(pc.max(pc.list_value_length(column)).as_py() or 0):
            item = pc.list_slice(column, index, index + 1, return_fixed_size_list=True)
            yield from _flatten_column(f"{name}_{index}", pc.list_element(item, 0), notes)
    elif pa.types.is_decimal(data_type):
        # The direct cast can miss the nearest float, and so move a value across a threshold.
        yield name, column.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_floating(data_type) or pa.types.is_null(data_type):
        yield name, column.cast(pa.float64())
    else:
        try:
            yield name, column.cast(pa.string())
        except pa.ArrowException:
            message = f"Column {name!r} holds {data_type}, which is not read."
            notes.append(Diagnostic(message, "column_skipped"))
