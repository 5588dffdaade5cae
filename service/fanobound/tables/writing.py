"""Infer the types of a source's chunks and write them as Parquet.

Types are inferred from the first chunks, and the file is written while it is read. If a later value
contradicts a type, the remaining chunks are only scanned, and the file is written again.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fanobound.errors import InputError
from fanobound.runtime.threads import map_in_threads
from fanobound.tables.inference import ColumnTypes
from fanobound.tables.options import Reading, ReadLimits, ReadOptions
from fanobound.tables.source import NO_ROWS, Columns, Source

_CHUNKS_PER_GROUP = 16


def write_typed(source: Source, target: Path, options: ReadOptions, limits: ReadLimits) -> Reading:
    """Write `source` as typed Parquet at `target`, and return its completed `Reading`."""
    reading, initial_count = source.reading, len(source.reading.diagnostics)
    separator = reading.separator
    # In a format that has types of its own, text is meant as text.
    is_typed = reading.format in ("parquet", "netcdf")
    types = ColumnTypes(options, source.units, parses_text=options.parses_text or not is_typed)
    while not (_write_pass(source, types, target, limits) and types.resolve_types(separator)):
        pass
    # Chunks are read in any order and in every pass, so their notes are deduplicated and sorted.
    added = set(reading.diagnostics[initial_count:])
    reading.diagnostics[initial_count:] = sorted(added, key=lambda note: note.message)
    types.update_reading(reading)
    return reading


def _write_pass(source: Source, types: ColumnTypes, target: Path, limits: ReadLimits) -> bool:
    """Write all chunks once. Return False if a type changed, so that another pass is needed."""
    chunks = iter(source.iter_chunks())
    writer, is_consistent, row_count = None, True, 0
    jobs: list[Callable[[], Any]] = []  # A group is written while the next is read.
    with ExitStack() as stack:
        # The first chunk is parsed alone, so that the others start from its candidates.
        while group := list(islice(chunks, _CHUNKS_PER_GROUP if writer else 1)):
            jobs += [partial(lambda c: types.parse_chunk(source.read_chunk(c)), c) for c in group]
            results = map_in_threads(lambda job: job(), jobs)[-len(group) :]
            for columns, candidates in results:
                is_consistent &= types.add_chunk(columns, candidates)
                row_count += max(map(len, columns.values()), default=0)
            limits.enforce_limit("rows", row_count)
            limits.enforce_limit("columns", len(types.fields))
            schema = pa.schema(types.fields.values())
            writer = writer or stack.enter_context(_open_writer(target, schema))
            is_consistent &= schema == writer.schema
            parsed = [columns for columns, _ in results]
            jobs = [partial(_append_chunks, writer, parsed)] if is_consistent else []
        if not (writer and row_count):
            raise InputError(NO_ROWS, "no_rows")
        for job in jobs:
            job()
        extremes = {f"{n}={x}": text for n, c in types.by_column.items() for x, text in c.extremes}
        writer.add_key_value_metadata(extremes)
    return is_consistent


def _open_writer(target: Path, schema: pa.Schema) -> pq.ParquetWriter:
    """Return a writer with compact, fast encodings. Compression gains little on floats."""
    deltas = [f.name for f in schema if pa.types.is_integer(f.type) or pa.types.is_temporal(f.type)]
    return pq.ParquetWriter(
        target,
        schema,
        compression="none",
        use_dictionary=[f.name for f in schema if not pa.types.is_primitive(f.type)],
        column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        write_statistics=False,
    )


def _append_chunks(writer: pq.ParquetWriter, chunks: list[Columns]) -> None:
    """Write `chunks` to `writer`. A column that a chunk lacks is null in it."""
    tables = [writer.schema.empty_table(), *map(pa.table, chunks)]
    writer.write_table(pa.concat_tables(tables, promote_options="default"))
