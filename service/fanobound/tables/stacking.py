"""Concatenate tables vertically."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

import pyarrow as pa

from fanobound.errors import InputError, format_list
from fanobound.schema import Diagnostic
from fanobound.tables.options import Reading
from fanobound.tables.table import Table, is_text

_MAX_NOTES = 20


def stack_tables(tables: Mapping[str, Table]) -> Table:
    """Return `tables` concatenated, with columns matched by name and read lazily.

    The keys identify the tables in notes and errors. A column that a table lacks is null there.
    """
    parts = list(tables.values())
    if len(parts) == 1:
        return parts[0]
    by_column: dict[str, dict[str, Table]] = defaultdict(dict)
    for key, table in tables.items():
        for name in table.schema.names:
            by_column[name][key] = table
    if all(len(subset) < len(parts) for subset in by_column.values()):
        message = f"The tables {format_list(map(repr, tables))} have no column in common."
        raise InputError(message, "no_common_column")
    schema = pa.schema(_unify_field(name, subset) for name, subset in by_column.items())

    def read_chunks(name: str) -> Iterator[pa.Array]:
        for key, table in tables.items():
            has_column = key in by_column[name]
            chunks = table.read_chunks(name) if has_column else [pa.nulls(table.row_count)]
            yield from (_cast_chunk(chunk, schema.field(name).type) for chunk in chunks)

    sources: dict[Diagnostic, list[str]] = defaultdict(list)
    for key, table in tables.items():
        absent = [f"Column {name!r} is absent." for name in by_column if key not in by_column[name]]
        for note in table.diagnostics + [Diagnostic(text, "column_absent") for text in absent]:
            sources[note].append(key)
    notes = [
        Diagnostic(f"In {key}{' and others' * bool(rest)}: {note.message}", note.code, note.field)
        for note, (key, *rest) in sources.items()
    ]
    if (excess := len(notes) - _MAX_NOTES) > 0:
        notes[_MAX_NOTES:] = [Diagnostic(f"The files have {excess:,} more notes.", "notes_omitted")]
    hashes = [table.sha256 or "" for table in parts]
    sha256 = hashlib.sha256("".join(hashes).encode()).hexdigest() if all(hashes) else None
    first = parts[0].reading or Reading(format="parquet")
    reading = first.model_copy(update={"diagnostics": notes})
    extremes = {key: text for table in parts for key, text in (table.extreme_texts or {}).items()}
    row_count = sum(table.row_count for table in parts)
    return Table(schema, row_count, read_chunks, sha256, reading, extremes)


def _unify_field(name: str, tables: dict[str, Table]) -> pa.Field:
    """Return the field that column `name` would have in one file. All-null parts are ignored."""
    fields = {key: table.schema.field(name) for key, table in tables.items()}
    types = {key: _describe_type(table, name) for key, table in tables.items()}
    if len(set(types.values())) > 1:
        chunks = {key: table.read_chunks(name) for key, table in tables.items()}
        non_null = [key for key in fields if any(c.null_count < len(c) for c in chunks[key])]
        fields = {key: fields[key] for key in non_null} or fields
    key_by_type = {types[key]: key for key in fields}
    if len(key_by_type) == 1:
        return next(iter(fields.values()))
    if any(is_text(field.type) for field in fields.values()):
        return pa.field(name, pa.string())
    with suppress(pa.ArrowException):
        if len({data_type.partition(" in ")[2] for data_type in key_by_type}) == 1:
            schemas = [pa.schema([f.with_type(_widen_type(f.type))]) for f in fields.values()]
            return pa.unify_schemas(schemas, promote_options="permissive")[0]
    details = " but ".join(f"{data_type} in {key}" for data_type, key in key_by_type.items())
    raise InputError(f"Column {name!r} holds {details}. Use one type throughout.", "type_mismatch")


def _describe_type(table: Table, name: str) -> str:
    """Return the column's type, with its unit if that is percent or a count from an origin."""
    data_type, unit = table.get_type(name), table.get_unit(name)
    is_count = " since " in unit and not pa.types.is_timestamp(data_type)
    return f"{data_type} in {unit}" if is_count or unit == "%" else str(data_type)


def _widen_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(data_type) or pa.types.is_date(data_type):
        return pa.timestamp("us", getattr(data_type, "tz", None) and "UTC")
    return data_type


def _cast_chunk(chunk: pa.Array, data_type: pa.DataType) -> pa.Array:
    if chunk.null_count == len(chunk):
        return pa.nulls(len(chunk), data_type)
    if chunk.type == pa.float32() != data_type:
        chunk = chunk.cast(pa.string())  # Widened directly, 0.1 would cross a threshold of 0.1.
    return chunk.cast(data_type, safe=False)
